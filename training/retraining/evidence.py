"""Keep the images that the start model has learned out of those that measure the new one."""

from dataclasses import replace

import numpy as np

from cel_edge.arrays import Indices, Mask
from cel_edge.datasets import TrainingSet
from cel_edge.fitting.fitted import roles
from cel_edge.model import Model
from cel_edge.progress import Progress
from cel_edge.text import counted

from ..targets import targets_of


def with_fresh_evidence(data: TrainingSet, start: Model, progress: Progress) -> tuple[TrainingSet, Mask]:
    """The set, split so that no patient whom `start` trained on is measured, and those patients' rows.

    Where a class has no other patients, the validation images stay as they were, and are no evidence.
    """
    survey = data.survey
    known = roles(start, survey)
    if start.manifest.fitted is None and not known.trained.any():
        progress.note(
            "The start model does not record which images it trained on. "
            "If any of these were among them, the figures and the promise of `ok` will be too good"
        )
    rows = np.arange(len(survey.samples))
    seen = np.isin(survey.clusters, survey.clusters[known.trained])
    usable = np.isin(rows, np.concatenate([data.train, data.validation, data.set_aside]))
    validation = np.isin(rows, data.validation)
    set_aside = np.isin(rows, data.set_aside) & ~seen

    # The start model's own test and validation patients keep their roles, so that the two can be compared.
    old_test = usable & ~seen & np.isin(survey.clusters, survey.clusters[known.set_aside])
    old_validation = usable & np.isin(survey.clusters, survey.clusters[known.calibrated])
    if old_test.any() and _has_every_class(data, np.flatnonzero(usable & ~old_test & ~validation)):
        progress.note(f"The start model's {counted(int(old_test.sum()), 'test image')} stay set aside")
        set_aside = old_test | (set_aside & ~old_validation)

    # Where the start model has validation images of its own here, they take the place of the seen ones.
    fresh = (validation | old_validation) if seen.any() else validation
    for held in (fresh & ~seen & ~set_aside, validation & ~seen & ~set_aside, validation & ~set_aside):
        train = np.flatnonzero(usable & ~held & ~set_aside & ~survey.in_split("val"))
        if _has_every_class(data, np.flatnonzero(held)) and _has_every_class(data, train):
            split = replace(
                data, train=train, validation=np.flatnonzero(held), set_aside=np.flatnonzero(set_aside)
            )
            return split, seen
    return replace(data, set_aside=data.set_aside[~seen[data.set_aside]]), seen


def _has_every_class(data: TrainingSet, rows: Indices) -> bool:
    return bool(targets_of(data)[rows].counts().all())
