"""Fit temperatures, weights and the uncertain threshold on held-out images, with classes weighted equally."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats, Indices, Logits
from ..model.cascade import Cascade, exact_alpha, margin, softmax
from ..model.stack import Stack
from ..stats.balance import balanced_accuracy, class_weights

# Within this range an early exit is exact, and the complements can still overturn a close call.
PRIMARY_WEIGHTS = (0.55, 0.6, 0.65, 0.7, 0.75, 0.8)
CERTAIN_ACCURACY = 0.99
MOST_UNCERTAIN = 0.15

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


def fit_cascade(
    logits: Logits, labels: Indices, weights: Sequence[float] | None = None, patients: Indices | None = None
) -> Cascade:
    """Temperatures, and weights unless they are given. `logits` is members × images × classes."""
    primary, *others = (fit_temperature(member, labels) for member in logits)
    complements = len(others)
    if weights is not None or not complements:
        choices = [weights or (1.0,)]
    else:
        choices = [(first, *[(1 - first) / complements] * complements) for first in PRIMARY_WEIGHTS]
    cascades = [
        replace(uncalibrated(choice, logits.shape[2]), temperatures=(primary, *(factor * t for t in others)))
        for choice, factor in itertools.product(choices, _SHARPENING)
    ]
    answers = [cascade.replay(logits).probabilities for cascade in cascades]
    return cascades[clearly_best(answers, labels, np.arange(len(labels)) if patients is None else patients)]


def clearly_best(answers: Sequence[Floats], labels: Indices, patients: Indices) -> int:
    """Which probabilities to choose: the first, unless others have a lower loss by two standard errors.

    On a few hundred images, the lowest of many losses is mostly luck.
    """
    groups = np.unique(patients, return_inverse=True)[1]
    losses = np.stack([np.bincount(groups, _losses(probabilities, labels)) for probabilities in answers])
    gains, count = losses[0] - losses, losses.shape[1]
    # The second term is for a set without errors, on which boldness gains a little and never loses.
    doubt = 2 * gains.std(axis=1) * np.sqrt(count) + gains.any(axis=1) / count
    return int((gains.sum(axis=1) - doubt).argmax())


def fit_average(logits: Logits, labels: Indices, weights: Sequence[float]) -> Cascade:
    """For independent members, of which none leads: each gets its own temperature, and the weights stay."""
    temperatures = tuple(fit_temperature(member, labels) for member in logits)
    return replace(uncalibrated(weights, logits.shape[2]), temperatures=temperatures, alpha=None)


def refit(cascade: Cascade, independent: bool, logits: Logits, labels: Indices, patients: Indices) -> Cascade:
    """A cascade of the same kind for other images, with no offset. A stack only gets a new temperature."""
    if cascade.stack:
        temperature = fit_temperature(cascade.stack.logits(cascade.without_offset(logits)), labels)
        return replace(
            cascade, offset=(0.0,) * logits.shape[2], stack=Stack(cascade.stack.layer / temperature)
        )
    if independent:
        return fit_average(logits, labels, cascade.weights)
    return fit_cascade(logits, labels, patients=patients)


def fit_uncertain(probabilities: Floats, labels: Indices) -> float:
    """The margin below which results go to a person: as few as make the rest 99% right, and 15% at most."""
    margins = margin(probabilities)
    order = np.argsort(margins, kind="stable")
    margins, weights = margins[order], class_weights(labels)[order]
    right = weights * (probabilities.argmax(axis=1) == labels)[order]
    accuracy_from = np.cumsum(right[::-1])[::-1] / np.cumsum(weights[::-1])[::-1]
    most = int(MOST_UNCERTAIN * len(labels))
    enough = np.flatnonzero(accuracy_from[: most + 1] >= CERTAIN_ACCURACY)
    referred = enough[0] if len(enough) else most
    # Halfway even when none is referred: a call far closer than any seen here is not known to be right.
    return float(((margins[referred - 1] if referred else 0) + margins[referred]) / 2)


def describe_referral(probabilities: Floats, labels: Indices, uncertain_below: float) -> str:
    """How many are uncertain, and whether that makes the rest as right as it is meant to."""
    kept = margin(probabilities) >= uncertain_below
    accuracy = balanced_accuracy(probabilities[kept], labels[kept])
    words = f"Uncertain: {1 - kept.mean():.1%}, and the rest are {accuracy:.1%} right"
    if accuracy >= CERTAIN_ACCURACY - 0.005:
        return f"{words}."
    return f"{words}: short of {CERTAIN_ACCURACY:.0%}, so expect errors among `ok` results."
