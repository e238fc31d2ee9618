"""Calibrate one head again on a site's images, and move it to the targets that were asked for."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from ..arrays import Indices, Logits, Mask
from ..fitting.answers import Answers, replay_heads
from ..fitting.calibration import fit_offsets, with_chain
from ..model.heads import Head
from ..model.manifest import Manifest, Promise
from ..model.stack import Stack
from . import operating_point
from .operating_point import allowed_failures, answers, patients_needed, trials

_FOLDS = 5
_ENOUGH_PER_CLASS = 50
_MOST_CROSS_FITTED = 2000  # images


@dataclass(frozen=True, eq=False)
class Scored:
    """The images whose true class one head knows."""

    logits: Logits  # members × images × classes
    labels: Indices
    patients: Indices

    def of(self, rows: Mask) -> "Scored":
        return Scored(self.logits[:, rows], self.labels[rows], self.patients[rows])


def refit(manifest: Manifest, head: Head, scored: Scored) -> Head:
    """A head of the same kind, with temperatures and class offsets for these images, and no promise yet."""
    cascade = head.cascade
    logits = scored.logits
    blank = replace(head, promise=None, uncertain_below=0.0)
    if cascade.stack:
        layer = fit_offsets(cascade.stack.logits(cascade.stack_inputs(logits))[None], scored.labels)
        stack = Stack(cascade.stack.layer / layer.temperatures[0])
        return blank.with_cascade(stack=stack, offset=tuple(layer.offsets[0].tolist()))
    members = fit_offsets(logits, scored.labels)
    if manifest.training and manifest.training.method == "average":
        return replace(blank, cascade=replace(members.cascade(cascade.weights), alpha=None))
    experts = [member.is_expert for member in manifest.members]
    weights = cascade.weights if any(experts) or head.name is not None else None
    return with_chain(blank, members, experts, weights, logits, scored.labels, scored.patients)


def cross_fitted(manifest: Manifest, original: Head, fitted: Answers, scored: Scored) -> Answers:
    """The answers `fitted`, each from offsets that were fitted without its patient.

    With few images to a class, offsets flatter the very images that they were fitted on.
    """
    classes = len(original.classes)
    if len(scored.labels) > min(_ENOUGH_PER_CLASS * classes, _MOST_CROSS_FITTED):
        return fitted
    moved = np.subtract(fitted.head.cascade.offset, refit(manifest, original, scored).cascade.offset)
    _, first, patients = np.unique(scored.patients, return_index=True, return_inverse=True)
    folds = (np.argsort(np.argsort(scored.labels[first], kind="stable")) % _FOLDS)[patients]
    said = fitted.said.copy()
    certainty = fitted.certainty.copy()
    for held in (folds == fold for fold in np.unique(folds)):
        if len(np.unique(scored.labels[~held])) < classes:
            continue
        head = refit(manifest, original, scored.of(~held))
        offset = tuple((moved + head.cascade.offset).tolist())
        head = head.with_cascade(offset=offset, alpha=fitted.head.cascade.alpha)
        (part,) = replay_heads([head], scored.logits[:, held], scored.labels[held, None], patients[held])
        said[held] = part.said
        certainty[held] = part.certainty
    return replace(fitted, said=said, certainty=certainty)


def to_sensitivity(head: Head, scored: Scored, wanted: int, rate: float) -> tuple[Head, str | None]:
    """The head, and a sentence if the data is too little to promise the rate."""
    patients = scored.patients[scored.labels == wanted]
    misses = allowed_failures(patients, 1 - rate)
    moved = operating_point.with_sensitivity(head.cascade, scored.logits, scored.labels, wanted, misses or 0)
    if misses is not None:
        return replace(head, cascade=moved), None
    shortfall = (
        f"Too little data to promise a sensitivity of {rate:.1%}: that takes {patients_needed(1 - rate)} "
        f"patients with {head.name or head.classes[wanted]}, and these count as {trials(patients)}. "
        "The model is set to miss none of them."
    )
    if moved.offset[wanted] < head.cascade.offset[wanted]:
        return head, shortfall  # too little data is no ground for making a model less sensitive
    return replace(head, cascade=moved), shortfall


def lowest_alpha(
    head: Head, scored: Scored, may_differ: float, wanted: int | None
) -> tuple[float | None, str | None]:
    """An α that misses no more of class `wanted` than the full sum, and a sentence if it must stay exact."""
    differing = allowed_failures(scored.patients, may_differ)
    if differing is None:
        return head.cascade.alpha, (
            f"Too little data to promise that at most {may_differ:.2%} of labels differ: that takes "
            f"{patients_needed(may_differ)} patients, and these count as {trials(scored.patients)}. "
            "α stays exact."
        )
    positives = scored.labels == wanted
    found = np.count_nonzero(answers(head.cascade, scored.logits)[positives] == wanted)
    cascade = operating_point.with_lower_alpha(
        head.cascade,
        scored.logits,
        differing,
        lambda lower: bool(np.count_nonzero(answers(lower, scored.logits)[positives] == wanted) >= found),
    )
    return cascade.alpha, None


def no_looser(new: Head, old: Head) -> Head:
    """`new`, asking at least as much of every label as `old` did."""
    promise: Promise | None = new.promise
    assert promise
    if old.promise and old.promise.withheld == "untuned":
        return new
    before = old.promise.ok_from if old.promise else (0.0,) * len(old.classes)
    bars = tuple(
        None if a is None or b is None else max(a, b) for a, b in zip(promise.ok_from, before, strict=True)
    )
    withheld = promise.withheld or ("evidence" if all(bar is None for bar in bars) else None)
    if bars != promise.ok_from or old.uncertain_below > new.uncertain_below:
        promise = structs.replace(
            promise, ok_from=bars, withheld=withheld, classes=()
        )  # the counts are outdated
    return replace(new, promise=promise, uncertain_below=max(new.uncertain_below, old.uncertain_below))
