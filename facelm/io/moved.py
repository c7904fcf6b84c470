"""Finding photos that have moved since results were made."""

import os
from pathlib import PurePath, PureWindowsPath

from facelm.core.records import Record
from facelm.io.files import PathLike, file_fingerprint
from facelm.io.matching import contradict


def near_results(record: Record, results: PathLike) -> str:
    """A relative name starts where its run did. If that was not here, it was most likely beside the results."""
    beside = os.path.join(os.path.dirname(results), record.image)
    is_beside = (
        record.content and beside != record.image and not os.path.exists(record.image) and os.path.exists(beside)
    )
    return beside if is_beside else record.image


class MovedPhotos:
    """Finds photos under `root`, which may stand for any of their leading folders, and never takes a namesake."""

    def __init__(self, root: PathLike) -> None:
        self._root = os.fspath(root)
        self._replaced: set[tuple[str, ...]] = set()  # The leading folders that the root has proved to stand for.

    def find(self, image: str, content: str = "") -> str:
        path = PurePath(image) if os.path.exists(image) else PureWindowsPath(image)  # It may be from another system.
        for start in range(bool(path.anchor), len(path.parts)):
            candidate, leading = os.path.join(self._root, *path.parts[start:]), path.parts[:start]
            if os.path.isfile(candidate) and (leading in self._replaced or self._is(candidate, image, content, start)):
                self._replaced.add(leading)
                return candidate
        return image if os.path.exists(image) else os.path.join(self._root, image)

    def _is(self, candidate: str, image: str, content: str, dropped: int) -> bool:
        if not contradict(os.path.abspath(candidate), image) or not dropped:
            return True
        if content or os.path.isfile(image):
            return file_fingerprint(candidate) == (content or file_fingerprint(image))
        return not self._replaced
