"""TPS files, as tpsDig writes them: y runs up from the bottom of the stored pixels, and -1 -1 is a missing point."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import TextIO

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import to_complex, to_xy
from facelm.core.records import Annotation, Record, shape_of
from facelm.io.files import PathLike, read_text, split_suffix
from facelm.io.labels.pts import coordinate_cells
from facelm.io.marks import mark, origin_of
from facelm.io.photos import PhotoInfo
from facelm.io.spreadsheet import Numbers

_KEYED = re.compile(r"\s*([A-Za-z][A-Za-z0-9]*)\s*=(.*)")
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
    specimens: list[_Specimen] = []
    for number, line in enumerate(re.split("\r\n|\r|\n", read_text(path)), 1):
        where, keyed = f"{path}: line {number}", _KEYED.match(line)
        key, value = (keyed[1].upper(), keyed[2].strip()) if keyed else ("", "")
        if key == "LM" and value.isdecimal():
            specimens.append(_Specimen(where, int(value)))
        elif key.startswith("LM"):
            raise FacelmError(f"{where}: expected LM= and a count; only landmarks in two dimensions can be read")
        elif not (specimens and line.strip()):
            continue
        elif key in _CURVE_KEYS:
            specimens[-1].curves.append(f"{key}={value}")
        elif key:
            specimens[-1].notes[key] = value
        elif specimens[-1].curves:
            specimens[-1].curves.append(" ".join(coordinate_cells(line, where)).replace(",", "."))
        else:
            specimens[-1].cells += coordinate_cells(line, where)
    numbers = Numbers({","} if any("," in cell for each in specimens for cell in each.cells) else {"."})
    return (_annotation(specimen, numbers) for specimen in specimens)


def write_tps(file: TextIO, records: Iterable[Record]) -> None:
    ids: Counter[str] = Counter()
    for record in records:
        if "\n" in record.image or "\r" in record.image:
            raise FacelmError(f"{record.image!r}: TPS cannot hold this name; rename the photo")
        photo, stem = (
            PhotoInfo(record.width, record.height, record.orientation),
            split_suffix(os.path.basename(record.image))[0],
        )
        if record.faces and not record.height:
            raise FacelmError(f"{record.image}: the photo is missing, and TPS needs its height (see --root)")
        for face in record.faces:
            stored = photo.to_stored(shape_of(face))
            points = np.nan_to_num(to_xy(stored.conj() + 1j * photo.stored_size[1]), nan=-1).round(5)
            ids[stem] += 1
            own = dict(face.notes or {})
            notes = {"IMAGE": "", "ID": own.get("ID", stem if ids[stem] == 1 else f"{stem}_{ids[stem]}")} | own
            # A name as the digitiser wrote it stays, as long as it leads to the photo beside this file.
            is_beside = PureWindowsPath(notes["IMAGE"]).name.lower() == record.image.lower()
            notes["IMAGE"], curves = (
                notes["IMAGE"] if is_beside and PureWindowsPath(notes["IMAGE"]).anchor else record.image,
                notes.pop("CURVES", ""),
            )
            if origin := mark(face.origin, points):
                notes["COMMENT"] = f"{notes.get('COMMENT', '')} [{origin}]".lstrip()
            file.write(f"LM={len(points)}\n" + "%.5f %.5f\n" * len(points) % tuple(points.ravel().tolist()))
            file.write(curves + "".join(f"{key}={value}\n" for key, value in notes.items()))


def _annotation(specimen: _Specimen, numbers: Numbers) -> Annotation:
    where, notes = specimen.where, specimen.notes
    if len(specimen.cells) != 2 * specimen.count:
        raise FacelmError(f"{where} declares {specimen.count} points, but {len(specimen.cells) // 2} follow")
    if not notes.get("IMAGE"):
        raise FacelmError(f"{where}: this specimen has no IMAGE=, so its photo is unknown")
    points, marked = numbers(specimen.cells, where).reshape(-1, 2), _MARK.search(notes.get("COMMENT", ""))
    if marked:
        notes["COMMENT"] = notes["COMMENT"][: marked.start()]
    if "SCALE" in notes:
        notes["SCALE"] = notes["SCALE"].replace(",", ".")
    notes["CURVES"] = "".join(line + "\n" for line in specimen.curves)
    origin, kept = origin_of(marked[1] if marked else "", points), {key: text for key, text in notes.items() if text}
    return Annotation(notes["IMAGE"].strip('"'), to_complex(points), where, frame="y-up", origin=origin, notes=kept)
