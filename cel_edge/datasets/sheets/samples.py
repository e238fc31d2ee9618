"""Turn the rows of a sheet into samples."""

from collections.abc import Sequence
from pathlib import Path

from ...progress import Progress
from ...text import counted, listed
from ..classes import folded
from ..findings import finding_key
from ..samples import SPLIT_NAMES, Sample, Split
from ..settings import DataSettings
from .label_cells import labels_in_cells
from .label_columns import has_unknown_marks, holds_marks, holds_only_marks, labels_in_columns
from .labels import Label
from .paths import locate, tidy_name
from .table import Table, bare, patient_in, read_table

_SPLITS: dict[str, Split] = {**SPLIT_NAMES, "validate": "val", "dev": "val"}


def read_sheet(
    path: Path, settings: DataSettings, findings: bool | None, expected: Sequence[str], progress: Progress
) -> list[Sample]:
    """The samples that a sheet lists, sorted by name. The arguments are those of `read_labelled`."""
    table = read_table(path, settings)
    path_column = table.path_column(settings.path_column)
    group_column = table.column("group", settings.group_column) if settings.group is None else None
    split_column = table.column("split", settings.split_column)
    taken = {path_column, group_column, split_column}
    labels, label_column = _labels(table, settings.label_column, taken, findings, expected, progress)
    places = locate(path, {tidy_name(row[path_column]) for _, row in table.rows})

    samples: dict[Sample, None] = {}
    first: dict[str, tuple[int, str]] = {}
    faults = []
    for (number, row), label in zip(table.rows, labels, strict=True):
        name = places[tidy_name(row[path_column])]
        first_row, first_label = first.setdefault(name, (number, label.text))
        if folded(first_label) != folded(label.text):
            advice = "(give an image one row, which says all that it has)"
            faults.append(
                (number, f"{name} is '{label.text}' here but '{first_label}' in row {first_row} {advice}")
            )
        try:
            split = None if split_column is None else _split_in(row[split_column])
            group = None if group_column is None else patient_in(row[group_column])
        except ValueError as fault:
            faults.append((number, str(fault)))
            continue
        columns = table.cells_by_heading(row, without={path_column, label_column})
        samples[Sample(name, str(path.parent / name), label.text, split, group, label.findings, columns)] = (
            None
        )
    table.refuse(faults)
    if group_column is not None:
        note_patient_column(list(samples), f"the column '{table.header[group_column]}'", progress)
    return sorted(samples, key=lambda sample: sample.name)


def _labels(
    table: Table,
    name: str | None,
    taken: set[int | None],
    findings: bool | None,
    expected: Sequence[str],
    progress: Progress,
) -> tuple[list[Label], int | None]:
    """A label for each row, and the column that names them, if there is one.

    `name` is the user's choice of columns, and `taken` are those with another role.
    """
    if name is not None and "," in name and bare(name) not in map(bare, table.header):
        chosen = [table.column("label", part.strip()) for part in name.split(",") if part.strip()]
        return labels_in_columns(table, [at for at in chosen if at is not None], findings, progress), None
    column = table.column("label", name)
    marked = []
    if name is None:
        marked = [at for at in range(len(table.header)) if at not in taken and holds_marks(table, at)]
    wanted = set(map(finding_key, expected))
    if column is None or any(finding_key(table.header[at]) in wanted for at in marked):
        # A lone column of 0 and 1 could be anything, unless a model's findings are being looked for.
        if len(marked) < (1 if findings else 2):
            raise table.missing("label", None)
        return labels_in_columns(table, marked, findings, progress), None
    if name is None:
        _check_rivals(table, column, progress)
        _note_marked(table, column, marked, progress)
    # Under a finding's own name, -1 is unknown. Under `label` it may be a class.
    if findings is None and column not in table.candidates("label") and has_unknown_marks(table, column):
        findings = True
    if findings and holds_only_marks(table, column):
        return labels_in_columns(table, [column], findings, progress), None
    return labels_in_cells(table, column, findings, expected, progress), column


def _note_marked(table: Table, column: int, marked: list[int], progress: Progress) -> None:
    others = [table.header[at] for at in marked if at != column]
    if len(others) > 1:
        progress.note(
            f"Labels come from the column '{table.header[column]}'. If {listed(others)} are the findings, "
            "list them in `label_column=`"
        )


def _check_rivals(table: Table, column: int, progress: Progress) -> None:
    """A sheet may have a `target` for every image, and beside it a `diagnosis` for only a few."""
    rivals = [at for at in table.candidates("label") if at != column]
    if not rivals:
        return
    if sum(folded(row[column]) == "unknown" for _, row in table.rows) > len(table.rows) / 2:
        raise table.unclear("label", [column, *rivals])
    others = listed([f"'{table.header[at]}'" for at in rivals])
    progress.note(
        f"Labels come from the column '{table.header[column]}', not {others}. Choose with `label_column=`"
    )


def note_patient_column(samples: list[Sample], column: str, progress: Progress) -> None:
    patients = {sample.group for sample in samples} - {None}
    progress.note(f"Patients come from {column}, which names {len(patients):,}")
    if alone := [sample.name for sample in samples if sample.group is None]:
        progress.note(
            f"No patient is given for {counted(len(alone), 'image')}, which stand alone: {listed(alone)}"
        )


def _split_in(cell: str) -> Split:
    if folded(cell) not in _SPLITS:
        raise ValueError(f"the split '{cell}' is not train, val or test")
    return _SPLITS[folded(cell)]
