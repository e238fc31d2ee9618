"""From graded answers to figures. The whole set, a subgroup and a finding all go through `measure`."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Mask
from ...stats.intervals import balanced_share_among, share, share_among
from ...stats.metrics import balanced_accuracy, calibration_error
from ...stats.roc import Area, class_areas, mean_over_classes, mean_over_heads
from ..graded import Graded
from ..results import ClassFigures, Figures, FindingFigures, Matrix
from .positive import Positive
from .screening import with_screening


@dataclass(frozen=True, kw_only=True)
class Question:
    """What the answers are about, and what the user wants to know of them."""

    classes: tuple[str, ...]  # for findings, absent and present
    findings: tuple[str, ...] | None
    lead_finding: str | None
    positive: Positive | None
    prevalence: float | None
    checks_familiarity: bool

    def finding(self, head: int) -> str | None:
        return self.findings[head] if self.findings else None


def measure(graded: Graded, question: Question) -> Figures:
    figures = _measure(graded, question)
    if question.findings is None:
        return figures
    findings = tuple(
        FindingFigures(name=question.findings[head], **vars(_measure(answers, question)))
        for head, answers in graded.by_head().items()
    )
    # One threshold for all findings would mean nothing.
    return replace(figures, findings=findings, operating_points=())


def mean_area(graded: Graded) -> Area | None:
    """The mean AUC over classes, and then over findings."""
    heads = graded.by_head().values()
    by_class = [class_areas(head.probabilities, head.labels, head.patients) for head in heads]
    means = [mean_over_classes(list(areas.values())) for areas in by_class if areas]
    return mean_over_heads(means) if means else None


def _measure(graded: Graded, question: Question) -> Figures:
    right = graded.right
    patients = graded.patients
    if graded.heads.min() == graded.heads.max():
        areas = class_areas(graded.probabilities, graded.labels, patients)
        auc = mean_over_classes(list(areas.values())) if areas else None
    else:
        # Pooled, an AUC would gain from the mere fact that some findings are commoner than others.
        auc = mean_area(graded)
        areas = dict.fromkeys(range(len(question.classes)), auc) if auc else {}
    statuses = {"ok": graded.ok, "uncertain": graded.uncertain, "unfamiliar": graded.unfamiliar}
    figures = Figures(
        images=len(np.unique(graded.rows)),
        patients=len(np.unique(patients)),
        accuracy=share(right, patients),
        balanced_accuracy=balanced_accuracy(right, graded.strata, patients),
        auc=auc.estimate if auc else None,
        calibration_error=calibration_error(graded.confidence, right, patients),
        classes=tuple(_class(graded, at, name, areas.get(at)) for at, name in enumerate(question.classes)),
        confusion=_confusion(graded, np.ones(len(right), bool)),
        confusion_by_status={status: _confusion(graded, among) for status, among in statuses.items()},
        ok_rate=share(graded.ok, patients),
        uncertain_rate=share(graded.uncertain, patients),
        unfamiliar_rate=share(graded.unfamiliar, patients) if question.checks_familiarity else None,
        ok_accuracy=share_among(right, graded.ok, patients),
        ok_balanced_accuracy=balanced_share_among(right, graded.ok, graded.strata, patients),
        wrong_ok=int((graded.ok & ~right).sum()),
    )
    if question.positive is None:
        return figures
    return with_screening(figures, graded, question.positive, question.prevalence)


def _confusion(graded: Graded, among: Mask) -> Matrix:
    classes = graded.probabilities.shape[1]
    counts = np.zeros((classes, classes), int)
    np.add.at(counts, (graded.labels[among], graded.said[among]), 1)
    return tuple(map(tuple, counts.tolist()))


def _class(graded: Graded, label: int, name: str, auc: Area | None) -> ClassFigures:
    own = graded.labels == label
    said = graded.said == label
    ok = graded.ok
    patients = graded.patients
    return ClassFigures(
        name=name,
        images=int(own.sum()),
        sensitivity=share_among(said, own, patients),
        specificity=share_among(~said, ~own, patients),
        precision=share_among(own, said, patients),
        auc=auc.estimate if auc else None,
        ok_sensitivity=share_among(said & ok, own, patients),
        ok_rate=share_among(ok, own, patients),
        ok_accuracy=share_among(said, own & ok, patients),
        wrong_ok=int((own & ok & ~said).sum()),
    )
