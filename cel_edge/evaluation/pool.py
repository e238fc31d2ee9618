"""The images of a labelled set that could be scored, and which of them a model knows already."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath

import numpy as np

from ..arrays import Indices, Mask
from ..datasets import DataSettings, Sample, Survey, digest, survey
from ..datasets.groups import first_alike, join, varies
from ..errors import DataError, ImageError
from ..fitting.fitted import Roles, roles
from ..images import ReadOptions, frames
from ..inference.answering import check_kind
from ..inference.exam import Per
from ..model import Model
from ..model.manifest import Reading
from ..progress import Progress


@dataclass(frozen=True, eq=False)
class Pool:
    """The images that may be scored: the test split, or without one the whole set."""

    found: Survey  # its patients and clusters keep each exam together
    read: ReadOptions  # how they were found readable
    exams: Indices  # an id for each image; without `per`, each stands alone
    # The images of other splits that may share a file or a group with these, and their digests.
    kin: list[tuple[Sample, bytes]]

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


def gather(
    everything: Sequence[Sample], model: Model, per: Per | None, settings: DataSettings, progress: Progress
) -> Pool:
    """Beside a test split, the other splits are not decoded."""
    test = [sample for sample in everything if sample.split == "test"]
    read = model.read_options(settings.bits, settings.crop)
    look = partial(survey, read=read, clips=per is not None, threads=settings.threads, progress=progress)
    samples = test or everything
    found = look(samples)
    if found.for_processing and not model.manifest.reading.for_processing:
        refused = dict(_refused(samples, model.manifest.reading, read))
        found = look([sample for sample in samples if sample not in refused])
        found = replace(found, unreadable=[*found.unreadable, *refused.items()])
    if not found.samples:
        causes = "".join(f" ({sample.name}: {cause})" for sample, cause in found.unreadable[:1])
        raise DataError(f"none of the images to evaluate can be read{causes}")
    exams = _exams(found, per)
    if per == "folder" and found.names_patients and varies(exams, first_alike(found.patients.tolist())).any():
        progress.note("Some folders hold several patients' images, and each folder still counts as one exam")
    patients = join(first_alike(found.patients.tolist()), exams)
    clusters = join(first_alike(found.clusters.tolist()), exams)
    others = [sample for sample in everything if sample.split != "test"] if test else []
    return Pool(
        replace(found, patients=patients, clusters=clusters), read, exams, _kin(found.samples, others)
    )


def _refused(samples: Sequence[Sample], reading: Reading, read: ReadOptions) -> Iterator[tuple[Sample, str]]:
    """Those to which `predict` would give an error, although a survey may have been able to decode them."""
    for sample in samples:
        try:
            with closing(frames(sample.source, size=1, options=read)) as pictures:
                check_kind(next(pictures), reading)
        except ImageError as error:
            yield sample, str(error)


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


def _size(sample: Sample) -> int | None:
    if isinstance(sample.source, np.ndarray):
        return int(sample.source.nbytes)
    if isinstance(sample.source, str):
        with suppress(OSError, ValueError):
            return os.stat(sample.source).st_size  # noqa: PTH116 (a Path costs more than the call)
    return None
