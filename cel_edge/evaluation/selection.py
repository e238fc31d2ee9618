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


@dataclass(frozen=True, eq=False)
class Selection:
    pool: Pool
    rows: Indices  # of the pool's images, those to score
    scope: Scope
    unreadable: list[tuple[Sample, str]]
    left_out: int  # how many would have been scored, had the model not known them
    overlap: int  # how many share a file's content or a group with a split that was not scored

    @property
    def samples(self) -> list[Sample]:
        return [self.pool.found.samples[row] for row in self.rows]


def select(model: Model, pool: Pool) -> Selection:
    """The images that the model does not know; only if there are none, those that training held out."""
    found = pool.found
    role = pool.roles(model)
    known = pool.known_to(model)
    if known.any():
        # Training drops a file that is under two labels, which does not make it a new image.
        doubtful = varies(first_alike(found.digests), first_alike(sample.label for sample in found.samples))
        known |= np.isin(pool.exams, pool.exams[doubtful & ~role.set_aside])
    scope, wanted = _scope(found, role)
    chosen = wanted & ~known
    if not chosen.any():
        scope = "held_out"
        wanted = np.ones(len(known), bool)
        chosen = role.calibrated & ~pool.known_to(model, trained_only=True)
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


def _overlap(pool: Pool, rows: Indices, scope: Scope) -> int:
    surveyed = list(zip(pool.found.samples, pool.found.digests, strict=True))
    others = pool.kin if scope == "test" else []
    if scope == "val":
        others = [(sample, mark) for sample, mark in surveyed if sample.split != "val"]
    marks = {mark for _, mark in others}
    groups = {sample.group for sample, _ in others} - {None}
    return sum(mark in marks or sample.group in groups for sample, mark in (surveyed[row] for row in rows))
