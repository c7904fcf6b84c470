"""How inner loops are compiled and cached."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

log = logging.getLogger(__name__)

# Everything in LLVM's "fast" except the promises that no value is NaN or infinite.
FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS = {"nogil": True, "fastmath": FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on first use, release the GIL while it runs, and cache the machine code on disk."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the installation nor the home folder is writable.
        numba.config.CACHE_DIR = _private_temporary_folder()
        return numba.njit(cache=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper that only kernels call, into its callers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def _private_temporary_folder() -> str:
    if sys.platform == "win32":  # There, each user has a temporary folder of their own.
        return str(Path(tempfile.gettempdir()) / "facelm-cache")
    folder = Path(tempfile.gettempdir()) / f"facelm-cache-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    # The cache holds code, so a folder that someone else could have filled is not used.
    return str(folder) if status.st_uid == os.getuid() and not status.st_mode & 0o077 else tempfile.mkdtemp()


class _CompileNotice(event.Listener):
    """Explains the wait, the first time that a kernel is not in the cache."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("facelm"):
            self.said = True
            log.info("compiling for this processor; this happens once")

    def on_end(self, ended: event.Event) -> None:
        """Nothing to add."""


event.register("numba:compile", _CompileNotice())
