"""Find a sheet's header, and the columns that hold the path, the label, the patient and the split."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from ...errors import DataError
from ...images.formats import PICTURE_SUFFIX
from ...text import counted, listed
from ..classes import folded
from ..groups import first_alike
from ..settings import DataSettings
from .cells import Row, Text, Worksheet, cell_value, grids

Role = Literal["path", "label", "group", "split"]

_NUMBER = "(id|identifier|no|nr|num|number|code)"
_VAGUE = "id|idcode|name"  # These may be the patient's or the row's.
# Headings without case, spaces or punctuation. The first pattern that any heading matches decides.
_HEADINGS: dict[Role, tuple[str, ...]] = {
    "path": (
        "path",
        "(image|img|file|imagefile)(name|path)?|(relative)?path",
        "(image|img|file|dicom|isic)(id|index)|images|files|filenames|photo|picture|sopinstanceuid",
        _VAGUE,
    ),
    "label": (
        "label",
        "labels|class(name)?|diagnosis|category",
        "(finding|class)labels?|findings?|diagnoses|dx|diseases?|pathology|target",
    ),
    "group": (
        f"(group|patient|subject|participant|person){_NUMBER}?|(pat|pt){_NUMBER}|pid|mrn"
        f"|medicalrecord{_NUMBER}",
        f"patientname|(case|lesion){_NUMBER}",
    ),
    "split": ("split", "subset|set|partition"),
}
_OTHER_PICTURES = re.compile("mask|seg|annot|truth|^gt|label|roi|overlay|heatmap|thumb|preview")
_TITLE_ROWS = 50
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """The rows below a header that are about images. Each has exactly the header's number of cells."""

    path: Path
    header_row: int
    header: list[str]
    rows: list[Row]

    def column(self, role: Role, name: str | None) -> int | None:
        """The column called `name`, or else the one whose heading is usual for the role, if there is one."""
        found = _matching(self.header, role, name)
        if name is not None and not found:
            raise self.missing(role, name)
        if len(found) > 1 and not (role == "group" and self._group_alike(found)):
            raise self.unclear(role, found)
        return found[0] if found else None

    def candidates(self, role: Role) -> list[int]:
        """Every column whose heading is usual for the role."""
        usual = re.compile("|".join(_HEADINGS[role]))
        return [at for at, heading in enumerate(self.header) if usual.fullmatch(bare(heading))]

    def path_column(self, name: str | None) -> int:
        """By its heading, but a column of pictures' names goes before one that is only called `ID`."""
        column = self.column("path", name)
        if name is None and (column is None or re.fullmatch(_VAGUE, bare(self.header[column]))):
            pictures = [at for at in range(len(self.header)) if self._names_pictures(at)]
            if pictures and column not in pictures:
                if len(pictures) > 1:
                    raise self.unclear("path", pictures)
                return pictures[0]
        if column is None:
            raise self.missing("path", name)
        return column

    def unclear(self, role: Role, columns: list[int]) -> DataError:
        rivals = " and ".join(f"'{self.header[at]}'" for at in columns)
        meaning = "patient" if role == "group" else role
        return DataError(f"{self.path}: {rivals} could each be the {meaning}; choose with `{role}_column=`")

    def missing(self, role: Role, name: str | None) -> DataError:
        return DataError(
            f"{self.path}: no column '{name or role}' in row {self.header_row} ({listed(self.header, 12)}); "
            f"add a header that has it, or name another column with `{role}_column=`"
        )

    def refuse(self, faults: list[tuple[int, str]], advice: str = "") -> None:
        """Raise `DataError` if any row, given by its number, has a fault."""
        if faults:
            lines = [f"row {number}: {fault}" for number, fault in sorted(faults)]
            rows = counted(len({number for number, _ in faults}), "row")
            message = f"{self.path}: {listed(lines, 10, '; ')}. Correct or remove {rows}"
            raise DataError(f"{message}. {advice}" if advice else message)

    def cells_by_heading(self, row: list[str], without: set[int | None]) -> dict[str, str]:
        return {heading: row[at] for at, heading in enumerate(self.header) if heading and at not in without}

    def _names_pictures(self, column: int) -> bool:
        if PICTURE_SUFFIX.search(self.header[column]):
            return False  # The sheet has no header.
        if _OTHER_PICTURES.search(bare(self.header[column])):
            return False
        cells = [row[column] for _, row in self.rows if row[column] and "://" not in row[column]]
        return sum(PICTURE_SUFFIX.search(cell) is not None for cell in cells) > len(cells) / 2

    def _group_alike(self, columns: list[int]) -> bool:
        """Whether the columns put the same rows together, as a patient's two numbers do."""
        groupings = {tuple(first_alike(cell_value(row[at]) for _, row in self.rows)) for at in columns}
        return len(groupings) == 1


