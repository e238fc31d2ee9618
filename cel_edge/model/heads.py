"""A head: one question that a model answers, with its classes and its calibration.

A model of one label has a single head. A model of findings has a two-class head for each finding.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import structs

from ..errors import SettingError
from .cascade import Cascade
from .manifest import FINDING_CLASSES, MAX_INTENDED_USE, FindingSection, Manifest, Promise
from .stack import Stack

OK_ACCURACY = 0.95  # the share of `ok` results that is promised to be right, unless another is asked for


@dataclass(frozen=True)
class Head:
    name: str | None  # the finding's
    classes: tuple[str, ...]
    columns: slice  # of a member's logits
    cascade: Cascade
    uncertain_below: float = 0.0  # a margin
    promise: Promise | None = None
    promised_from: float = 0.0  # the margin from which the promise covers an early exit

    def with_alpha(self, alpha: float | None) -> "Head":
        """For a user's own α. The promise was fitted on the model's exits, and covers no further ones."""
        own = math.inf if self.cascade.alpha is None else self.cascade.alpha
        return replace(self.with_cascade(alpha=alpha), promised_from=own if self.promise else 0.0)

    def with_cascade(self, **changes: object) -> "Head":
        return replace(self, cascade=replace(self.cascade, **changes))  # type: ignore[arg-type]


def check_ok_accuracy(rate: float) -> None:
    if not 0.5 < rate < 1:
        raise SettingError(f"`ok_accuracy=` must lie between 0.5 and 1, not {rate}")


def check_intended_use(text: str | None) -> None:
    if text is not None and not (text.strip() and len(text) <= MAX_INTENDED_USE and text.isprintable()):
        raise SettingError(
            f"`intended_use=` must be one line of text, of at most {MAX_INTENDED_USE:,} characters"
        )


def has_sensitivity(manifest: Manifest) -> bool:
    """Whether it was tuned to one. Nothing else gives an offset to a model that makes no promise."""
    return bool(manifest.targets) or (manifest.promise is None and any(manifest.offset))


def unproven(
    classes: int, why: Literal["untuned", "chance", "evidence"] = "untuned", rate: float = OK_ACCURACY
) -> Promise:
    """The promise of a head with this many classes that says `ok` to nothing."""
    return Promise(rate=rate, ok_from=(None,) * classes, withheld=why)


def blank_findings(count: int, members: int) -> tuple[FindingSection, ...]:
    """`Manifest.findings` for a model that is not calibrated yet."""
    classes = len(FINDING_CLASSES)
    blank = FindingSection(temperatures=(1.0,) * members, offset=(0.0,) * classes, promise=unproven(classes))
    return (blank,) * count


def read_heads(manifest: Manifest, stack: Stack | None) -> tuple[Head, ...]:
    weights = tuple(member.weight for member in manifest.members)
    if manifest.findings is None:
        temperatures = tuple(member.temperature for member in manifest.members)
        cascade = Cascade(
            weights, temperatures, manifest.offset, manifest.alpha, stack, manifest.member_offsets
        )
        columns = slice(0, len(manifest.classes))
        return (Head(None, manifest.classes, columns, cascade, manifest.uncertain_below, manifest.promise),)
    heads = []
    width = len(FINDING_CLASSES)
    for index, (name, own) in enumerate(zip(manifest.classes, manifest.findings, strict=True)):
        cascade = Cascade(weights, own.temperatures, own.offset, manifest.alpha, None, own.member_offsets)
        columns = slice(index * width, (index + 1) * width)
        heads.append(Head(name, FINDING_CLASSES, columns, cascade, manifest.uncertain_below, own.promise))
    return tuple(heads)


def write_heads(manifest: Manifest, heads: Sequence[Head]) -> Manifest:
    """The reverse of `read_heads`, but for the stack. The first head gives what all of them share."""
    first = heads[0]
    members = [
        structs.replace(member, weight=weight)
        for member, weight in zip(manifest.members, first.cascade.weights, strict=True)
    ]
    manifest = structs.replace(
        manifest, members=tuple(members), alpha=first.cascade.alpha, uncertain_below=first.uncertain_below
    )
    if manifest.findings is not None:
        findings = [
            FindingSection(
                temperatures=head.cascade.temperatures,
                offset=head.cascade.offset,
                member_offsets=head.cascade.member_offsets,
                promise=head.promise,
            )
            for head in heads
        ]
        return structs.replace(manifest, findings=tuple(findings))
    members = [
        structs.replace(member, temperature=temperature)
        for member, temperature in zip(members, first.cascade.temperatures, strict=True)
    ]
    return structs.replace(
        manifest,
        members=tuple(members),
        offset=first.cascade.offset,
        member_offsets=first.cascade.member_offsets,
        promise=first.promise,
    )
