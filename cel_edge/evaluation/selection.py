"""Choose the images of a labelled set that a model can fairly be judged on."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from ..arrays import Indices, Mask
from ..datasets import Sample, Survey, digest, survey
from ..datasets.groups import first_alike, join, varies
from ..errors import DataError, ImageError
from ..fitting.fitted import Roles, roles
from ..images import ReadOptions
from ..model import Model
from ..progress import Progress
from .results import Per, Scope


@dataclass(frozen=True, eq=False)
class Pool:
    """The images that may be scored: the test split, or without one the whole set."""

    found: Survey  # its patients and clusters keep each exam together
    read: ReadOptions  # how they were found readable
    exams: Indices  # an id for each image; without `per`, each stands alone
    kin: list[
        tuple[Sample, bytes]
    ]  # images of other splits, with their digests, that may share a file or group

    def roles(self, model: Model) -> Roles:
        # Without their split, since a test folder may itself have been given to `train`.
        samples = [replace(s, split=None) if s.split == "test" else s for s in self.found.samples]
        return roles(model, replace(self.found, samples=samples))

    def known_to(self, model: Model, *, trained_only: bool = False) -> Mask:
        """The images that `model` was fitted on, their patients' other images, and their copies."""

        def fitted(found: Roles) -> Mask:
            return found.trained if trained_only else found.trained | found.calibrated

        known = fitted(self.roles(model))
        if self.kin:
            samples = [sample for sample, _ in self.kin]
            elsewhere = roles(
                model, replace(self.found, samples=samples, digests=[mark for _, mark in self.kin])
            )
            groups = {samples[at].group for at in np.flatnonzero(fitted(elsewhere))} - {None}
            known = known | [sample.group in groups for sample in self.found.samples]
        return np.isin(self.found.clusters, self.found.clusters[known])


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


def gather(
    everything: Sequence[Sample], per: Per | None, read: ReadOptions, threads: int | None, progress: Progress
) -> Pool:
    """Beside a test split, the other splits are not decoded."""
    test = [sample for sample in everything if sample.split == "test"]
    found = survey(test or everything, read=read, clips=per is not None, threads=threads, progress=progress)
    if not found.samples:
        causes = "".join(f" ({sample.name}: {cause})" for sample, cause in found.unreadable[:1])
        raise DataError(f"none of the images to evaluate can be read{causes}")
    exams = _exams(found, per)
    patients = join(first_alike(found.patients.tolist()), exams)
    clusters = join(first_alike(found.clusters.tolist()), exams)
    others = [sample for sample in everything if sample.split != "test"] if test else []
    return Pool(
        replace(found, patients=patients, clusters=clusters), read, exams, _kin(found.samples, others)
    )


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


def _exams(found: Survey, per: Per | None) -> Indices:
    if per == "study":
        return first_alike(found.studies.tolist())
    if per == "folder":
        return first_alike(PurePosixPath(sample.name).parent for sample in found.samples)
    return np.arange(len(found.samples))


def _kin(samples: Sequence[Sample], others: Sequence[Sample]) -> list[tuple[Sample, bytes]]:
    """Decodes nothing, and reads only the files whose group or size matches that of one of `samples`."""
    if not others:
        return []
    sizes = {_size(sample) for sample in samples}
    groups = {sample.group for sample in samples} - {None}
    kin = []
    for sample in others:
        if sample.group in groups or _size(sample) in sizes:
            with suppress(ImageError):
                kin.append((sample, digest(sample.source)))
    return kin


def _overlap(pool: Pool, rows: Indices, scope: Scope) -> int:
    surveyed = list(zip(pool.found.samples, pool.found.digests, strict=True))
    others = pool.kin if scope == "test" else []
    if scope == "val":
        others = [(sample, mark) for sample, mark in surveyed if sample.split != "val"]
    marks = {mark for _, mark in others}
    groups = {sample.group for sample, _ in others} - {None}
    return sum(mark in marks or sample.group in groups for sample, mark in (surveyed[row] for row in rows))


def _size(sample: Sample) -> int | None:
    if isinstance(sample.source, np.ndarray):
        return int(sample.source.nbytes)
    if isinstance(sample.source, str):
        with suppress(OSError, ValueError):
            return os.stat(sample.source).st_size  # noqa: PTH116 (a Path costs more than the call)
    return None
