"""Turn a labelled set into training and validation images that do not leak."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Mask
from ..errors import DataError
from ..images import ReadOptions
from ..progress import LOGGED, Progress
from ..text import counted, listed
from .audit import Audit, audit
from .groups import Ids
from .samples import Sample
from .splitter import split_off
from .survey_images import Survey, survey

VALIDATION_SHARE = 1 / 7
MAX_VALIDATION = 10_000
# A supplied validation split will do if each class has this many images, or half of what we would give it.
_ENOUGH_PER_CLASS = 50


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """`classes` are sorted. `train` and `validation` index `survey.samples`, and each has every class."""

    classes: tuple[str, ...]
    survey: Survey
    train: Ids
    validation: Ids
    audit: Audit


def prepare_training(
    samples: Sequence[Sample],
    *,
    seed: int,
    read: ReadOptions = ReadOptions(),  # noqa: B008
    threads: int | None = None,
    progress: Progress = LOGGED,
) -> TrainingSet:
    """Survey, audit and split. Test images are read only to find leaks."""
    classes = _classes(samples, progress)
    found = survey(samples, read=read, threads=threads, progress=progress)
    if causes := [f"{sample.name} ({cause})" for sample, cause in found.unreadable]:
        progress.note(f"Left out {counted(len(causes), 'unreadable image')}: {listed(causes, 10)}")
    counts, left_out = audit(found, progress)
    kept = np.flatnonzero(~left_out & np.array([s.split != "test" for s in found.samples], bool))
    usable = [found.samples[at] for at in kept]
    if lost := sorted(set(classes) - {sample.label for sample in usable if sample.split != "val"}):
        raise DataError(
            f"class '{lost[0]}' has no training image left: each is unreadable, under two labels, or of the "
            "same picture or patient as a held-out image. Add images, or check the splits and --group"
        )
    held = _validation(usable, found.clusters[kept], seed, progress)
    return TrainingSet(classes, found, kept[~held], kept[held], counts)


def _classes(samples: Sequence[Sample], progress: Progress) -> tuple[str, ...]:
    classes = sorted({sample.label for sample in samples if sample.split in ("train", None)})
    if not classes:
        raise DataError(
            "the set has only validation or test images, which are never trained on; add a train split"
        )
    if strays := sorted({sample.label for sample in samples if sample.split == "val"} - set(classes)):
        raise DataError(
            f"class '{strays[0]}' is in the validation split but not in train; add, rename or remove it"
        )
    if len(classes) == 1:
        raise DataError(
            f"the set has the single class '{classes[0]}', and training needs two or more; "
            "give the folder that holds a folder per class, or a CSV file of paths and labels"
        )
    if strays := sorted({sample.label for sample in samples} - set(classes)):
        progress.note(f"The model will not know classes that are only in the test split: {listed(strays)}")
    return tuple(classes)


def _validation(samples: list[Sample], clusters: Ids, seed: int, progress: Progress) -> Mask:
    """The supplied validation images if they are enough, and otherwise those and more."""
    labels = [sample.label for sample in samples]
    supplied = np.array([sample.split == "val" for sample in samples])
    share = min(VALIDATION_SHARE, MAX_VALIDATION / len(samples))
    given = Counter(sample.label for sample in samples if sample.split == "val")
    if all(given[c] >= min(_ENOUGH_PER_CLASS, size * share / 2) for c, size in Counter(labels).items()):
        return supplied
    held = split_off(labels, clusters, share, seed, held=supplied)
    if supplied.any():
        progress.note(
            f"The validation split of {counted(given.total(), 'image')} is too small to choose by: "
            f"topped up to {held.sum():,} from the training images"
        )
    return held
