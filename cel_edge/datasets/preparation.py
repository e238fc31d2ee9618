"""Turn a labelled set into training and validation images that do not leak."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..arrays import Indices, Mask
from ..errors import DataError, SettingError
from ..images import ReadOptions
from ..model.manifest import ABSENT, PRESENT
from ..progress import LOGGED, Progress
from ..text import counted, listed
from .audit import Audit, audit
from .findings import UNKNOWN, finding_names, targets
from .patient_names import without_unsplittable_guesses
from .samples import Sample
from .splitter import split_off
from .survey_images import Survey, survey

VALIDATION_SHARE = 1 / 7
MAX_VALIDATION = 10_000
# A supplied validation split will do if each class has this many images, or half of what we would give it.
_ENOUGH_PER_CLASS = 50
# A finding must be present, and absent, in a tenth of the patients, but in 3 at least and 10 at most.
_FEWEST_PATIENTS = 3
_ENOUGH_PATIENTS = 10


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """`classes` are sorted, and are the names of findings if `findings` is True.

    `train`, `validation` and `set_aside` index `survey.samples`. Each has every class, and every finding both
    present and absent, except that `set_aside` is empty unless a test share was asked for.
    """

    classes: tuple[str, ...]
    survey: Survey
    train: Indices
    validation: Indices
    audit: Audit
    findings: bool = False
    set_aside: Indices = field(default_factory=lambda: np.empty(0, np.intp))

    @cached_property
    def targets(self) -> Indices:
        """Images × heads, for all of `survey.samples`. A class that only the test split has is unknown."""
        samples = self.survey.samples
        if self.findings:
            return targets(samples, self.classes, findings=True)
        positions = {name: position for position, name in enumerate(self.classes)}
        return np.array([[positions.get(sample.label, UNKNOWN)] for sample in samples], np.intp)


def prepare_training(
    samples: Sequence[Sample],
    *,
    seed: int,
    test_share: float | None = None,
    read: ReadOptions = ReadOptions(),  # noqa: B008
    threads: int | None = None,
    progress: Progress = LOGGED,
) -> TrainingSet:
    """Survey, audit and split. Test images are read only to find leaks.

    `test_share` of the images are set aside first, in whole patients, for nothing to be fitted or chosen on.
    """
    if test_share is not None and not 0 < test_share < 1:
        raise SettingError(f"`test_share=` must lie between 0 and 1, not {test_share}")
    if not any(_may_train(sample) for sample in samples):
        raise DataError(
            "the set has only validation or test images, which are never trained on; add a train split"
        )
    findings = any(sample.findings is not None for sample in samples)
    classes = () if findings else _classes(samples, progress)
    samples = without_unsplittable_guesses(samples, progress)
    found = survey(samples, read=read, threads=threads, progress=progress)
    if causes := [f"{sample.name} ({cause})" for sample, cause in found.unreadable]:
        progress.note(f"Left out {counted(len(causes), 'unreadable image')}: {listed(causes, 10)}")
    _note_patients(found, progress)
    counts, left_out = audit(found, progress)
    rows = np.flatnonzero(~left_out & ~found.in_split("test"))
    if findings:
        classes = _common_findings(found, rows, progress)
        rows = _with_known_findings(found, rows, classes, progress)
    else:
        _check_classes_remain(classes, [found.samples[row] for row in rows])

    splitter = _Splitter(found, classes, findings, seed)
    set_aside = np.empty(0, np.intp)
    if test_share is not None:
        candidates = rows[~found.in_split("val")[rows]]
        set_aside = candidates[splitter.split(candidates, test_share)]
        rows = np.setdiff1d(rows, set_aside)
    held = splitter.validation(rows, progress)
    return TrainingSet(classes, found, rows[~held], rows[held], counts, findings, set_aside)


def _note_patients(found: Survey, progress: Progress) -> None:
    """The reader has said so already if paths or a sheet name the patients."""
    if not found.names_patients and found.samples and not isinstance(found.samples[0].source, np.ndarray):
        progress.note(
            "No patients are known, so only copies of a picture are kept together. If a patient has several "
            "images, name the patients with `group=` or in a sheet, or the figures will be too good"
        )
    elif found.names_patients and not any(sample.group for sample in found.samples):
        progress.note(f"Patients come from DICOM tags, which name {len(np.unique(found.patients)):,}")


def _may_train(sample: Sample) -> bool:
    return sample.split in ("train", None)


def _classes(samples: Sequence[Sample], progress: Progress) -> tuple[str, ...]:
    classes = sorted({sample.label for sample in samples if _may_train(sample)})
    if strays := sorted({sample.label for sample in samples if sample.split == "val"} - set(classes)):
        raise DataError(
            f"class '{strays[0]}' is in the validation split but not in train; add, rename or remove it"
        )
    if len(classes) == 1:
        raise DataError(
            f"the set has the single class '{classes[0]}', and training needs two or more; "
            "give the folder that holds a folder per class, or a sheet of paths and labels"
        )
    if strays := sorted({sample.label for sample in samples} - set(classes)):
        progress.note(f"The model will not know classes that are only in the test split: {listed(strays)}")
    return tuple(classes)


def _check_classes_remain(classes: Sequence[str], usable: Sequence[Sample]) -> None:
    if lost := sorted(set(classes) - {sample.label for sample in usable if _may_train(sample)}):
        raise DataError(
            f"class '{lost[0]}' has no training image left: each is unreadable, under two labels, or of the "
            "same picture or patient as a held-out image. Add images, or check the splits and `group=`"
        )


def _common_findings(found: Survey, rows: Indices, progress: Progress) -> tuple[str, ...]:
    """The findings that enough training patients have, and enough do not have."""
    rows = rows[~found.in_split("val")[rows]]
    if not len(rows):
        raise DataError("the set has no training image left: each is unreadable, or like a held-out image")
    names = finding_names(found.samples)
    answers = targets([found.samples[row] for row in rows], names, findings=True)
    clusters = found.clusters[rows]
    needed = min(_ENOUGH_PATIENTS, max(_FEWEST_PATIENTS, len(np.unique(clusters)) // 10))
    common = []
    rare = []
    for name, column in zip(names, answers.T, strict=True):
        present = len(np.unique(clusters[column == PRESENT]))
        absent = len(np.unique(clusters[column == ABSENT]))
        if present < needed:
            rare.append(f"{name} (present in {present:,})")
        elif absent < needed:
            rare.append(f"{name} (absent in {absent:,})")
        else:
            common.append(name)
    rule = f"a finding must be present in {needed} patients and absent in {needed}"
    if not common:
        raise DataError(
            f"no finding can be learned, because {rule}: {listed(rare, 20)}. "
            "Add images, and write 0 for absent, since a blank cell is unknown"
        )
    if rare:
        progress.note(f"Left out as too rare, because {rule}: {listed(rare, 50)}")
    return tuple(common)


def _with_known_findings(found: Survey, rows: Indices, names: Sequence[str], progress: Progress) -> Indices:
    answers = targets([found.samples[row] for row in rows], names, findings=True)
    known = (answers != UNKNOWN).any(axis=1)
    if blank := [found.samples[row].name for row in rows[~known]]:
        progress.note(f"Left out {counted(len(blank), 'image')} with every finding unknown: {listed(blank)}")
    return np.asarray(rows[known])


@dataclass(frozen=True)
class _Splitter:
    """Splits rows of one survey, by class or by finding."""

    found: Survey
    classes: tuple[str, ...]
    findings: bool
    seed: int

    def split(self, rows: Indices, share: float, held: Mask | None = None) -> Mask:
        samples = [self.found.samples[row] for row in rows]
        labels = self._targets(rows) if self.findings else [sample.label for sample in samples]
        sites = [sample.site or "" for sample in samples]
        clusters = self.found.clusters[rows]
        return split_off(labels, clusters, share, self.seed, held=held, sites=sites, names=self.classes)

    def validation(self, rows: Indices, progress: Progress) -> Mask:
        """The supplied validation images if they are enough, and otherwise those and more."""
        supplied = self.found.in_split("val")[rows]
        share = min(VALIDATION_SHARE, MAX_VALIDATION / len(rows))
        if self._is_enough(rows, supplied, share):
            return supplied
        held = self.split(rows, share, supplied)
        if supplied.any():
            progress.note(
                f"The validation split of {counted(int(supplied.sum()), 'image')} is too small to choose by: "
                f"topped up to {held.sum():,} from the training images"
            )
        return held

    def _is_enough(self, rows: Indices, supplied: Mask, share: float) -> bool:
        """Whether each class, and each site, has enough among the supplied images."""
        sites = np.array([self.found.samples[row].site or "" for row in rows])
        for values in (np.unique(sites, return_inverse=True)[1], *self._targets(rows).T):
            known = values != UNKNOWN
            sizes = np.bincount(values[known])
            given = np.bincount(values[known & supplied], minlength=len(sizes))
            if (given < np.minimum(_ENOUGH_PER_CLASS, sizes * share / 2)).any():
                return False
        return True

    def _targets(self, rows: Indices) -> Indices:
        return targets([self.found.samples[row] for row in rows], self.classes, self.findings)
