"""TPS files, as tpsDig writes them: y runs up from the bottom of the stored pixels, and -1 -1 is a missing point."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import PureWindowsPath
from typing import TextIO

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array, to_complex, to_xy
from facelm.core.records import Annotation, Record, shape_of
from facelm.io.files import PathLike, is_utf8, read_text, split_suffix
from facelm.io.labels.pts import coordinate_cells
from facelm.io.marks import mark, origin_of
from facelm.io.photos import PhotoInfo
from facelm.io.spreadsheet import Numbers

_KEYED = re.compile(r"\s*([A-Za-z][A-Za-z0-9]*)\s*=(?:\s*\1\s*=)*(.*)", re.IGNORECASE)  # Some files double a key.
_CURVE_KEYS = ("CURVES", "OUTLINES", "POINTS")
_MARK = re.compile(r"\s*\[(model-labelled [0-9a-f]{8}|accepted|corrected)\]$")  # At the end of a COMMENT.


@dataclass
class _Specimen:
    where: str
    count: int
    cells: list[str] = field(default_factory=list)
    curves: list[str] = field(default_factory=list)  # They are kept as text, and not taken for landmarks.
    notes: dict[str, str] = field(default_factory=dict)


def read_tps(path: PathLike) -> Iterator[Annotation]:
    """A specimen without IMAGE goes by its ID, which may be its photo's name."""
    specimens: list[_Specimen] = []
    for number, line in enumerate(re.split("\r\n|\r|\n", read_text(path).rstrip("\x1a")), 1):
        where, keyed = f"{path}: line {number}", _KEYED.match(line)
        key, value = (keyed[1].upper(), keyed[2].strip()) if keyed else ("", "")
        if key == "LM" and value.isdecimal():
            specimens.append(_Specimen(where, int(value)))
        elif key.startswith("LM3"):
            raise FacelmError(f"{where}: these landmarks are 3-D (LM3=), and facelm works on 2-D points in photos")
        elif key == "LM":
            raise FacelmError(f"{where}: expected LM= and a count")
        elif not (specimens and line.strip()):
            continue
        elif key in _CURVE_KEYS:
            specimens[-1].curves.append(f"{key}={value}")
        elif key:
            specimens[-1].notes[key] = value
        elif specimens[-1].curves:
            specimens[-1].curves.append(" ".join(_cells(line, where)).replace(",", "."))
        elif len(specimens[-1].cells) < 2 * specimens[-1].count or not re.search("[A-Za-z]{3}", line):
            specimens[-1].cells += _cells(line, where)
    numbers = Numbers({","} if any("," in cell for each in specimens for cell in each.cells) else {"."})
    return (_annotation(specimen, number, numbers) for number, specimen in enumerate(specimens, 1))


def write_tps(file: TextIO, records: Iterable[Record]) -> None:
    """A photo without landmarks is written only if a TPS file has listed it."""
    ids: set[str] = set()
    for record in records:
        if "\n" in record.image or "\r" in record.image:
            raise FacelmError(f"{record.image!r}: TPS cannot hold this name; rename the photo")
        if record.faces and not record.height:
            raise FacelmError(f"{record.image}: the photo is missing, and TPS needs its height (see --root)")
        photo, listed = PhotoInfo(record.width, record.height, record.orientation), _own(record.notes)
        if listed and not record.faces:
            file.write(_specimen(record, np.zeros((0, 2)), listed, "", ids))
        for face in record.faces:
            stored = photo.to_stored(shape_of(face))
            points = np.nan_to_num(to_xy(stored.conj() + 1j * photo.stored_size[1]), nan=-1).round(5)
            file.write(_specimen(record, points, listed | _own(face.notes), mark(face.origin, points), ids))
            listed.pop("CURVES", None)


def _own(notes: dict[str, str] | None) -> dict[str, str]:
    """Other formats' notes are in lower case."""
    return {key: text for key, text in (notes or {}).items() if key.isupper()}


def _specimen(record: Record, points: Array, notes: dict[str, str], origin: str, ids: set[str]) -> str:
    wanted = notes.get("ID") or split_suffix(os.path.basename(record.image))[0]
    distinct = next(name for number in count(1) if (name := wanted + f"_{number}" * (number > 1)) not in ids)
    ids.add(distinct)
    # A name as the digitiser wrote it stays if the photo is not here, or if it leads to the photo beside this file.
    written = PureWindowsPath(image := notes.get("IMAGE", ""))
    is_kept = (notes and not record.width) or (written.anchor and written.name.lower() == record.image.lower())
    keyed = {"IMAGE": "", "ID": ""} | notes | {"IMAGE": image if is_kept else record.image, "ID": distinct}
    if origin:
        keyed["COMMENT"] = f"{keyed.get('COMMENT', '')} [{origin}]".lstrip()
    curves = keyed.pop("CURVES", "")
    # geomorph takes the first line that has "SCALE" or "ID" anywhere in it for that key's.
    if re.search("ID|SCALE", keyed["IMAGE"]) or "SCALE" in distinct:
        keyed = {"SCALE": "", "ID": ""} | keyed
    rows = "%.5f %.5f\n" * len(points) % tuple(points.ravel().tolist())
    return f"LM={len(points)}\n{rows}{curves}" + "".join(f"{key}={text}\n" for key, text in keyed.items() if text)


def _cells(line: str, where: str) -> list[str]:
    """Some programs put several points on a line."""
    cells = line.split()
    return cells if len(cells) > 2 and len(cells) % 2 == 0 and ", " not in line else coordinate_cells(line, where)


def _annotation(specimen: _Specimen, number: int, numbers: Numbers) -> Annotation:
    where, notes = specimen.where, specimen.notes
    if len(specimen.cells) != 2 * specimen.count:
        raise FacelmError(f"{where} declares {specimen.count} points, but {len(specimen.cells) // 2} follow")
    points, marked = numbers(specimen.cells, where).reshape(-1, 2), _MARK.search(notes.get("COMMENT", ""))
    if marked:
        notes["COMMENT"] = notes["COMMENT"][: marked.start()]
    if "SCALE" in notes:
        notes["SCALE"] = notes["SCALE"].replace(",", ".")
    notes["CURVES"] = "".join(line + "\n" for line in specimen.curves)
    name = (notes.get("IMAGE") or notes.setdefault("ID", "") or f"specimen_{number}").strip('"')
    kept = {key: _legible(text) for key, text in notes.items() if text} or {"ID": name}
    origin = origin_of(marked[1] if marked else "", points)
    return Annotation(_legible(name), to_complex(points), where, frame="y-up", origin=origin, notes=kept)


def _legible(text: str) -> str:
    """The tps programs write Windows' Western encoding."""
    return text if is_utf8(text) else text.encode(errors="surrogateescape").decode("cp1252", "replace")
