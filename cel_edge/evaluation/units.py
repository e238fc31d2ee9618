"""The things that get an answer each: images, or with `per` whole exams."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from ..arrays import Indices
from ..datasets import Sample
from ..errors import DataError
from ..images import study_of
from ..inference.exam import Per
from ..model.manifest import PRESENT
from .columns import MIXED
from .selection import Selection


@dataclass(frozen=True, eq=False)
class Units:
    per: Per | None
    samples: list[list[Sample]]  # each unit's images
    firsts: Indices  # the place of each unit's first image in the pool
    targets: Indices  # units × heads, with −1 for unknown
    patients: Indices

    @property
    def names(self) -> list[str]:
        """A study goes by its first file, so that no output holds its UID."""
        firsts = [samples[0] for samples in self.samples]
        if self.per == "folder":
            return [str(PurePosixPath(sample.name).parent) for sample in firsts]
        return [sample.name for sample in firsts]

    @property
    def frames(self) -> list[int | None]:
        return [samples[0].frame for samples in self.samples]

    def only(self, chosen: Indices, targets: Indices) -> "Units":
        """The `chosen` units, with the `targets` that another model has for them."""
        samples = [self.samples[at] for at in chosen]
        return Units(self.per, samples, self.firsts[chosen], targets, self.patients[chosen])

    def cells(self, column: str) -> list[str]:
        values = ({sample.columns.get(column, "") for sample in samples} for samples in self.samples)
        return [cells.pop() if len(cells) == 1 else MIXED for cells in values]


def make_units(selection: Selection, targets: Indices, per: Per | None, findings: bool) -> Units:
    """`targets` are those of the selection's images."""
    samples = selection.samples
    members: dict[int, list[int]] = {}
    for at, exam in enumerate(selection.pool.exams[selection.rows].tolist()):
        members.setdefault(exam, []).append(at)
    places = list(members.values())
    if per is not None:
        targets = np.stack(
            [_truth([samples[at] for at in own], targets[own], per, findings) for own in places]
        )
    firsts = selection.rows[[own[0] for own in places]]
    exams = [[samples[at] for at in own] for own in places]
    if per in ("folder", "study") and selection.unreadable:
        _add_unreadable(exams, [sample for sample, _ in selection.unreadable], per)
    return Units(
        per=per,
        samples=exams,
        firsts=firsts,
        targets=targets,
        patients=np.unique(selection.pool.found.patients[firsts], return_inverse=True)[1],
    )


def _add_unreadable(exams: list[list[Sample]], unreadable: Sequence[Sample], per: Per) -> None:
    """Each makes its exam an error, as it does in `predict`."""

    def exam_of(sample: Sample) -> str | None:
        if per == "folder":
            return str(PurePosixPath(sample.name).parent)
        return study_of(sample.source) if isinstance(sample.source, str) else None

    by_key = {exam_of(samples[0]): samples for samples in exams}
    for sample in unreadable:
        if (key := exam_of(sample)) is not None and key in by_key:
            by_key[key].append(sample)


def _truth(samples: Sequence[Sample], targets: Indices, per: Per, findings: bool) -> Indices:
    """An exam has a finding if any of its images has, and lacks it only if all are known to."""
    if findings:
        return np.where((targets == PRESENT).any(axis=0), PRESENT, targets.min(axis=0))
    if (differing := np.flatnonzero(targets[:, 0] != targets[0, 0])).size:
        raise DataError(
            f"{samples[0].name} and {samples[differing[0]].name} are of one {per} but have different "
            "labels, so that exam has no true label; mend the labels, or choose another `per=`"
        )
    return np.asarray(targets[0])
