"""Read several labelled sets, such as those of two hospitals, as one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import DataError, SettingError
from ..progress import LOGGED, Progress
from ..system.files import StrPath
from ..text import counted
from .classes import unify_labels
from .findings import finding_key, spell_findings
from .reader import read_labelled
from .samples import Sample
from .settings import DataSettings


def read_sets(
    sets: Sequence[StrPath],
    settings: DataSettings = DataSettings(),  # noqa: B008
    progress: Progress = LOGGED,
) -> list[Sample]:
    """The samples of all the sets. Where there are several, each sample has its `site`, also in its name.

    A finding that one set does not name is unknown in that set.
    """
    if not sets:
        raise SettingError("no labelled set was given")
    if len(sets) == 1:
        return read_labelled(sets[0], settings, progress)
    sites = _site_names([Path(data).resolve() for data in sets])
    parts = [read_labelled(data, _settings_for(data, sets, settings), progress) for data in sets]
    findings = any(part[0].findings is not None for part in parts)
    samples = []
    for data, site, part in zip(sets, sites, parts, strict=True):
        if findings and part[0].findings is None:
            part = _read_as_findings(data, _settings_for(data, sets, settings), progress)
        samples += [replace(sample, name=f"{site}/{sample.name}", site=site) for sample in part]
    _note_shared_patients(samples, progress)
    return _unify_findings(samples) if findings else unify_labels(samples, progress)


def _settings_for(data: StrPath, sets: Sequence[StrPath], settings: DataSettings) -> DataSettings:
    """Where sheets and folders are mixed, the columns are those of the sheets."""
    if Path(data).is_dir() and not all(Path(other).is_dir() for other in sets):
        return replace(settings, path_column=None, label_column=None, group_column=None, split_column=None)
    return settings


def _site_names(paths: list[Path]) -> list[str]:
    """The shortest ends of the paths that tell the sets apart."""
    for path, count in Counter(paths).items():
        if count > 1:
            raise DataError(f"{path} is given twice; give each set once")
    for length in range(1, max(len(path.parts) for path in paths)):
        names = ["/".join(path.parts[1:][-length:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    return [path.as_posix() for path in paths]


def _read_as_findings(data: StrPath, settings: DataSettings, progress: Progress) -> list[Sample]:
    """A small sheet of findings may happen to have no row with two of them."""
    samples = read_labelled(data, settings, progress, findings=True)
    if samples[0].findings is None:
        raise DataError(
            f"{data} gives each image one class, but another set gives findings; give a sheet of its findings"
        )
    return samples


def _unify_findings(samples: list[Sample]) -> list[Sample]:
    """Spell each finding as the first set that has it does."""
    usual: dict[str, str] = {}
    for name in dict.fromkeys(name for sample in samples for name in sample.findings or {}):
        usual[name] = next((known for known in usual if finding_key(known) == finding_key(name)), name)
    unified = []
    for sample in samples:
        findings = {usual[name]: present for name, present in (sample.findings or {}).items()}
        unified.append(replace(sample, findings=findings, label=spell_findings(findings)))
    return unified


def _note_shared_patients(samples: list[Sample], progress: Progress) -> None:
    """The sets may be two batches from one hospital, and to join two patients is safer than to part one."""
    places = {(sample.group, sample.site) for sample in samples if sample.group is not None}
    sites_of_patient = Counter(group for group, _ in places)
    if shared := sum(count > 1 for count in sites_of_patient.values()):
        progress.note(
            f"The sets have {counted(shared, 'patient identifier')} in common, each taken for one patient"
        )
