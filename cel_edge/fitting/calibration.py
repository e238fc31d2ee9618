"""Fit temperatures, offsets and weights on held-out images, with classes weighted equally."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ..arrays import Floats, Indices, Logits
from ..model.cascade import Cascade, exact_alpha, softmax
from ..model.heads import Head, unproven
from ..model.manifest import Jury
from ..stats.balance import class_weights

# Within this range an early exit is exact, and the complements can still overturn a close call.
PRIMARY_WEIGHTS = (0.55, 0.6, 0.65, 0.7, 0.75, 0.8)
# With experts the primary is the weakest member, so it gets little more than the half that keeps exits exact.
_PRIMARY_WEIGHT_WITH_EXPERTS = 0.52
_EXPERT_SHARE = 1.5  # times a complement's, which errs where its parent does
_SHARPENING_WITH_EXPERTS = 0.35
# Findings are ranked by their probability, which sharp members would spoil. The primary is softened instead.
_FINDINGS_FACTORS = (2.0, 0.6)

_LIKENESS = 0.7  # the correlation that is assumed between two members' logits
_NEWTON_STEPS = 60
_LARGEST_OFFSET = 100.0
_LOG_TEMPERATURES = (-2.0, 3.0)
# A complement never answers alone. One that is better than the primary, yet may not outweigh it, serves the
# sum best when it is more decided than its own calibration would make it.
_SHARPENING = (0.7, 1.0, 0.5, 0.35, 0.25)


def platt_targets(labels: Indices, classes: int) -> Floats:
    """Targets that grant that the next image may be an error.

    With plain labels, a small set without errors would drive every probability to 0 or 1.
    """
    doubt = 1 / (len(labels) + 2)
    return np.where(labels[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))


def balanced_loss(probabilities: Floats, labels: Indices) -> float:
    """Cross-entropy against Platt's targets."""
    return float(_losses(probabilities, labels).sum())


def _losses(probabilities: Floats, labels: Indices) -> Floats:
    logs = np.log(np.maximum(probabilities, 1e-300))
    losses: Floats = -class_weights(labels) * (platt_targets(labels, logs.shape[1]) * logs).sum(axis=1)
    return losses


def fit_temperature(logits: Logits, labels: Indices) -> float:
    """Ternary search, since the loss has one minimum."""
    low, high = _LOG_TEMPERATURES
    while high - low > 1e-3:
        thirds = low + (high - low) / 3, high - (high - low) / 3
        left, right = (balanced_loss(softmax(logits / np.exp(third)), labels) for third in thirds)
        low, high = (low, thirds[1]) if left <= right else (thirds[0], high)
    return float(np.exp((low + high) / 2))


def uncalibrated(weights: Sequence[float], classes: int) -> Cascade:
    """The exact cascade with these weights."""
    return Cascade(tuple(weights), (1.0,) * len(weights), (0.0,) * classes, exact_alpha(weights))


class Calibrated(NamedTuple):
    """What makes each member's probabilities true by themselves: logits / temperature + offset."""

    temperatures: tuple[float, ...]
    offsets: Floats  # members × classes

    def cascade(self, weights: Sequence[float], factors: tuple[float, float] = (1.0, 1.0)) -> Cascade:
        """An exact cascade. `factors` scale the primary's temperature and the others'; under 1 sharpens."""
        scales = np.array([factors[0]] + [factors[1]] * (len(weights) - 1))
        offsets = self.offsets / scales[:, None]
        own = offsets - offsets[0]
        return Cascade(
            weights=tuple(weights),
            temperatures=tuple((scales * self.temperatures).tolist()),
            offset=tuple(offsets[0].tolist()),
            alpha=exact_alpha(weights),
            member_offsets=tuple(map(tuple, own.tolist())) if own.any() else (),
        )

    def jury(self) -> Jury:
        """Members that agree are surer together than alone, but far less so than if they were independent."""
        share = 1 / (1 + _LIKENESS * (len(self.temperatures) - 1))
        return Jury(
            weights=tuple(share / temperature for temperature in self.temperatures),
            offset=tuple((share * self.offsets.sum(axis=0)).tolist()),
        )


def fit_temperatures(logits: Logits, labels: Indices) -> Calibrated:
    """For the model's own kind of image, on which training has already balanced the classes."""
    temperatures = tuple(fit_temperature(member, labels) for member in logits)
    return Calibrated(temperatures, np.zeros((len(logits), logits.shape[2])))


