"""Read what a sheet says of each image: one class, or whether each of several findings is present."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from ...errors import DataError
from ...progress import Progress
from ...text import counted, listed
from ..classes import folded
from ..findings import finding_key, means_none, spell_findings
from .cells import cell_value
from .table import Table, bare

_MARKS: dict[str, bool | None] = {
    **dict.fromkeys(["1", "true", "yes", "y", "x", "present", "positive"], True),
    **dict.fromkeys(["0", "false", "no", "n", "absent", "negative"], False),
    **dict.fromkeys(["", "-1", "u", "unknown", "uncertain"], None),
}
# Columns that often hold only 0 and 1, and describe the patient, the picture or the sheet.
_NOT_FINDINGS = re.compile(
    r"|unnamed\d*|index|row|no|(patient)?(sex|gender|age)|(is)?(fe)?male|followup|k?fold|visit|site|side|eye"
    r"|laterality|view(position)?|frontal|lateral|ap|pa|(is)?(train|training|val|valid|validation|test)"
    r"|(study|series|image|site|visit|exam|reader)(id|no|num|number)|reviewed|checked|verified|consent(ed)?"
)
# A column in which this share of the filled cells are marks is a finding, and the rest are slips.
_MOSTLY = 0.9
_PYTHON_LIST = re.compile(r"\[((?:\s*(?:'[^']*'|\"[^\"]*\")\s*,?)*)\]")


class Label(NamedTuple):
    text: str
    findings: Mapping[str, bool | None] | None = None


def read_labels(
    table: Table, name: str | None, taken: set[int | None], findings: bool | None, progress: Progress
) -> tuple[list[Label], int | None]:
    """A label for each row, and the column that holds them if it is only one.

    `name` is the user's choice of columns, and `taken` are those with another role.
    `findings` says which kind of label is wanted, where None leaves that to the sheet.
    """
    if name is not None and "," in name and bare(name) not in map(bare, table.header):
        chosen = [table.column("label", part.strip()) for part in name.split(",") if part.strip()]
        return _from_columns(table, [at for at in chosen if at is not None], findings, progress), None
    column = table.column("label", name)
    if column is not None:
        marks_only = all(_mark(row[column]) in _MARKS for _, row in table.rows)
        if findings and marks_only:
            return _from_columns(table, [column], findings, progress), None
        return _from_cells(table, column, findings, progress), column
    columns = [at for at in range(len(table.header)) if at not in taken and _holds_marks(table, at)]
    if len(columns) < (1 if findings else 2):
        raise table.missing("label", None)
    return _from_columns(table, columns, findings, progress), None


def _from_cells(table: Table, column: int, findings: bool | None, progress: Progress) -> list[Label]:
    values = [cell_value(row[column]) for _, row in table.rows]
    table.refuse(
        [
            (number, f"no label in '{table.header[column]}'")
            for (number, _), value in zip(table.rows, values, strict=True)
            if value is None
        ]
    )
    cells = [value for value in values if value is not None]
    distinct = set(cells)
    separators = _separators(distinct)
    if findings is None:
        findings = any(len(_named_in(cell, separators)) > 1 for cell in distinct)
    if not findings:
        return [Label(cell) for cell in cells]

    named = {
        cell: [name for name in _named_in(cell, separators) if not means_none(name)] for cell in distinct
    }
    table.refuse(
        [
            (number, f"'{cell}' names a finding, and also says that there is none")
            for (number, _), cell in zip(table.rows, cells, strict=True)
            if 0 < len(named[cell]) < len(_named_in(cell, separators))
        ]
    )
    spellings = _usual_spellings(Counter(name for cell in cells for name in named[cell]))
    labels = {}
    for cell, names in named.items():
        present = {finding_key(name) for name in names}
        stated = {name: key in present for key, name in spellings.items()}
        labels[cell] = Label(spell_findings(stated), stated)
    progress.note(f"The column '{table.header[column]}' names {_some_findings(list(spellings.values()))}")
    return [labels[cell] for cell in cells]


def _separators(cells: set[str]) -> str:
    """What parts the findings in a cell.

    A comma may also lie within one name, as in `otitis, acute`. So any mark but `|` counts only if each
    part of some cell is also a whole cell, or if the sheet says `No Finding`, as only sheets of findings do.
    """
    whole = {finding_key(cell) for cell in cells}
    separators = "|"
    for mark in ";,+":
        lists = [{finding_key(part) for part in cell.split(mark)} for cell in cells if mark in cell]
        if any(len(parts) > 1 and parts <= whole for parts in lists) or (lists and "no finding" in whole):
            separators += mark
    return separators


def _named_in(cell: str, separators: str) -> list[str]:
    if match := _PYTHON_LIST.fullmatch(cell):
        parts = [quoted[1:-1] for quoted in re.findall(r"'[^']*'|\"[^\"]*\"", match[1])]
    else:
        parts = re.split(f"[{separators}]", cell)
    return [_tidy(part) for part in parts if part.strip()]


def _usual_spellings(uses: Counter[str]) -> dict[str, str]:
    """The commonest spelling of each finding, by its key, in the order of the spellings."""
    spellings: dict[str, str] = {}
    for name in sorted(uses, key=lambda name: (-uses[name], name)):
        spellings.setdefault(finding_key(name), name)
    return dict(sorted(spellings.items(), key=lambda item: item[1]))


def _from_columns(table: Table, columns: list[int], findings: bool | None, progress: Progress) -> list[Label]:
    names = [_tidy(table.header[at]) for at in columns]
    for key, count in Counter(map(finding_key, names)).items():
        if count > 1:
            raise DataError(f"{table.path}: {count} columns are called '{key}'; keep one of them")
    table.refuse(
        [
            (number, f"'{row[at]}' under '{table.header[at]}' is not 1, 0, -1 or blank")
            for number, row in table.rows
            for at in columns
            if _mark(row[at]) not in _MARKS
        ]
    )
    marks = [tuple(_mark(row[at]) for at in columns) for _, row in table.rows]
    answers = {row: [_MARKS[mark] for mark in row] for row in set(marks)}
    if not findings and _is_one_hot(answers):
        progress.note(f"Each row marks one of the columns {listed(names, 20)}, which is read as its class")
        return [Label(names[answers[row].index(True)]) for row in marks]
    if findings is False:
        table.refuse(
            [
                (number, f"the model gives one class, but the row does not mark just one of {listed(names)}")
                for (number, _), row in zip(table.rows, marks, strict=True)
                if not _is_one_hot({row: answers[row]})
            ]
        )
        return [Label(names[answers[row].index(True)]) for row in marks]

    labels = {}
    for row, values in answers.items():
        stated = {name: value for name, value in zip(names, values, strict=True) if not means_none(name)}
        labels[row] = Label(spell_findings(stated), stated)
    progress.note(
        f"The columns give {_some_findings([name for name in names if not means_none(name)])}. "
        "A blank or -1 is unknown. To choose other columns, list them in `label_column=`"
    )
    return [labels[row] for row in marks]


def _is_one_hot(answers: Mapping[tuple[str, ...], list[bool | None]]) -> bool:
    """Whether each row has one 1, and the other cells are all 0 or else all blank."""
    others = {mark for row in answers for mark in row if not _MARKS[mark]}
    plain = others == {""} or all(_MARKS[mark] is False for mark in others)
    return plain and all(values.count(True) == 1 for values in answers.values())


def _holds_marks(table: Table, column: int) -> bool:
    if _NOT_FINDINGS.fullmatch(bare(table.header[column])):
        return False
    cells = Counter(row[column] for _, row in table.rows)
    filled = sum(count for cell, count in cells.items() if _mark(cell))
    marks = sum(count for cell, count in cells.items() if _mark(cell) and _mark(cell) in _MARKS)
    # A column that is all blank is most likely for notes.
    return marks > 0 and marks >= _MOSTLY * filled


def _mark(cell: str) -> str:
    if cell in _MARKS:
        return cell
    return cell_value(re.sub("[−–]", "-", folded(cell))) or ""


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _some_findings(names: list[str]) -> str:
    return f"{counted(len(names), 'finding')}: {listed(names, 20)}"
