"""The one reader of labelled sets: choose the format, then name the patients."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import DataError, SettingError
from ..progress import LOGGED, Progress
from ..text import counted, listed
from .classes import class_indices, unify_labels
from .findings import check_findings
from .folders import read_folders
from .idx import read_idx
from .samples import Sample
from .settings import DataSettings
from .sheets import read_table


def read_labelled(
    data: str | os.PathLike[str],
    options: DataSettings = DataSettings(),  # noqa: B008
    progress: Progress = LOGGED,
) -> list[Sample]:
    """The samples of a folder of classes, a folder of IDX files or a CSV file, in a fixed order.

    No image is decoded. Raises `DataError` if the set cannot be used as it is.
    """
    if options.group is not None and options.group_column is not None:
        raise SettingError("--group and --group-column both name the patients; give one of them")
    try:
        pattern = None if options.group is None else re.compile(options.group)
    except re.error as error:
        raise SettingError(f"--group '{options.group}' is not a regular expression: {error}") from None
    try:
        samples = _read(Path(data), options, progress)
    except OSError as error:
        raise DataError(
            f"{error.filename or data}: cannot be read ({error.strerror}); check the path and its permissions"
        ) from None
    except UnicodeDecodeError:
        raise DataError(f"{data}: the labels are not UTF-8 text; save them as UTF-8 (CSV UTF-8)") from None
    return samples if pattern is None else _grouped(samples, pattern, progress)


def read_for_model(
    data: str | os.PathLike[str],
    classes: Sequence[str],
    findings: bool,
    settings: DataSettings = DataSettings(),  # noqa: B008
    progress: Progress = LOGGED,
) -> list[Sample]:
    """Read a set for a model of these classes or findings. Raises `DataError` if the two do not fit."""
    samples = read_labelled(data, settings, progress)
    if findings:
        check_findings(samples, classes, progress)
    else:
        class_indices(samples, classes)
    return samples


def _read(path: Path, options: DataSettings, progress: Progress) -> list[Sample]:
    if not path.exists():
        raise DataError(f"{path}: no such file or folder; check the path")
    if path.is_dir():
        if options.path_column or options.label_column or options.group_column or options.split_column:
            raise DataError(f"{path} is a folder and has no columns; give the CSV file, or drop the option")
        return read_idx(path) or unify_labels(read_folders(path, options, progress), progress)
    if path.is_file() and path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return unify_labels(read_table(path, options, progress), progress)
    raise DataError(
        f"{path} is not a labelled set; give a folder of class folders, a folder of IDX files, or a .csv file"
    )


def _grouped(samples: list[Sample], pattern: re.Pattern[str], progress: Progress) -> list[Sample]:
    matches = (pattern.search(sample.name) for sample in samples)
    samples = [replace(s, group=(m and m[0]) or None) for s, m in zip(samples, matches, strict=True)]
    if alone := [sample.name for sample in samples if sample.group is None]:
        progress.note(
            f"--group did not match {len(alone):,} of {counted(len(samples), 'image')}, "
            f"which stand alone: {listed(alone)}"
        )
    return samples
