"""Choose the images of a labelled set that a model can fairly be judged on."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Indices, Mask
from ..datasets import Sample, Survey
from ..datasets.groups import first_alike, varies
from ..errors import DataError
from ..fitting.fitted import Roles
from ..model import Model
from .pool import Pool
from .results import Scope

_FEW_PATIENTS = 20  # below this, the figures say next to nothing


@dataclass(frozen=True, eq=False)
class Selection:
    pool: Pool
    rows: Indices  # of the pool's images, those to score
    scope: Scope
    unreadable: list[tuple[Sample, str]]
    left_out: int  # how many would have been scored, had the model not known them
    new: int  # how many of those to score the model was not even calibrated on
    overlap: int  # how many share a file's content or a group with a split that was not scored

    @property
    def samples(self) -> list[Sample]:
        return [self.pool.found.samples[row] for row in self.rows]


def select(model: Model, pool: Pool) -> Selection:
    """The images that the model does not know; only if those are too few, also the ones that it held out."""
    found = pool.found
    role = pool.roles(model)
    known = pool.known_to(model)
    if known.any():
        # Training drops a file that is under two labels, which does not make it a new image.
        doubtful = varies(first_alike(found.digests), first_alike(sample.label for sample in found.samples))
        known |= np.isin(pool.exams, pool.exams[doubtful & ~role.set_aside])
    scope, wanted = _scope(found, role)
    new = wanted & ~known
    held_out = role.calibrated & ~pool.known_to(model, trained_only=True)
    chosen = new
    if _too_few(new, held_out, found, role):
        scope = "held_out"
        wanted = np.ones(len(known), bool)
        chosen = new | held_out
    if not chosen.any():
        raise DataError(
            "the model was trained on all of these images, or on their patients or copies, so they cannot "
            "show how good it is; give images of other patients, or set some aside in training with "
            "`test_share=`"
        )
    rows = np.flatnonzero(chosen)
    return Selection(
        pool=pool,
        rows=rows,
        scope=scope,
        unreadable=[(s, cause) for s, cause in found.unreadable if scope != "val" or s.split == "val"],
        left_out=int((wanted & ~chosen).sum()),
        new=int(new.sum()),
        overlap=_overlap(pool, rows, scope),
    )


def _scope(found: Survey, role: Roles) -> tuple[Scope, Mask]:
    everything = np.ones(len(found.samples), bool)
    if found.in_split("test").any():
        return "test", everything
    if role.set_aside.any():
        return "set_aside", everything
    if found.in_split("val").any():
        return "val", found.in_split("val")
    return "all", everything


def _too_few(new: Mask, held_out: Mask, found: Survey, role: Roles) -> bool:
    """Whether the `new` images are only a few strays in a set that the model was fitted on."""
    if not new.any():
        return True
    if role.set_aside.any():  # the user chose how many test images there are
        return False
    new_patients = len(np.unique(found.clusters[new]))  # copies count once
    return new_patients < min(_FEW_PATIENTS, len(np.unique(found.clusters[held_out])))


def _overlap(pool: Pool, rows: Indices, scope: Scope) -> int:
    surveyed = list(zip(pool.found.samples, pool.found.digests, strict=True))
    others = pool.kin if scope == "test" else []
    if scope == "val":
        others = [(sample, mark) for sample, mark in surveyed if sample.split != "val"]
    marks = {mark for _, mark in others}
    groups = {sample.group for sample, _ in others} - {None}
    return sum(mark in marks or sample.group in groups for sample, mark in (surveyed[row] for row in rows))