class _Header(NamedTuple):
    likeness: tuple[int, int, int]
    grid: Text | Worksheet
    number: int
    cells: list[str]


def read_table(path: Path, settings: DataSettings) -> Table:
    """Skips titles, empty rows, lines of dashes, repeats of the header and totals."""
    header = _find_header(path, settings)
    width = max(at for at, heading in enumerate(header.cells, 1) if heading)
    table = Table(path, header.number, header.cells[:width], [])
    first_rows = islice(header.grid, header.number, header.number + _TITLE_ROWS)
    top = replace(table, rows=[(number, _fitted(cells, width)) for number, cells in first_rows])
    path_column = top.path_column(settings.path_column)
    faults = []
    for number, cells in islice(header.grid, header.number, None):
        row = _fitted(cells, width)
        is_total = _TOTAL.fullmatch(row[path_column] or row[0])
        is_rule = not any(map(str.isalnum, "".join(cells)))
        if is_rule or row == table.header or is_total:
            continue
        if isinstance(header.grid, Text) and any(cells[width:]):
            separator = header.grid.separator
            faults.append(
                (number, f"more cells than the header; put quotes around cells that hold '{separator}'")
            )
        elif not row[path_column]:
            faults.append((number, "no path"))
        table.rows.append((number, row))
    table.refuse(faults)
    if not table.rows:
        raise DataError(f"{path}: no rows below the header; add a row for each image")
    return table


def _fitted(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def bare(heading: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", folded(heading))


def patient_in(cell: str) -> str | None:
    """One spelling of a patient's number: to join two patients is safer than to part one."""
    if re.fullmatch(r"\d[.,]\d+[eE]\+\d+", cell):
        raise ValueError("a spreadsheet has rounded the group to an exponent; format that column as text")
    group = cell_value(folded(cell))
    if group is None:
        return None
    return re.sub(r"(?<=\d)[ ,.'](?=\d{3}\b)", "", group).lstrip("0") or "0"


def _find_header(path: Path, settings: DataSettings) -> _Header:
    headers = [header for grid in grids(path) if (header := _likeliest_header(grid, settings))]
    if not headers:
        raise DataError(f"{path}: no header row; begin the file with path,label")
    best = max(headers, key=lambda header: header.likeness)
    rivals = [
        f"'{header.grid.name}'"
        for header in headers
        if isinstance(header.grid, Worksheet) and header.likeness[0] == best.likeness[0] >= 2
    ]
    if len(rivals) > 1:
        raise DataError(
            f"{path}: the worksheets {' and '.join(rivals)} could each hold the labels; "
            "put all the rows on one, with a split column if need be, or hide the others"
        )
    return best


def _likeliest_header(grid: Text | Worksheet, settings: DataSettings) -> _Header | None:
    """The row that names the path, then the label too, then the widest, then the first."""
    candidates = []
    with suppress(DataError):  # Quotes are out of place under the wrong separator.
        for number, row in islice(grid, _TITLE_ROWS):
            roles = 2 if _matching(row, "path", settings.path_column) else 0
            roles += 1 if _matching(row, "label", settings.label_column) else 0
            if width := sum(map(bool, row)):
                candidates.append(_Header((roles if width > 1 else 0, width, -number), grid, number, row))
    return max(candidates, key=lambda header: header.likeness, default=None)


def _matching(row: list[str], role: Role, name: str | None) -> list[int]:
    headings = [bare(cell) for cell in row]
    if name is not None:
        as_typed = [at for at, cell in enumerate(row) if cell == name]
        return as_typed or [at for at, heading in enumerate(headings) if heading == bare(name)]
    for pattern in _HEADINGS[role]:
        if found := [at for at, heading in enumerate(headings) if re.fullmatch(pattern, heading)]:
            return found
    return []