def fit_offsets(logits: Logits, labels: Indices) -> Calibrated:
    """For another site, whose images may all lean towards one class."""
    fits = [_temperature_and_offset(member, labels) for member in logits]
    return Calibrated(tuple(temperature for temperature, _ in fits), np.stack([offset for _, offset in fits]))


def _temperature_and_offset(logits: Logits, labels: Indices) -> tuple[float, Floats]:
    """Newton's steps on `balanced_loss`, for the slope and the offsets in turn."""
    weights = class_weights(labels)
    centre = weights @ logits
    centred = logits - centre  # so that a step of the slope hardly moves the best offsets
    targets = platt_targets(labels, logits.shape[1])
    least, most = np.exp(-np.array(_LOG_TEMPERATURES))[::-1]
    slope = float(np.clip(1 / max(centred.std(), 1e-9), least, most))
    offset = np.zeros(logits.shape[1])
    for _ in range(_NEWTON_STEPS):
        said = softmax(slope * centred + offset)
        mean = (said * centred).sum(axis=1)
        gradient = weights @ (mean - (targets * centred).sum(axis=1))
        curvature = weights @ ((said * centred**2).sum(axis=1) - mean**2)
        stepped = np.clip(slope - gradient / max(curvature, 1e-12), slope / 2, slope * 2)
        slope_step = float(np.clip(stepped, least, most)) - slope
        slope += slope_step

        said = softmax(slope * centred + offset)
        # Half steps, since all offsets move at once and each class's gain is another's loss.
        steps = (weights @ (targets - said)) / (2 * weights @ (said * (1 - said)) + 1e-12)
        offset += np.clip(steps, -1, 1)
        if max(abs(slope_step) / slope, np.abs(steps).max()) < 1e-3:
            break
    offset -= slope * centre
    return 1 / slope, np.clip(offset - offset.mean(), -_LARGEST_OFFSET, _LARGEST_OFFSET)


def default_weights(experts: Sequence[bool]) -> tuple[float, ...]:
    """β where it is not chosen on data. `experts` says of each member whether it is one."""
    if len(experts) == 1:
        return (1.0,)
    first = _PRIMARY_WEIGHT_WITH_EXPERTS if any(experts) else PRIMARY_WEIGHTS[0]
    shares = [_EXPERT_SHARE if expert else 1.0 for expert in experts[1:]]
    return (first, *((1 - first) * share / sum(shares) for share in shares))


def with_chain(
    head: Head,
    members: Calibrated,
    experts: Sequence[bool],
    weights: Sequence[float] | None,
    logits: Logits,
    labels: Indices,
    patients: Indices,
) -> Head:
    """`head`, as the cascade of a primary and its complements. Without `weights` they are chosen here."""
    if len(experts) == 1:
        cascade = members.cascade((1.0,))
    elif head.name is not None:
        cascade = members.cascade(weights or default_weights(experts), _FINDINGS_FACTORS)
    elif any(experts):
        cascade = members.cascade(weights or default_weights(experts), (1.0, _SHARPENING_WITH_EXPERTS))
    else:
        return replace(head, cascade=fit_cascade(members, logits, labels, weights, patients), promise=None)
    jury = members.jury() if len(experts) > 1 else None
    return replace(head, cascade=cascade, promise=structs.replace(unproven(len(head.classes)), jury=jury))


def fit_cascade(
    members: Calibrated, logits: Logits, labels: Indices, weights: Sequence[float] | None, patients: Indices
) -> Cascade:
    """How much to sharpen the complements, and the weights unless they are given."""
    complements = len(logits) - 1
    choices = [(first, *[(1 - first) / complements] * complements) for first in PRIMARY_WEIGHTS]
    cascades = [
        members.cascade(choice, (1.0, factor))
        for choice, factor in itertools.product([tuple(weights)] if weights else choices, _SHARPENING)
    ]
    answers = (cascade.replay(logits).probabilities for cascade in cascades)  # one at a time in memory
    return cascades[clearly_best(answers, labels, patients)]


def clearly_best(answers: Iterable[Floats], labels: Indices, patients: Indices) -> int:
    """Which probabilities to choose: the first, unless others have a lower loss by two standard errors.

    On a few hundred images, the lowest of many losses is mostly luck.
    """
    groups = np.unique(patients, return_inverse=True)[1]
    losses = np.stack([np.bincount(groups, _losses(probabilities, labels)) for probabilities in answers])
    gains, count = losses[0] - losses, losses.shape[1]
    # The second term is for a set without errors, on which boldness gains a little and never loses.
    doubt = 2 * gains.std(axis=1) * np.sqrt(count) + gains.any(axis=1) / count
    return int((gains.sum(axis=1) - doubt).argmax())
