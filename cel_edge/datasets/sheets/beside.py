"""Take patients and other columns from a sheet that lies beside class folders."""

from dataclasses import replace
from pathlib import Path

from ...errors import DataError
from ...progress import Progress
from ..samples import Sample
from ..settings import DataSettings
from .cells import is_sheet
from .paths import FileIndex, tidy_name
from .samples import note_patient_column
from .table import Table, bare, patient_in, read_table

_MOST_ARMS_TO_A_CLASS = 2


def with_sheet_beside(
    root: Path, samples: list[Sample], settings: DataSettings, progress: Progress
) -> list[Sample]:
    """The samples, with what the sheets in `root` say of them. The folders still give labels and splits."""
    by_name = {sample.name: sample for sample in samples}
    sheets = [
        path for path in sorted(root.iterdir()) if is_sheet(path) and not path.name.startswith((".", "~$"))
    ]
    files = FileIndex(root, list(by_name) if sheets else [])
    sources = []
    for path in sheets:
        table = _table_if_any(path, settings, progress)
        if table is None:
            continue
        path_column = table.path_column(settings.path_column)
        matches = [files.anywhere(tidy_name(row[path_column])) for _, row in table.rows]
        if not any(matches):
            continue
        group_column = _patient_column(table, settings, classes=len({sample.label for sample in samples}))
        if group_column is not None:
            sources.append(f"the column '{table.header[group_column]}' of {path.name}")
        for (number, row), names in zip(table.rows, matches, strict=True):
            if len(names) != 1:
                continue  # The row is about another image, or does not say which.
            sample = by_name[names[0]]
            try:
                group = sample.group if group_column is None else patient_in(row[group_column])
            except ValueError as fault:
                table.refuse([(number, str(fault))])
            inferred = group is not None and settings.group_column is None
            columns = {**sample.columns, **table.cells_by_heading(row, without={path_column})}
            by_name[sample.name] = replace(sample, group=group, group_inferred=inferred, columns=columns)
    if sources:
        note_patient_column(list(by_name.values()), " and ".join(sources), progress)
    elif settings.group_column is not None:
        raise DataError(
            f"{root} holds no sheet that names its images and has a column '{settings.group_column}'; "
            "add one, or drop `group_column=`"
        )
    return list(by_name.values())


def _patient_column(table: Table, settings: DataSettings, classes: int) -> int | None:
    if settings.group is not None:
        return None
    if settings.group_column is not None:
        is_here = bare(settings.group_column) in map(bare, table.header)
        return table.column("group", settings.group_column) if is_here else None
    column = table.column("group", None)
    if column is not None and bare(table.header[column]) == "group":
        # A few values under that heading are the arms of a study.
        return (
            column if len({row[column] for _, row in table.rows}) > _MOST_ARMS_TO_A_CLASS * classes else None
        )
    return column


def _table_if_any(path: Path, settings: DataSettings, progress: Progress) -> Table | None:
    """None for a file that is no table of images, as a licence or a list of classes is not."""
    try:
        return read_table(path, settings)
    except (DataError, UnicodeDecodeError, OSError) as error:
        if path.suffix.lower() != ".txt":
            cause = "it is not UTF-8 text" if isinstance(error, UnicodeDecodeError) else str(error)
            progress.note(f"No patients were read from {path.name}: {cause.removeprefix(f'{path}: ')}")
        return None
