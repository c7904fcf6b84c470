"""Finding the photos that an annotation file names."""

import os
from functools import cache
from pathlib import Path, PureWindowsPath

from facelm.core.errors import FacelmError
from facelm.core.records import Annotation
from facelm.io.files import IMAGE_SUFFIXES, PathLike, is_utf8, split_suffix
from facelm.io.moved import MovedPhotos

_SUMMARY_ROWS = {"total", "totals", "sum", "average", "mean"}


class Locator:
    """Looks beside the annotation file, where CVAT and COCO exports put photos, and from the working folder."""

    def __init__(self, path: Path, root: PathLike | None, is_results: bool) -> None:
        folder, self._is_tps = path.parent, path.suffix.lower() == ".tps"
        self._moved = MovedPhotos(root) if root else None
        homes = (folder / "images", folder / ".." / "images")
        # Such exports name each subset's file after its folder: person_keypoints_train.json and images/train/.
        subsets = sorted(subset for home in homes if home.is_dir() for subset in home.iterdir() if subset.is_dir())
        self._subsets = [subset for subset in subsets if path.stem.endswith(subset.name)] or subsets
        self._places: list[PathLike] = ["", folder] if is_results else [folder, *homes, ""]
        self._found: dict[str, str] = {}
        self._found_for: dict[str, PureWindowsPath] = {}  # No photo stands in for two.
        self._names = cache(lambda folder: {name.lower(): name for name in os.listdir(folder)})

    def find(self, face: Annotation) -> str:
        if face.image not in self._found:
            self._found[face.image] = self._search(face)
        return self._found[face.image]

    def _search(self, face: Annotation) -> str:
        name, plain = face.image, face.name or face.image
        if self._moved and os.path.isfile(moved := self._moved.find(plain, face.content)):
            return moved
        forms = dict.fromkeys((name, name.replace("\\", "/"), plain))
        candidates = [os.path.join(place, form) for form in forms for place in self._places]
        if found := next(filter(os.path.isfile, candidates), None):
            return found
        in_subsets = list(filter(os.path.isfile, (os.path.join(subset, plain) for subset in self._subsets)))
        if len(in_subsets) > 1:
            raise FacelmError(f"{face.source}: its photo could be {in_subsets[0]} or {in_subsets[1]}")
        if found := in_subsets[0] if in_subsets else self._beside(name):
            return found
        if not is_utf8(name):
            raise FacelmError(f"{face.source}: this name is not UTF-8 text; save the file as UTF-8")
        if name.strip().lower() in _SUMMARY_ROWS:
            raise FacelmError(f"{face.source}: '{name}' is no photo here; delete the row if it sums up the others")
        return candidates[0]

    def _beside(self, name: str) -> str | None:
        """A name without its extension, or as Windows takes it: in any case and, in TPS, from the digitiser's disk."""
        folder, path = os.path.abspath(self._places[0]), PureWindowsPath(name)
        for start in range(1, len(path.parts) - 1) if self._is_tps and path.anchor else ():
            if os.path.isfile(nested := os.path.join(folder, *path.parts[start:])):
                return nested
        if len(path.parts) > 1 and not (self._is_tps and path.anchor):
            return None
        endings = ("",) if split_suffix(name)[1] in IMAGE_SUFFIXES else IMAGE_SUFFIXES
        found = [own for ending in endings if (own := self._names(folder).get(path.name.lower() + ending))]
        if len(found) != 1 or self._found_for.setdefault(found[0], path) != path:
            return None
        return os.path.join(self._places[0], found[0])
