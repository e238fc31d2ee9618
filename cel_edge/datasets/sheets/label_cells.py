"""Read labels from one column, whose cells each name a class or any number of findings."""

import re
from collections import Counter

from ...progress import Progress
from ..findings import finding_key, means_none, spell_findings
from .cells import cell_value
from .labels import Label, some_findings, tidy
from .table import Table

_PYTHON_LIST = re.compile(r"[\[({]((?:\s*(?:'[^']*'|\"[^\"]*\")\s*,?)*)[\])}]")
_BARE_LIST = re.compile(r"\[([^\[\]'\"]*)\]")
_VECTOR = re.compile(r"\[[01](\.0*)?([, ]+[01](\.0*)?)+\]")  # such as [0, 1, 0], whose items are no names


def labels_in_cells(table: Table, column: int, findings: bool | None, progress: Progress) -> list[Label]:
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
    progress.note(f"The column '{table.header[column]}' names {some_findings(list(spellings.values()))}")
    return [labels[cell] for cell in cells]


def _separators(cells: set[str]) -> str:
    """What parts the findings in a cell.

    A comma may also lie within one name, as in `otitis, acute`. So any mark but `|` counts only if each
    part of some cell is also a whole cell, or if the sheet says `No Finding`, as only sheets of findings do.
    """
    whole = {finding_key(cell) for cell in cells}
    separators = "|"
    for mark in ";,+\N{FULLWIDTH SEMICOLON}\N{FULLWIDTH COMMA}":
        lists = [{finding_key(part) for part in cell.split(mark)} for cell in cells if mark in cell]
        if any(len(parts) > 1 and parts <= whole for parts in lists) or (lists and "no finding" in whole):
            separators += mark
    # Many names have spaces, so those count only if most cells that have one list what also stands alone.
    phrases = [cell.split() for cell in cells if " " in cell and not means_none(cell)]
    listing = [words for words in phrases if set(map(finding_key, words)) <= whole]
    if separators == "|" and len(listing) > len(phrases) / 2:
        separators += " "
    return separators


def _named_in(cell: str, separators: str) -> list[str]:
    if match := _PYTHON_LIST.fullmatch(cell):
        parts = [quoted[1:-1] for quoted in re.findall(r"'[^']*'|\"[^\"]*\"", match[1])]
    elif (match := _BARE_LIST.fullmatch(cell)) and not _VECTOR.fullmatch(cell):
        parts = match[1].split(",")
    elif means_none(cell):
        parts = [cell]
    else:
        parts = re.split(f"[{separators}]", cell)
    return [tidy(part) for part in parts if part.strip()]


def _usual_spellings(uses: Counter[str]) -> dict[str, str]:
    """The commonest spelling of each finding, by its key, in the order of the spellings."""
    spellings: dict[str, str] = {}
    for name in sorted(uses, key=lambda name: (-uses[name], name)):
        spellings.setdefault(finding_key(name), name)
    return dict(sorted(spellings.items(), key=lambda item: item[1]))
