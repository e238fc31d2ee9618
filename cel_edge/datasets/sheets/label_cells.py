"""Read labels from one column, whose cells each name a class or any number of findings."""

import re
from collections import Counter
from collections.abc import Sequence

from ...progress import Progress
from ...text import listed
from ..findings import finding_key, means_none, parts_of, spell_findings
from .cells import cell_value
from .labels import Label, some_findings, tidy
from .table import Table

_PYTHON_LIST = re.compile(r"[\[({]((?:\s*(?:'[^']*'|\"[^\"]*\")\s*,?)*)[\])}]")
_BARE_LIST = re.compile(r"\[([^\[\]'\"]*)\]")
_VECTOR = re.compile(r"\[[01](\.0*)?([, ]+[01](\.0*)?)+\]")  # such as [0, 1, 0], whose items are no names
_UNKNOWN = re.compile(
    r"-1|unknown|not known|uncertain|unsure|ungrade?able|unreadable|unlabell?ed", re.IGNORECASE
)


def labels_in_cells(
    table: Table, column: int, findings: bool | None, expected: Sequence[str], progress: Progress
) -> list[Label]:
    """`expected` are the findings of a model that the sheet is read for."""
    heading = table.header[column]
    values = [cell_value(row[column]) for _, row in table.rows]
    numbers = [number for number, _ in table.rows]
    table.refuse(
        [
            (number, f"no label in '{heading}'")
            for number, value in zip(numbers, values, strict=True)
            if value is None
        ]
    )
    cells = [value for value in values if value is not None]
    if all(_VECTOR.fullmatch(cell) for cell in cells):
        faults = [
            (number, f"{cell} does not say which findings it stands for")
            for number, cell in zip(numbers, cells, strict=True)
            if findings or cell.count("1") > 1
        ]
        table.refuse(faults, "Write the findings' names, or give each a column")
        return [Label(cell) for cell in cells]

    separators = _separators(set(cells), expected)
    if "," in separators:  # then `3,0` is two findings, and not a number
        cells = [
            row[column] if "," in row[column] else cell
            for (_, row), cell in zip(table.rows, cells, strict=True)
        ]
    named = {cell: _named_in(cell, separators) for cell in set(cells)}
    if findings is None:
        findings = any(len(names) > 1 for names in named.values())
        if not findings:
            _note_combinations(set(cells), progress)
    if not findings:
        return [Label(cell) for cell in cells]

    table.refuse(
        [
            (number, f"'{cell}' names a finding, and also says that there is none")
            for number, cell in zip(numbers, cells, strict=True)
            if len(set(map(means_none, named[cell]))) > 1
        ]
    )
    uses = Counter(name.rstrip("? ") for cell in cells for name in named[cell] if _is_finding(name))
    spellings = _usual_spellings(uses)
    if not spellings and expected:  # a sheet of healthy patients alone
        spellings = _usual_spellings(Counter(expected))
    labels = {cell: _label(names, spellings) for cell, names in named.items()}
    progress.note(f"The column '{heading}' names {some_findings(list(spellings.values()))}")
    return [labels[cell] for cell in cells]


def _is_finding(name: str) -> bool:
    return bool(name.rstrip("? ")) and not means_none(name.rstrip("? ")) and not _UNKNOWN.fullmatch(name)


def _label(names: list[str], spellings: dict[str, str]) -> Label:
    """A name that ends in `?` is unknown. The findings that a cell does not name are absent, unless the cell
    is itself unsure, as `unknown` and `normal?` are.
    """
    unsure = any(not _is_finding(name) and not means_none(name) for name in names)
    stated: dict[str, bool | None] = dict.fromkeys(spellings.values(), None if unsure else False)
    for name in filter(_is_finding, names):
        stated[spellings[finding_key(name.rstrip("? "))]] = None if name.endswith("?") else True
    return Label(spell_findings(stated), stated)


def _note_combinations(cells: set[str], progress: Progress) -> None:
    whole = set(map(finding_key, cells))
    if combined := [f"'{cell}'" for cell in sorted(cells) if whole & set(parts_of(cell))]:
        progress.note(
            f"Read as one class each: {listed(combined)}. If those are several findings, put | between them"
        )


def _separators(cells: set[str], expected: Sequence[str]) -> str:
    """What parts the findings in a cell.

    A comma may also lie within one name, as in `otitis, acute`. So any mark but `|` counts only if each
    part of some cell is also a whole cell or is `expected`, or if a sheet without `|` says `No Finding`, as
    only sheets of findings do.
    """
    whole = {finding_key(name) for name in (*cells, *expected)}
    must_have_one = "no finding" in whole and not any("|" in cell for cell in cells)
    own_names = set(map(finding_key, expected))
    cells = {cell for cell in cells if finding_key(cell) not in own_names}
    separators = "|"
    for mark in ";,+\N{FULLWIDTH SEMICOLON}\N{FULLWIDTH COMMA}":
        lists = [{finding_key(part) for part in cell.split(mark)} - {""} for cell in cells if mark in cell]
        if mark == "+" and any(re.search(r"\+\s*($|[|;,])", cell) for cell in cells):
            continue  # it ends a name, as in `ER+`
        if any(len(parts) > 1 and (must_have_one or parts <= whole) for parts in lists):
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
    elif match := _BARE_LIST.fullmatch(cell):
        parts = match[1].split(",")
    elif means_none(cell) or _UNKNOWN.fullmatch(cell):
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
