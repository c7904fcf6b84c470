"""Which files of a run's inputs are its photos and videos."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from facelm.io.files import PathLike, as_path, is_photo, is_readable_folder, is_video, walk
from facelm.io.stamps import is_made_by_facelm

log = logging.getLogger(__name__)
CROP_INDEX = "index.jsonl"
_CROP_NAME = re.compile(r".*_[0-9a-f]{16}\.(png|jpg)")
_PASSED_OVER = {
    "others": "passed over %d files without an image extension",
    "videos": "passed over %d videos; --videos takes them",
    "own": "passed over %d pictures that facelm made; name their folder to take them",
}


def find_inputs(inputs: Iterable[PathLike], *, videos: bool = False) -> Iterator[str]:
    """Files as they are named, and each folder's photos; failing those its videos, and then facelm's own outputs."""
    passed: Counter[str] = Counter()
    for given in map(as_path, inputs):
        if not is_readable_folder(given):
            yield given  # A folder that cannot be read is passed on to fail.
            continue
        held: dict[str, list[str]] = {"videos": [], "own": []}
        any_taken = False
        for path, kind in _files(given):
            if kind == "photos" or (kind == "videos" and videos):
                any_taken = True
                yield path
            elif kind in held:
                held[kind].append(path)
            else:
                passed[kind] += 1
        if not any_taken:
            own = held.pop("videos" if held["videos"] else "own")
            yield from own
        passed.update({kind: len(paths) for kind, paths in held.items()})
    for kind, count in (+passed).items():
        log.info(_PASSED_OVER[kind], count)


def _files(folder: str) -> Iterator[tuple[str, str]]:
    for prefix, names in walk(folder):
        holds_crops = CROP_INDEX in names
        for name in names:
            if not (is_photo(name) or is_video(name) or name.endswith(os.sep)):
                kind = "others"
            elif (holds_crops and _CROP_NAME.fullmatch(name)) or is_made_by_facelm(prefix + name):
                kind = "own"
            else:
                kind = "videos" if is_video(name) else "photos"
            yield prefix + name, kind
