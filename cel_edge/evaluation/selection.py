"""Choose the images of a labelled set that a model can fairly be judged on."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..arrays import Indices
from ..datasets import Sample, class_indices, digest, fingerprint, read_labelled, survey
from ..datasets.held_out import find_held_out
from ..datasets.settings import DataSettings
from ..errors import DataError, ImageError
from ..model.manifest import Manifest
from ..progress import Progress
from ..system.files import StrPath

Scope = Literal["test", "held_out", "val", "all"]


@dataclass(frozen=True, eq=False)
class Selection:
    """The readable images to score, each with its class and its patient."""

    scope: Scope
    samples: list[Sample]
    labels: Indices
    patients: Indices
    unreadable: list[tuple[Sample, str]]
    fingerprint: str
    clusters: int  # how many are left when patients and near-identical images each count once
    overlap: int  # how many share a file's content or a group with a split that was not scored


def select(manifest: Manifest, data: StrPath, settings: DataSettings, progress: Progress) -> Selection:
    """The test split; else what training held out of its own set; else the validation split; else all."""
    everything = read_labelled(data, settings.data_options, progress)
    test = [sample for sample in everything if sample.split == "test"]
    samples = test or everything
    class_indices(samples, manifest.classes)  # an unknown class fails before any image is read
    found = survey(samples, read=settings.read_options, threads=settings.threads, progress=progress)
    unreadable, others = found.unreadable, []
    # Without their split, since a test folder may itself have been given to `train`.
    unsplit = [replace(sample, split=None) for sample in found.samples] if test else found.samples
    rows = find_held_out(manifest, replace(found, samples=unsplit))
    scope: Scope = "held_out"
    if rows is None:
        scope = "test" if test else "val" if any(sample.split == "val" for sample in samples) else "all"
        rows = np.flatnonzero([scope in ("all", sample.split) for sample in found.samples])
        unreadable = [(sample, cause) for sample, cause in unreadable if scope in ("all", sample.split)]
        others = [sample for sample in everything if scope not in ("all", sample.split)]
    if not len(rows):
        causes = "".join(f" ({sample.name}: {cause})" for sample, cause in unreadable[:1])
        raise DataError(f"{data}: none of the images to evaluate can be read{causes}")
    chosen, digests = [found.samples[row] for row in rows], [found.digests[row] for row in rows]
    return Selection(
        scope=scope,
        samples=chosen,
        labels=class_indices(chosen, manifest.classes),
        patients=np.unique(found.patients[rows], return_inverse=True)[1],
        unreadable=unreadable,
        fingerprint=fingerprint(chosen, digests),
        clusters=len(np.unique(found.clusters[rows])),
        overlap=_overlap(chosen, digests, others),
    )


def _overlap(chosen: Sequence[Sample], digests: Sequence[bytes], others: Sequence[Sample]) -> int:
    """Decodes nothing, and reads only the files whose size matches that of a chosen one."""
    sizes, seen = {_size(sample) for sample in chosen}, set()
    for sample in others:
        if _size(sample) in sizes:
            with suppress(ImageError):
                seen.add(digest(sample.source))
    groups = {sample.group for sample in others} - {None}
    return sum(mark in seen or sample.group in groups for sample, mark in zip(chosen, digests, strict=True))


def _size(sample: Sample) -> int | None:
    if not isinstance(sample.source, str):
        return sample.source.nbytes
    try:
        return os.stat(sample.source).st_size  # noqa: PTH116 (a Path costs more than the call)
    except (OSError, ValueError):
        return None
