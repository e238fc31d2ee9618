"""Findings: labels of which an image can have several, or none."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..arrays import Indices
from ..errors import DataError
from ..model.manifest import ABSENT, PRESENT
from ..progress import Progress
from ..text import listed
from .classes import class_indices, folded
from .samples import Sample

UNKNOWN = -1
NO_FINDING = "No Finding"

_NONE = re.compile(r"no ?(findings?|abnormalit(y|ies)|disease|pathology)|none|normal|healthy|negative")


def finding_key(name: str) -> str:
    """Publishers write one finding as `Pleural_Thickening` and as `pleural thickening`."""
    return folded(re.sub(r"[_-]", " ", name))


def means_none(name: str) -> bool:
    """Whether a label or a heading says that there is no finding, and so is not a finding itself."""
    return _NONE.fullmatch(finding_key(name)) is not None


def parts_of(name: str) -> list[str]:
    """The keys of the names that this one may be a list of. None if it has no mark between words."""
    parts = re.split(r"[,;+/&]| and ", name)
    return [finding_key(part) for part in parts] if len(parts) > 1 and all(parts) else []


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
    # An imported network may have an output such as `No Finding`, which is present where nothing else is.
    nones = [position for position, name in enumerate(classes) if means_none(name)]
    for row, sample in enumerate(samples):
        if sample.findings is None and means_none(sample.label):
            answers[row] = ABSENT
            answers[row, nones] = PRESENT
            continue
        # A class folder says that its own finding is present, and nothing about the others.
        stated = {sample.label: True} if sample.findings is None else sample.findings
        for name, present in stated.items():
            if name in heads and present is not None:
                answers[row, heads[name]] = PRESENT if present else ABSENT
        if nones and any(stated.values()):
            answers[row, nones] = ABSENT
        elif nones and set(stated.values()) == {False}:
            answers[row, nones] = PRESENT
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
    extra = [name for name in names if name not in heads]
    # Left unused, such a name would make a finding count as absent in the very rows that name it.
    if lists := [f"'{name}'" for name in extra if _hides_a_part(samples, name, heads)]:
        raise DataError(
            f"{listed(lists)} may name several findings, or one that the model does not have; "
            "put | between findings, or rename it"
        )
    if extra:
        progress.note(f"Not used, because the model has no such finding: {listed(extra, 20)}")
    if missing := [name for name, is_known in zip(classes, known, strict=True) if not is_known]:
        progress.note(f"The set does not say whether these findings are present: {listed(missing, 20)}")


def _hides_a_part(samples: Sequence[Sample], name: str, used: Iterable[str]) -> bool:
    """Whether an image that has `name` is said to lack one of the `used` findings that `name` lists."""
    parts = [other for other in used if finding_key(other) in parts_of(name)]
    stated = (sample.findings for sample in samples if sample.findings and sample.findings.get(name))
    return any(findings.get(part) is False for findings in stated for part in parts)


def _heads(names: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """The position in `classes` of each name that is there."""
    exact = {name: position for position, name in enumerate(classes)}
    loose = {finding_key(name): position for position, name in enumerate(classes)}
    positions = {name: exact.get(name, loose.get(finding_key(name))) for name in names}
    return {name: position for name, position in positions.items() if position is not None}
