"""Findings: labels of which an image can have several, or none."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays import Indices
from ..errors import DataError
from ..progress import Progress
from ..text import listed
from .classes import class_indices, folded
from .samples import Sample

UNKNOWN, ABSENT, PRESENT = -1, 0, 1
NO_FINDING = "No Finding"

_NONE = re.compile(r"no ?(findings?|abnormalit(y|ies)|disease|pathology)|none|normal|healthy|negative")


def finding_key(name: str) -> str:
    """Publishers write one finding as `Pleural_Thickening` and as `pleural thickening`."""
    return folded(re.sub(r"[_-]", " ", name))


def means_none(name: str) -> bool:
    """Whether a label or a heading says that there is no finding, and so is not a finding itself."""
    return _NONE.fullmatch(finding_key(name)) is not None


def spell_findings(findings: Mapping[str, bool | None]) -> str:
    """One spelling for an image's findings, such as `Effusion|Mass|Nodule?`, where `?` marks the unknown."""
    parts = []
    for name in sorted(findings):
        if findings[name] is None:
            parts.append(f"{name}?")
        elif findings[name]:
            parts.append(name)
    return "|".join(parts) or NO_FINDING


def finding_names(samples: Sequence[Sample]) -> list[str]:
    """The findings that any of the samples speaks of, sorted."""
    names: set[str] = set()
    for sample in samples:
        if sample.findings is not None:
            names.update(sample.findings)
        elif not means_none(sample.label):
            names.add(sample.label)
    return sorted(names)


def targets(samples: Sequence[Sample], classes: Sequence[str], findings: bool) -> Indices:
    """The right answers, images × heads, with −1 where one is unknown.

    A model of classes has one head, whose answer is a position in `classes`. A model of findings has a head
    for each name in `classes`, whose answer is 0 for absent and 1 for present.
    """
    if not findings:
        return class_indices(samples, classes)[:, None]
    heads = _heads(finding_names(samples), classes)
    answers = np.full((len(samples), len(classes)), UNKNOWN, np.intp)
    for row, sample in enumerate(samples):
        if sample.findings is None and means_none(sample.label):
            answers[row] = ABSENT
            continue
        # A class folder says that its own finding is present, and nothing about the others.
        stated = {sample.label: True} if sample.findings is None else sample.findings
        for name, present in stated.items():
            if name in heads and present is not None:
                answers[row, heads[name]] = PRESENT if present else ABSENT
    return answers


def check_findings(samples: Sequence[Sample], classes: Sequence[str], progress: Progress) -> None:
    """Say which findings only the set or only the model has. Raises `DataError` if they share none."""
    names = finding_names(samples)
    heads = _heads(names, classes)
    known = (targets(samples, classes, findings=True) != UNKNOWN).any(axis=0)
    if names and not heads:
        raise DataError(
            f"the set has none of the model's findings, which are {listed(classes, 50)}; "
            f"it has {listed(names, 10)}. Rename them as the model does"
        )
    if not known.any():
        raise DataError(
            f"the set says of no image whether it has {listed(classes, 50)}; a blank or -1 means unknown"
        )
    if extra := [name for name in names if name not in heads]:
        progress.note(f"Not used, because the model has no such finding: {listed(extra, 20)}")
    if missing := [name for name, is_known in zip(classes, known, strict=True) if not is_known]:
        progress.note(f"The set does not say whether these findings are present: {listed(missing, 20)}")


def _heads(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """The position in `classes` of each name that is there."""
    exact = {name: position for position, name in enumerate(classes)}
    loose = {finding_key(name): position for position, name in enumerate(classes)}
    positions = {name: exact.get(name, loose.get(finding_key(name))) for name in names}
    return {name: position for name, position in positions.items() if position is not None}
