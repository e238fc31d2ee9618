"""The figures that need a positive class: who is found, who is missed, and what an answer is worth."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...arrays import Floats, Indices, Mask
from ...stats.intervals import Estimate, share, share_among
from ...stats.predictive import predictive_value
from ...stats.roc import roc
from ..graded import Graded
from ..results import Figures, OperatingPoint
from .positive import Positive

_TARGETS = (0.99, 0.95, 0.9, 0.8)
_ROUNDING = 1e-9


def sick_and_flagged(graded: Graded, positive: Positive) -> tuple[Mask, Mask]:
    """Which images are of a positive class, and which the model gave one."""
    return np.isin(graded.labels, positive.classes), np.isin(graded.said, positive.classes)


def positive_scores(graded: Graded, positive: Positive) -> Floats:
    return np.asarray(graded.probabilities[:, list(positive.classes)].sum(axis=1))


def with_screening(figures: Figures, graded: Graded, positive: Positive, prevalence: float | None) -> Figures:
    """Without a `prevalence`, predictive values are those of these images."""
    sick, flagged = sick_and_flagged(graded, positive)
    patients = graded.patients
    cleared = sick & ~flagged & graded.ok
    well_rate = None if prevalence is None else 1 - prevalence
    return replace(
        figures,
        positive=positive.name,
        sensitivity=share_among(flagged, sick, patients),
        specificity=share_among(~flagged, ~sick, patients),
        positive_images=int(sick.sum()),
        positive_patients=len(np.unique(patients[sick])),
        cleared=int(cleared.sum()),
        cleared_patients=len(np.unique(patients[cleared])),
        cleared_rate=share_among(cleared, sick, patients),
        prevalence=float(sick.mean()) if prevalence is None else prevalence,
        ppv=_predictive(flagged, sick, patients, prevalence),
        npv=_predictive(~flagged, ~sick, patients, well_rate),
        ok_ppv=_predictive(flagged & graded.ok, sick, patients, prevalence),
        ok_npv=_predictive(~flagged & graded.ok, ~sick, patients, well_rate),
        operating_points=tuple(
            _operating_points(positive_scores(graded, positive), sick, patients, prevalence)
        ),
    )


def _predictive(said: Mask, true: Mask, patients: Indices, rate: float | None) -> Estimate | None:
    """How often what is `said` is `true`, where `rate` of all images are."""
    if rate is None:
        return share_among(true, said, patients)
    rightly = share_among(said, true, patients)
    wrongly = share_among(said, ~true, patients)
    return predictive_value(rightly, wrongly, rate) if rightly and wrongly else None


def _operating_points(
    scores: Floats, sick: Mask, patients: Indices, prevalence: float | None
) -> Iterator[OperatingPoint]:
    """For each target, the threshold that reaches it and gives up the least of the other rate."""
    if sick.all() or not sick.any():
        return
    false_rates, true_rates, thresholds = roc(scores, sick)
    chosen = {}
    for target in _TARGETS:
        fewest_alarms = false_rates[true_rates >= target - _ROUNDING].min()
        chosen[f"sensitivity {target:.0%}"] = thresholds[false_rates == fewest_alarms].min()
    for target in reversed(_TARGETS):
        most_found = true_rates[1 - false_rates >= target - _ROUNDING].max()
        if most_found > 0:
            chosen[f"specificity {target:.0%}"] = thresholds[true_rates == most_found].max()
    well_rate = None if prevalence is None else 1 - prevalence
    for name, threshold in chosen.items():
        flagged = scores >= threshold
        yield OperatingPoint(
            target=name,
            threshold=float(threshold),
            sensitivity=share(flagged[sick], patients[sick]),
            specificity=share(~flagged[~sick], patients[~sick]),
            ppv=_predictive(flagged, sick, patients, prevalence),
            npv=_predictive(~flagged, ~sick, patients, well_rate),
        )
