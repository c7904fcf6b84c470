"""Messages and progress bars."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

log = logging.getLogger(__name__)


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


def progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar while iterating, if stderr is a terminal and facelm's messages are on."""
    if not (label and _shows_progress()):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, leave=False, delay=0.5)


class Meter:
    """A progress bar that its owner moves, in a `with` block. It appears when it first does."""

    def __init__(self, label: str, unit: str) -> None:
        self._options, self._is_shown = {"desc": printable(label), "unit": f" {unit}"}, _shows_progress()
        self._bar: Any = None

    def __enter__(self) -> Meter:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self) -> None:
        self._update(1)

    def reach(self, first: int, stop: int | None, total: int) -> None:
        """The items from `first` up to `stop`, or to the end, are done. With a total it shows the time left."""
        self._update(max((stop or total) - first, 0), initial=first, total=total)

    def _update(self, count: int, **start: int) -> None:
        if self._is_shown:
            from tqdm import tqdm

            if self._bar is None:
                # It starts after its first items, or their time would count as none.
                start["initial"], count = start.get("initial", 0) + count, 0
                self._bar = tqdm(leave=False, delay=0.5 * ("total" not in start), **self._options, **start)
            self._bar.update(count)


def _shows_progress() -> bool:
    return sys.stderr.isatty() and log.isEnabledFor(logging.INFO)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
