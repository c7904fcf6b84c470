"""Messages and progress bars."""

import itertools
import logging
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

log = logging.getLogger(__name__)
Item = TypeVar("Item")


def show_messages(verbose: bool) -> None:
    """Send facelm's messages to stderr: all of them, or only warnings and errors."""
    handler, logger = logging.StreamHandler(), logging.getLogger("facelm")
    handler.setFormatter(_OneLine("facelm: %(message)s"))
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO if verbose else logging.WARNING)


def printable(text: str) -> str:
    """File names may hold line breaks, terminal escapes and bytes that are not text."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar while iterating, if stderr is a terminal and facelm's messages are on."""
    if not (label and sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, leave=False, delay=0.5)


def counter(label: str) -> Callable[[], object]:
    """A function that moves a progress bar on by one."""
    return iter(progress(itertools.count(), label)).__next__
