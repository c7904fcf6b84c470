"""CSV as people and spreadsheets save it, and numbers as people type them."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TextIO

import numpy as np

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array
from facelm.io.files import PathLike, require_text

_IMAGE_COLUMNS = {"image", "imagename", "imagepath", "file", "filename", "path"}
_TITLE_LINES = 50
_FORMULA = re.compile(r"['\s]*[=+\-@]|'*[\t\r]")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([,.])\d{3}")  # Decimals or thousands.
_GROUPED = re.compile(r"[-+]?\d{1,3}([ ,.'’])\d{3}(?:\1\d{3})*(?!\1)([.,]\d+)?")  # Of two marks, the first groups.
_BLANK = {"", "na", "n/a", "#n/a", "null", "none"}
_LARGEST = 1e7


@dataclass
class Numbers:
    """Reads the numbers of one file, whose decimal mark is the same throughout."""

    marks: set[str] = field(default_factory=set)  # Those that have plainly been used for decimals.
    _doubtful: tuple[str, Sequence[str]] | None = None  # Cells such as 1.272, read before any comma was seen.

    def __call__(self, cells: Sequence[str], where: PathLike) -> Array:
        """Empty cells are NaN."""
        try:
            numbers = None if "," in self.marks else np.array(cells, dtype=np.float64)
        except ValueError:
            numbers = None
        if numbers is None:
            numbers = self._typed(
                [unicodedata.normalize("NFKC", cell.strip()).replace("−", "-") for cell in cells], where
            )
        elif not self.marks:
            self._note_marks(cells, where)
        if (abs(numbers) > _LARGEST).any():
            raise FacelmError(f"{where}: {cells[int(np.nanargmax(abs(numbers)))]!r} is too large for a coordinate")
        return numbers

    def _note_marks(self, cells: Sequence[str], where: PathLike) -> None:
        for cell in cells:
            last = max(cell.rfind(","), cell.rfind("."))
            if last >= 0 and not _EITHER.fullmatch(cell.strip()):
                self.marks.add(cell[last])
                if self.marks == {"."} and "," not in "".join(cells):
                    return
            elif last >= 0 and cell[last] == "." and not self._doubtful:
                self._doubtful = str(where), [cell.strip()]

    def _typed(self, cells: list[str], where: PathLike) -> Array:
        self._note_marks(cells, where)
        if self._doubtful and self.marks == {","}:
            self._number(self._doubtful[1][0], self._doubtful[0])
        return np.array([self._number(cell, where) for cell in cells])

    def _number(self, cell: str, where: PathLike) -> float:
        if either := _EITHER.fullmatch(cell):
            is_decimal = self.marks == {","} if either[1] == "," else self.marks != {","}
            if not is_decimal:
                mark = "comma" if either[1] == "," else "point"
                raise FacelmError(f"{where}: the {mark} in {cell!r} could mark decimals or thousands; write 1234.5")
        elif grouped := _GROUPED.fullmatch(cell):
            cell = cell.replace(grouped[1], "") if grouped[2] or grouped[1] not in ",." else cell
        try:
            return np.nan if cell.lower() in _BLANK else float(cell.replace(",", "."))
        except ValueError:
            raise FacelmError(f"{where}: {cell[:40]!r} is not a number") from None


def parse_numbers(cells: Sequence[str], where: PathLike) -> Array:
    """For cells that stand alone."""
    return Numbers(set() if "," in "".join(cells) else {"."})(cells, where)


@dataclass(frozen=True)
class Sheet:
    columns: dict[str, int]  # By name, in lower case and without spaces or punctuation.
    rows: Iterator[tuple[str, list[str]]]  # Each row's file and line, for messages, and its cells.
    numbers: Numbers
    by_id: bool  # Photos are named in a column `id`, as ml-morph does.


def read_sheet(file: TextIO, path: PathLike, telling: str = r"x\d|\dx|status") -> Sheet:
    """The header is the first line with an `image` column and a `telling` one. It also shows the separator."""
    for line_number, line in enumerate(itertools.islice(file, _TITLE_LINES), 1):
        for separator in ",;\t| ":
            header = next(csv.reader([require_text(line, path)[:100_000]], delimiter=separator, skipinitialspace=True))
            names = ["image" if name in _IMAGE_COLUMNS else name for name in map(_plain, header)]
            by_id = "image" not in names and "id" in names
            if by_id:
                names[names.index("id")] = "image"
            if "image" in names and any(re.search(telling, name) for name in names):
                columns = {name: index for index, name in enumerate(names) if name}
                if len(columns) < sum(map(bool, names)):
                    repeated = next(name for name in names if name and names.count(name) > 1)
                    raise FacelmError(f"{path}: line {line_number} has two '{repeated}' columns")
                return Sheet(columns, _rows(file, path, separator, header, line_number), Numbers(), by_id)
    raise FacelmError(f"{path}: no header row; expected the columns image, x0, y0, x1, y1, ...")


def quote(text: str) -> str:
    """A cell that a spreadsheet shows as text, never as a formula."""
    return '"' + ("'" + text if _FORMULA.match(text) else text).replace('"', '""') + '"'


def unquote(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _rows(
    file: TextIO, path: PathLike, separator: str, header: list[str], skipped: int
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    try:
        for row in reader:
            where = f"{path}: line {skipped + reader.line_num}"
            if not any(map(str.strip, row)) or row == header or (row[0].startswith("#") and len(row) < width):
                continue
            if len(row) < width or any(map(str.strip, row[len(header) :])):
                raise FacelmError(f"{where} has {len(row)} cells, but the header has {width}")
            yield where, row
    except csv.Error as error:
        raise FacelmError(f"{path}: line {skipped + reader.line_num}: {error}") from None
