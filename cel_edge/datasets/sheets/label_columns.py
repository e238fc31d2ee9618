"""Read labels from a column for each finding, or for each class, whose cells are marks such as 1 and 0."""

import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache

from ...errors import DataError
from ...progress import Progress
from ...text import listed
from ..classes import folded
from ..findings import finding_key, means_none, spell_findings
from .cells import cell_value
from .labels import Label, some_findings, tidy
from .table import Table, bare

_PRESENT = "1"
_ABSENT = "0"
_UNSURE = "-1"
_BLANK = ""
_MARKS = {
    **dict.fromkeys([_PRESENT, "true", "yes", "y", "x", "present", "positive"], _PRESENT),
    **dict.fromkeys([_ABSENT, "false", "no", "n", "absent", "negative"], _ABSENT),
    **dict.fromkeys([_UNSURE, "(1)", "1-", "u", "unknown", "uncertain"], _UNSURE),
    _BLANK: _BLANK,
}
_ANSWERS = {_PRESENT: True, _ABSENT: False, _UNSURE: None, _BLANK: None}
# Columns that often hold only 0 and 1, and describe the patient, the picture or the sheet.
_NOT_FINDINGS = re.compile(
    r"|unnamed\d*|index|id|row|no|(patient)?(sex|gender|age)|(is)?(fe)?male|followup|k?fold|visit|site|side|eye"
    r"|laterality|view(position)?|frontal|lateral|ap|pa|(is)?(train|training|val|valid|validation|test)"
    r"|(study|series|image|site|visit|exam|reader)(id|no|num|number)|reviewed|checked|verified|consent(ed)?"
)
_CHOOSE = "To choose other columns, list them in `label_column=`"
# Where this share of the rows has one 1 among zeros, a blank cell in another row is a slip.
_MOST_ROWS = 0.75

_Marks = tuple[str, ...]


def holds_marks(table: Table, column: int) -> bool:
    """By most of the filled cells, so that a slip gives an error and does not hide a finding."""
    if _NOT_FINDINGS.fullmatch(bare(table.header[column])):
        return False
    filled = [mark for _, row in table.rows if (mark := _mark(row[column])) != _BLANK]
    return sum(mark is not None for mark in filled) > len(filled) / 2


def holds_only_marks(table: Table, column: int) -> bool:
    return all(_mark(row[column]) is not None for _, row in table.rows)


def has_unknown_marks(table: Table, column: int) -> bool:
    """Whether the column holds only marks: present, absent, and some that are unknown."""
    marks = {_mark(row[column]) for _, row in table.rows}
    return None not in marks and marks > {_PRESENT, _ABSENT}


def labels_in_columns(
    table: Table, columns: list[int], findings: bool | None, progress: Progress
) -> list[Label]:
    """Classes if each row marks exactly one column, and otherwise findings, unless `findings` says which."""
    names = [tidy(table.header[at]) for at in columns]
    for key, count in Counter(map(finding_key, names)).items():
        if count > 1:
            raise DataError(f"{table.path}: {count} columns are called '{key}'; keep one of them")
    slips = [
        (number, f"'{row[at]}' under '{table.header[at]}' is not 1, 0, -1 or blank")
        for number, row in table.rows
        for at in columns
        if _mark(row[at]) is None
    ]
    table.refuse(slips, _CHOOSE)
    rows = [tuple(_mark(row[at]) or _BLANK for at in columns) for _, row in table.rows]
    if findings is None:
        findings = not _is_one_hot(rows)
    return _findings(names, rows, progress) if findings else _classes(table, names, rows, progress)


def _is_one_hot(rows: list[_Marks]) -> bool:
    if any(row.count(_PRESENT) > 1 or _UNSURE in row or set(row) == {_ABSENT} for row in rows):
        return False
    only_ticks = all(set(row) == {_PRESENT, _BLANK} for row in rows)
    return only_ticks or sum(_BLANK not in row for row in rows) >= _MOST_ROWS * len(rows)


def _classes(table: Table, names: list[str], rows: list[_Marks], progress: Progress) -> list[Label]:
    table.refuse(
        [
            (number, f"an image has one class here, so the row must mark just one of {listed(names)}")
            for (number, _), row in zip(table.rows, rows, strict=True)
            if row.count(_PRESENT) != 1
        ]
    )
    progress.note(f"Each row marks one of the columns {listed(names, 20)}, which is read as its class")
    return [Label(names[row.index(_PRESENT)]) for row in rows]


def _findings(names: list[str], rows: list[_Marks], progress: Progress) -> list[Label]:
    kept = sorted(name for name in names if not means_none(name))
    labels = {}
    for row in set(rows):
        stated = {name: _ANSWERS[row[names.index(name)]] for name in kept}
        if any(mark == _PRESENT and means_none(name) for name, mark in zip(names, row, strict=True)):
            stated |= {name: False for name in kept if row[names.index(name)] == _BLANK}
        labels[row] = Label(spell_findings(stated), stated)
    progress.note(f"The columns give {some_findings(kept)}. A blank or -1 is unknown. {_CHOOSE}")
    return [labels[row] for row in rows]


@lru_cache(maxsize=64)
def _mark(cell: str) -> str | None:
    """One spelling for each of the four marks, and None for a cell that is no mark."""
    text = cell_value(re.sub("[−–]", "-", folded(cell))) or _BLANK
    with suppress(ValueError):
        text = f"{float(text.replace(',', '.')):g}"
    return _MARKS.get(text)
