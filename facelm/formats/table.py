"""CSV as people and spreadsheets save it."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from facelm.errors import FacelmError
from facelm.files import PathLike, require_text
from facelm.geometry import Array

_IMAGE_COLUMNS = {"image", "imagename", "imagepath", "file", "filename", "path"}
_TITLE_LINES = 50
_FORMULA = re.compile(r"['\s]*[=+\-@]|'*[\t\r]")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"-?\d{1,3}([ ,.'])\d{3}(?!\1)[.,]\d+")  # With both marks, the first groups thousands.
_TOTALS = {"total", "totals", "sum", "average", "mean"}
_BLANK = {"", "na", "n/a", "#n/a", "null", "none"}


@dataclass(frozen=True)
class Table:
    columns: dict[str, int]  # By name, in lower case and without spaces or punctuation.
    rows: Iterator[tuple[str, list[str]]]  # Each row's file and line, for messages, and its cells.


def read_table(file: TextIO, path: PathLike) -> Table:
    """The header is the first line with an `image` column; it also shows which separator the file uses."""
    for line_number, line in enumerate(itertools.islice(file, _TITLE_LINES), 1):
        for separator in ",;\t| ":
            header = next(csv.reader([require_text(line, path)[:100_000]], delimiter=separator, skipinitialspace=True))
            names = ["image" if name in _IMAGE_COLUMNS else name for name in map(_plain, header)]
            if "image" in names and any(re.search(r"x\d|\dx|status", name) for name in names):
                for name in (name for name in names if name and names.count(name) > 1):
                    raise FacelmError(f"{path}: line {line_number} has two '{name}' columns")
                columns = {name: index for index, name in enumerate(names) if name}
                return Table(columns, _rows(file, path, separator, header, line_number))
    raise FacelmError(f"{path}: no header row; expected the columns image, x0, y0, x1, y1, ...")


def parse_numbers(cells: Sequence[str], where: PathLike) -> Array:
    """Empty cells are NaN. A decimal comma is taken, unless every comma could also mark thousands."""
    try:
        numbers = np.array(cells, dtype=np.float64)
    except ValueError:
        with_comma = [cell.strip() for cell in cells if "," in cell]
        if with_comma and all(_THOUSANDS.fullmatch(cell) for cell in with_comma):
            raise FacelmError(
                f"{where}: the comma in {with_comma[0]!r} could mark decimals or thousands; write 1234.5"
            ) from None
        numbers = np.array([_number(cell.strip(), where) for cell in cells])
    if (abs(numbers) > 1e7).any():
        raise FacelmError(f"{where}: {cells[int(np.nanargmax(abs(numbers)))]!r} is too large for a coordinate")
    return numbers


def quote(text: str) -> str:
    """A cell that a spreadsheet shows as text, never as a formula."""
    return '"' + ("'" + text if _FORMULA.match(text) else text).replace('"', '""') + '"'


def unquote(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _number(cell: str, where: PathLike) -> float:
    try:
        plain = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
        if grouped := _GROUPED.fullmatch(plain):
            plain = plain.replace(grouped[1], "")
        return np.nan if cell.lower() in _BLANK else float(plain.replace(",", "."))
    except ValueError:
        raise FacelmError(f"{where}: {cell[:40]!r} is not a number") from None


def _rows(
    file: TextIO, path: PathLike, separator: str, header: list[str], skipped: int
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    try:
        for row in reader:
            where = f"{path}: line {skipped + reader.line_num}"
            if not any(cell.strip() for cell in row) or row == header or (row[0].startswith("#") and len(row) < width):
                continue
            if row[0].strip().lower() in _TOTALS and "status" not in header:
                continue
            if len(row) < width or any(cell.strip() for cell in row[len(header) :]):
                raise FacelmError(f"{where} has {len(row)} cells, but the header has {width}")
            yield where, row
    except csv.Error as error:
        raise FacelmError(f"{path}: line {skipped + reader.line_num}: {error}") from None
