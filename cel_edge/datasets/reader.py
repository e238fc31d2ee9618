"""The one reader of labelled sets: choose the format, then name the patients."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import DataError, SettingError
from ..progress import LOGGED, Progress
from ..system.files import StrPath
from .classes import class_indices, unify_labels
from .findings import check_findings
from .folders import read_folders
from .idx import read_idx
from .patient_names import with_inferred_patients, with_matched_patients
from .samples import Sample
from .settings import DataSettings
from .sheets import is_sheet, read_sheet, with_sheet_beside


def read_labelled(
    data: StrPath,
    settings: DataSettings = DataSettings(),  # noqa: B008
    progress: Progress = LOGGED,
    *,
    findings: bool | None = None,
    expected: Sequence[str] = (),
) -> list[Sample]:
    """The samples of a folder of classes, a sheet or a folder of IDX files, in a fixed order.

    A sheet gives findings or classes as its cells suggest, unless `findings` says which are wanted. The
    `expected` findings of a model help to tell its columns and the names in its cells.
    No image is decoded. Raises `DataError` if the set cannot be used as it is.
    """
    if settings.group is not None and settings.group_column is not None:
        raise SettingError("`group=` and `group_column=` both name the patients; give one of them")
    try:
        pattern = None if settings.group is None else re.compile(settings.group)
    except re.error as error:
        raise SettingError(f"`group=` '{settings.group}' is not a regular expression: {error}") from None
    try:
        samples = _read(Path(data), settings, findings, expected, progress)
    except OSError as error:
        raise DataError(
            f"{error.filename or data}: cannot be read ({error.strerror}); check the path and its permissions"
        ) from None
    except UnicodeDecodeError:
        raise DataError(f"{data}: the labels are not UTF-8 text; save them as UTF-8 (CSV UTF-8)") from None
    if pattern is not None:
        return with_matched_patients(samples, pattern, progress)
    if isinstance(samples[0].source, str) and all(sample.group is None for sample in samples):
        return with_inferred_patients(samples, progress)
    return samples


def read_for_model(
    data: StrPath,
    classes: Sequence[str],
    findings: bool,
    settings: DataSettings = DataSettings(),  # noqa: B008
    progress: Progress = LOGGED,
) -> list[Sample]:
    """Read a set for a model of these classes or findings. Raises `DataError` if the two do not fit."""
    samples = read_labelled(data, settings, progress, findings=findings, expected=classes if findings else ())
    if findings:
        check_findings(samples, classes, progress)
    else:
        class_indices(samples, classes)
    return samples


def _read(
    path: Path, settings: DataSettings, findings: bool | None, expected: Sequence[str], progress: Progress
) -> list[Sample]:
    if not path.exists():
        raise DataError(f"{path}: no such file or folder; check the path", "not_found")
    if path.is_dir():
        names_path_only = settings.path_column is not None and settings.group_column is None
        if settings.label_column is not None or settings.split_column is not None or names_path_only:
            raise DataError(f"{path} is a folder and has no columns; give the sheet, or drop the setting")
        samples = read_idx(path) or unify_labels(read_folders(path, progress), progress)
        return with_sheet_beside(path, samples, settings, progress)
    if is_sheet(path):
        samples = read_sheet(path, settings, findings, expected, progress)
        return unify_labels(samples, progress) if samples[0].findings is None else samples
    raise DataError(
        f"{path} is not a labelled set; give a folder of class folders, a folder of IDX files, "
        "or a .csv or .xlsx file"
    )
