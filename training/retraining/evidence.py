"""Keep the images that the start model has learned out of those that measure the new one."""

import itertools
from dataclasses import replace

import numpy as np

from cel_edge.arrays import Indices, Mask
from cel_edge.datasets import Survey, TrainingSet
from cel_edge.fitting.fitted import Roles, roles
from cel_edge.model import Model
from cel_edge.progress import Progress
from cel_edge.text import counted

from ..targets import targets_of

_LEAST_OLD_VALIDATION = 30  # images


def with_fresh_evidence(data: TrainingSet, start: Model, progress: Progress) -> tuple[TrainingSet, Mask]:
    """The set, split so that no patient whom `start` trained on is measured, and those patients' rows.

    Where a class has no other patients, the validation images stay as they were, and are no evidence.
    """
    survey = data.survey
    known = _roles_by_site(start, survey)

    def with_their_patients(images: Mask) -> Mask:
        return np.isin(survey.clusters, survey.clusters[images])

    seen = with_their_patients(known.trained)
    old_validation = with_their_patients(known.calibrated)
    split = _split_again(data, seen, old_validation, with_their_patients(known.set_aside))
    # A sample of the old training set has a few of its validation images in it, and they show nothing new.
    only_old = seen.any() and (seen | old_validation)[split.validation].all()
    if only_old and len(split.validation) < _LEAST_OLD_VALIDATION:
        seen |= old_validation
    if kept := int(known.set_aside[split.set_aside].sum()):
        progress.note(f"Set aside again: the start model's {counted(kept, 'test image')}")
    if len(data.set_aside) and not len(split.set_aside):
        progress.note("No images are set aside, because the start model was fitted on all of these patients")
    return split, seen


def _split_again(data: TrainingSet, seen: Mask, old_validation: Mask, old_test: Mask) -> TrainingSet:
    """The start model's own validation and test patients keep their roles, so the two can be compared."""
    rows = np.arange(len(seen))
    usable = np.isin(rows, np.concatenate([data.train, data.validation, data.set_aside]))
    trainable = usable & ~data.survey.in_split("val")
    validation = np.isin(rows, data.validation)
    untouched = usable & ~seen & ~old_validation
    set_aside = untouched & np.isin(rows, data.set_aside)
    fresh = (validation | (usable & old_validation)) & ~seen

    # In the order of preference. The first that leaves every class on both sides is taken.
    for held, aside in itertools.product(
        (fresh, validation & ~seen, validation), (set_aside | (untouched & old_test), set_aside)
    ):
        train = np.flatnonzero(trainable & ~held & ~aside)
        judged = np.flatnonzero(held & ~aside)
        if _has_every_class(data, train) and _has_every_class(data, judged):
            return replace(data, train=train, validation=judged, set_aside=np.flatnonzero(aside))
    return replace(data, set_aside=np.flatnonzero(set_aside))


def _roles_by_site(start: Model, survey: Survey) -> Roles:
    """A model of format 1 knows its training set only as a whole, so each set is shown to it alone."""
    sites = np.array([sample.site or "" for sample in survey.samples])
    masks = np.zeros((len(Roles._fields), len(sites)), bool)
    for site in np.unique(sites):
        rows = np.flatnonzero(sites == site)
        samples = [survey.samples[row] for row in rows]
        digests = [survey.digests[row] for row in rows]
        masks[:, rows] = roles(start, replace(survey, samples=samples, digests=digests))
    return Roles(*masks)


def _has_every_class(data: TrainingSet, rows: Indices) -> bool:
    return bool(targets_of(data)[rows].counts().all())
