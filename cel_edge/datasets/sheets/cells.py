"""Turn a CSV file or a workbook into rows of text."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import DataError

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_SEPARATORS = ",;\t|"
# What spreadsheets, R, pandas and people put for a missing value. `none` can be a label.
_BLANK = re.compile(r"|[-–—]+|\?+|n/?a|nan|null|<na>|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)

Row = tuple[int, list[str]]
"""A row's number, as a spreadsheet shows it, and its cells."""


@dataclass(frozen=True)
class Text:
    """A text file, read with one of the possible separators."""

    path: Path
    text: str
    separator: str

    def __iter__(self) -> Iterator[Row]:
        # Strict, or else an unclosed quote swallows the rest of the file in silence.
        lines = io.StringIO(self.text)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        number = 0
        try:
            for number, row in enumerate(reader, 1):
                yield number, [cell.strip() for cell in row]
        except csv.Error as error:
            raise DataError(
                f"{self.path}: row {number + 1} is not valid CSV ({error}); check its quotes"
            ) from None


@dataclass(frozen=True)
class Worksheet:
    name: str
    rows: list[list[str]]

    def __iter__(self) -> Iterator[Row]:
        return enumerate(self.rows, 1)


def is_sheet(path: Path) -> bool:
    return path.suffix.lower() in _TEXT_SUFFIXES + _WORKBOOK_SUFFIXES and path.is_file()


def grids(path: Path) -> list[Text] | list[Worksheet]:
    """The ways to read a file as rows: one for each separator, or one for each visible worksheet."""
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        return _worksheets(path)
    text = path.read_text(encoding="utf-8-sig")
    if "\0" in text:
        raise DataError(f"{path}: the labels are not UTF-8 text; save them as UTF-8 (CSV UTF-8)")
    return [Text(path, text, separator) for separator in _SEPARATORS]


def cell_value(cell: str) -> str | None:
    """None for a missing value. Whole numbers lose the `.0` that pandas and spreadsheets give them."""
    return None if _BLANK.fullmatch(cell) else re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", cell)


def _worksheets(path: Path) -> list[Worksheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        tells_merged_cells = path.suffix.lower() != ".ods"
        return [Worksheet(name, _texts(book, name, tells_merged_cells)) for name in names]
    except CalamineError as error:
        raise DataError(
            f"{path}: cannot be read as a workbook ({error}); save it again, without a password"
        ) from None


def _texts(book: "CalamineWorkbook", name: str, tells_merged_cells: bool) -> list[list[str]]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=tells_merged_cells)
    except TypeError:  # The releases for Python 3.10 always load them.
        sheet = book.get_sheet_by_name(name)
    rows = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    merged = sheet.merged_cell_ranges if tells_merged_cells else None
    # A patient or a label that is merged down several rows holds for each of them.
    for (top, column), (bottom, _) in merged or []:
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row):
                row[column] = rows[top][column]
    return rows


def _text(cell: object) -> str:
    """A workbook stores every number as a float."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()
