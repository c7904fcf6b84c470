"""Steps that are done again only when what they are made from has changed."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from facelm.core.errors import FacelmError
from facelm.io.artifacts import fingerprint
from facelm.io.files import file_fingerprint, walk

log = logging.getLogger(__name__)


@dataclass
class Steps:
    folder: Path
    wanted: list[str]  # The outputs to make, if not all.
    _fingerprints: dict[Path, str] = field(default_factory=dict)

    def make(self, name: str, inputs: Iterable[Path], settings: Any, work: Callable[[Path], object]) -> Path:
        """`work` writes the file whole or not at all, and a hidden file beside it notes what it was made from."""
        output, note = self.folder / name, self.folder / f".{name.replace('/', '-')}.made-from"
        if self.wanted and name not in self.wanted:
            return output
        made_from = fingerprint([settings, *map(self._fingerprint, inputs)])
        if output.exists() and note.exists() and note.read_text() == made_from + file_fingerprint(output):
            log.info("%s is up to date", output)
            return output
        log.info("making %s", output)
        work(output)
        note.write_text(made_from + file_fingerprint(output))
        return output

    def _fingerprint(self, path: Path) -> str:
        if not path.exists():
            raise FacelmError(f"{path}: is missing; `make check-data` says where each dataset comes from")
        if not path.is_dir():
            return file_fingerprint(path)
        if path not in self._fingerprints:
            files = ((name, prefix + name) for prefix, names in walk(str(path)) for name in names)
            self._fingerprints[path] = fingerprint([ascii(name), file_fingerprint(file)] for name, file in files)
        return self._fingerprints[path]
