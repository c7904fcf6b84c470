"""YOLO pose: a data.yaml, and for each photo under images/ a text file under labels/, in fractions of its size."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, inside, to_complex
from facelm.core.records import NO_POINTS, Annotation, Face, Record, shape_of
from facelm.core.schemes import Scheme
from facelm.io.files import PathLike, is_photo, read_text, split_suffix, walk
from facelm.io.labels.json_text import expecting
from facelm.io.labels.listing import LISTING, read_listing
from facelm.io.marks import mark, origin_of
from facelm.io.outputs import write_small_file
from facelm.io.photos import read_info
from facelm.io.spreadsheet import parse_numbers

DESCRIPTION = "data.yaml"
YAML_SUFFIXES = (".yaml", ".yml")
_DECIMALS = 9  # Enough for a hundredth of a pixel in any photo.


def description_in(folder: PathLike) -> str | None:
    files = (
        os.path.join(folder, name) for name in sorted(os.listdir(folder)) if split_suffix(name)[1] in YAML_SUFFIXES
    )
    return next((path for path in files if os.path.isfile(path) and b"kpt_shape" in Path(path).read_bytes()), None)


def read_yolo(path: PathLike) -> tuple[list[Annotation], tuple[tuple[int, int], ...]]:
    """Every split under the description's folder. Also returns the mirror pairs."""
    import yaml

    try:
        description = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise FacelmError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    with expecting("a YOLO pose description", path):
        count, width = map(int, description["kpt_shape"])
        classes, names = (_by_class(description.get(key)) for key in ("names", "kpt_names"))
        order = [int(point) for point in description.get("flip_idx") or ()]
        is_mirror = len(order) == count and [order[other] for other in order] == list(range(count))
        homes = [os.path.join(os.path.dirname(path), str(description.get("path") or "")), os.path.dirname(path)]
    home = os.path.normpath(next(filter(os.path.isdir, homes), "."))
    listed, faces = read_listing(home), []
    for photo, labels in _labelled_photos(home):
        size = read_info(photo)[:2]
        faces.append(empty := Annotation(photo, NO_POINTS, labels, size, os.path.relpath(photo, home), frame="shown"))
        marks = listed.get(os.path.relpath(labels, home).replace(os.sep, "/"), "").split("\n")
        for number, (kind, points, flags) in enumerate(_objects(labels, count, width, size)):
            # Lines may have been added or deleted, so any of the file's marks may be this face's.
            origins = [origin_of(text, points) for text in marks]
            own = origins[number] if number < len(marks) else "labelled"
            covered = flags == 1 if (flags == 1).any() and (flags == 2).any() else None
            named = tuple(map(str, names.get(kind, ())))
            face = empty._replace(shape=to_complex(points), kind=str(classes.get(kind, kind)), covered=covered)
            faces.append(
                face._replace(names=named * (len(named) == count), origin="model" if "model" in origins else own)
            )
    return faces, tuple((one, other) for one, other in enumerate(order) if is_mirror and one < other)


def write_yolo(folder: PathLike, placed: Iterable[tuple[Record, str]], scheme: Scheme) -> None:
    """Each record comes with its photo's name within the split. YOLO's trainers need the photos there."""
    listed = read_listing(os.fspath(folder))
    for record, name in placed:
        photo, labels = Path(folder, "images/train", name), f"labels/train/{split_suffix(name)[0]}.txt"
        for parent in (photo.parent, Path(folder, labels).parent):
            parent.mkdir(parents=True, exist_ok=True)
        if os.path.exists(record.image) and not (photo.exists() and photo.samefile(record.image)):
            shutil.copyfile(record.image, photo)
        lines = [_line(face, record.width, record.height) for face in record.faces]
        write_small_file(str(Path(folder, labels).absolute()), "".join(text for text, _ in lines).encode())
        listed[labels] = "\n".join(origin for _, origin in lines)
    described: dict[str, Any] = {"train": "images/train", "val": "images/train", "kpt_shape": [len(scheme), 3]}
    described |= {"flip_idx": scheme.mirror_order.tolist()} if scheme.mirror else {}
    text = "".join(f"{key}: {json.dumps(value)}\n" for key, value in described.items())
    text += f"names:\n  0: face\nkpt_names:\n  0: {json.dumps(scheme.points)}\n"
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_small_file(str(Path(folder, DESCRIPTION).absolute()), text.encode())
    write_small_file(str(Path(folder, LISTING).absolute()), json.dumps(listed).encode())


def _line(face: Face, width: int, height: int) -> tuple[str, str]:
    """Also the face's mark. A trainer refuses a point outside the photo, so that is written as unlabelled."""
    known = inside(shape_of(face), width, height)
    in_sight = face.visible if face.covered is None else face.visible & ~face.covered
    low, high = ((np.reshape(face.box, (2, 2)) + 0.5) / (width, height)).clip(0, 1)
    points = np.where(known[:, None], face.points.round(2), np.nan)
    rows = np.c_[np.nan_to_num((points + 0.5) / (width, height)), (in_sight + 1) * known]
    numbers = (
        f"{number:.{_DECIMALS}g}" for number in (*(low + high) / 2, *(high - low), *rows.ravel().round(_DECIMALS))
    )
    return f"0 {' '.join(numbers)}\n", mark(face.origin, points)


def _by_class(entries: Any) -> dict[int, Any]:
    return {
        int(key): value for key, value in (entries.items() if isinstance(entries, dict) else enumerate(entries or ()))
    }


def _labelled_photos(home: str) -> Iterator[tuple[str, str]]:
    for prefix, names in walk(home):
        above, images, below = f"{os.sep}{prefix}".rpartition(f"{os.sep}images{os.sep}")
        folders = [f"{above}{os.sep}labels{os.sep}{below}"[1:]] * bool(images) + [prefix]
        for name in filter(is_photo, names):
            files = (f"{folder}{split_suffix(name)[0]}.txt" for folder in folders)
            if labels := next(filter(os.path.isfile, files), None):
                yield prefix + name, labels


def _objects(path: str, count: int, width: int, size: tuple[int, int]) -> Iterator[tuple[int, Array, Array]]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (cells := line.split()):
            continue
        where, wanted = f"{path}: line {number}", 5 + count * width
        if width not in (2, 3) or len(cells) not in (wanted, wanted + 1):  # A prediction ends in its score.
            raise FacelmError(f"{where} has {len(cells)} numbers, but kpt_shape [{count}, {width}] needs {wanted}")
        values = np.nan_to_num(parse_numbers(cells, where))
        rows = values[5:wanted].reshape(count, width)
        flags = rows[:, 2] if width == 3 else 2 * rows.any(1)
        if flags.any():
            yield int(values[0]), np.where(flags[:, None] > 0, rows[:, :2] * size - 0.5, np.nan).round(3), flags
