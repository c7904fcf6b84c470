"""The command group, and how failures become one line and an exit status."""

import errno
import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from facelm import __version__
from facelm.core.errors import FacelmError
from facelm.runtime.messages import printable, show_messages
from facelm.runtime.threads import tune_own_process

_GROUPS = {
    "Everyday": ("localize", "draw", "crop", "blur", "timeline", "filter", "report"),
    "Labels": ("review", "export", "check", "evaluate"),
    "Training": ("train", "train-network", "train-detector", "train-polisher", "train-pose", "info"),
    "The papers' stages": ("build-db", "train-weights", "train-refiner", "train-svm", "build-tables"),
}
_COMMANDS = [name for names in _GROUPS.values() for name in names]


def _reader_left(error: OSError) -> bool:
    if os.name == "nt" and error.errno == errno.EINVAL:  # Windows says no more than this of a closed pipe.
        try:
            os.write(sys.stdout.fileno(), b"\n")
        except OSError:
            return True
    return isinstance(error, BrokenPipeError)


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return import_module(f"facelm_cli.{name.replace('-', '_')}").command if name in _COMMANDS else None

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        """Each with its whole first sentence, which click would cut off, and its first example."""
        for title, names in _GROUPS.items():
            rows = []
            for name in names:
                command = self.get_command(context, name)
                assert command and command.help and command.epilog
                rows += [(name, command.help.splitlines()[0]), ("", f"$ {command.epilog.splitlines()[2].strip()}")]
            with formatter.section(title):
                formatter.write_dl([(name.ljust(max(map(len, _COMMANDS))), text) for name, text in rows])

    def invoke(self, context: click.Context) -> Any:
        try:
            super().invoke(context)
            sys.stdout.flush()
        except FacelmError as error:
            raise click.ClickException(printable(str(error))) from None
        except OSError as error:
            if _reader_left(error):
                # It has what it wanted. Python's last flush must not complain either.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return
            raise click.ClickException(printable(f"{error.filename or 'output'}: {error.strerror or error}")) from None
        except MemoryError:
            raise click.ClickException("out of memory; try fewer samples or exemplars in --config") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="facelm")
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors on stderr.")
def facelm(quiet: bool) -> None:
    """Find facial landmarks on a CPU. `facelm COMMAND --help` lists a command's options."""
    show_messages(not quiet)


def main() -> None:
    tune_own_process()
    # Ending by an exception lets a stage remove its partial file and stop its workers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")
    try:
        facelm()
    finally:
        gc.freeze()  # Spares the exit a collection over everything that numba has built.
