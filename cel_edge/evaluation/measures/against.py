"""Compare a new model with an old one on the same images, and say whether the new one is no worse."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Mask
from ...stats.differences import Change, area_change, paired_change
from ...stats.sign_test import SIGNIFICANT, compare
from ...text import listed
from ..graded import Graded
from ..results import Against, Changed, Difference, Outcome
from ..rival import Rival
from ..units import Units
from .figures import Question, mean_area
from .screening import sick_and_flagged

TOLERANCE = 0.05

FIGURE_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ok_accuracy": "accuracy when ok",
    "right_ok_rate": "right ok results",
    "wrong_ok_rate": "wrong ok results",
}


def compare_models(
    graded: Graded, rival: Rival, question: Question, units: Units, tolerance: float, *, same: bool
) -> Against:
    """`graded` is the new model's answers, and `same` says that the two are one model."""
    new = graded.where(rival.entries)
    old = rival.graded
    differences = tuple(_differences(old, new, question, tolerance))
    if same:
        differences = tuple(_unchanged(difference) for difference in differences)
    worse_classes = tuple(_worse_classes(old, new, question))
    outcome = _overall(differences, worse_classes)
    paired = compare(old.right, new.right, new.patients)
    images = len(np.unique(new.rows))
    return Against(
        model=rival.hash,
        images=images,
        left_out=len(np.unique(graded.rows)) - images,
        tolerance=tolerance,
        differences=differences,
        worse_classes=worse_classes,
        mended=paired.mended,
        made=paired.made,
        p_value=paired.p_value,
        outcome=outcome,
        no_worse=outcome in ("better", "no worse"),
        verdict=_verdict(outcome, differences, worse_classes, tolerance),
        changed=tuple(_changed(rival, new, question, units)),
    )


def _differences(old: Graded, new: Graded, question: Question, tolerance: float) -> Iterator[Difference]:
    def change(before: Mask, after: Mask, among: Mask) -> Change:
        return paired_change(before[among], after[among], strata[among], new.patients[among])

    strata = new.strata
    everything = np.ones(len(strata), bool)
    if question.positive:
        sick, new_flagged = sick_and_flagged(new, question.positive)
        _, old_flagged = sick_and_flagged(old, question.positive)
        for figure, among in (("sensitivity", sick), ("specificity", ~sick)):
            if among.any():
                right = (old_flagged[among] == sick[among], new_flagged[among] == sick[among])
                found = paired_change(*right, np.zeros(among.sum(), np.intp), new.patients[among])
                yield _difference(figure, found, _outcome(found.low, found.high, tolerance))
    found = change(old.right, new.right, everything)
    yield _difference("balanced_accuracy", found, _outcome(found.low, found.high, tolerance))
    found = change(old.ok & old.right, new.ok & new.right, everything)
    yield _difference("right_ok_rate", found, _outcome(found.low, found.high, tolerance))
    found = change(old.ok & ~old.right, new.ok & ~new.right, everything)
    yield _difference("wrong_ok_rate", found, _outcome(-found.high, -found.low, tolerance))  # less is better
    yield _difference(
        "accuracy", paired_change(old.right, new.right, np.zeros_like(strata), new.patients), None
    )
    old_area = mean_area(old)
    new_area = mean_area(new)
    if old_area and new_area:
        yield _difference("auc", area_change(old_area, new_area), None)


def _difference(figure: str, change: Change, outcome: Outcome | None) -> Difference:
    return Difference(
        figure=figure,
        old=change.before,
        new=change.after,
        change=change.after - change.before,
        change_interval=(change.low, change.high),
        outcome=outcome,
    )


def _unchanged(difference: Difference) -> Difference:
    """A model is no worse than itself, however few the images."""
    return replace(difference, change_interval=(0.0, 0.0), outcome="no worse" if difference.outcome else None)


def _outcome(least_gain: float, most_gain: float, tolerance: float) -> Outcome:
    if most_gain < 0:
        return "worse"
    if least_gain > 0:
        return "better"
    return "no worse" if least_gain >= -tolerance else "undecided"


def _worse_classes(old: Graded, new: Graded, question: Question) -> Iterator[str]:
    """A mean can hide the loss of one class, so each has a sign test, with Bonferroni's correction."""
    strata = new.strata
    present = np.unique(strata).tolist()
    old_right = old.right
    new_right = new.right
    for stratum in present:
        own = strata == stratum
        paired = compare(old_right[own], new_right[own], new.patients[own])
        if not paired.better and paired.p_value * len(present) < SIGNIFICANT:
            head, label = divmod(stratum, len(question.classes))
            finding = question.finding(head)
            yield question.classes[label] if finding is None else f"{finding} {question.classes[label]}"


def _overall(differences: Sequence[Difference], worse_classes: Sequence[str]) -> Outcome:
    outcomes = {difference.outcome for difference in differences}
    if "worse" in outcomes or worse_classes:
        return "worse"
    if "undecided" in outcomes:
        return "undecided"
    return "better" if "better" in outcomes else "no worse"


def _verdict(
    outcome: Outcome, differences: Sequence[Difference], worse_classes: Sequence[str], tolerance: float
) -> str:
    def figures(wanted: Outcome) -> str:
        names = [FIGURE_NAMES[each.figure] for each in differences if each.outcome == wanted]
        return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)

    points = f"{100 * tolerance:g} points"
    if outcome == "worse":
        sentences = ["The new model is worse."]
        if figures("worse"):
            sentences.append(f"It clearly loses in {figures('worse')}.")
        if worse_classes:
            sentences.append(f"It is clearly right less often for {listed(worse_classes, 10)}.")
    elif outcome == "undecided":
        sentences = [
            "These images cannot show that the new model is no worse: "
            f"they leave room for a loss of over {points} in {figures('undecided')}."
        ]
    else:
        sentences = [f"The new model is no worse: these images rule out a loss of over {points}."]
    if figures("better"):
        sentences.append(f"It is clearly better in {figures('better')}.")
    return " ".join(sentences)


def _changed(rival: Rival, new: Graded, question: Question, units: Units) -> Iterator[Changed]:
    names = units.names
    frames = units.frames
    old = rival.graded
    old_statuses = old.statuses
    new_statuses = new.statuses
    differing = np.flatnonzero((old.said != new.said) | (old_statuses != new_statuses))
    # The gravest first: errors that are ok, then other errors, then the rest.
    gravity = np.where(new.right, 2, np.where(new.ok, 0, 1))
    for at in differing[np.argsort(gravity[differing], kind="stable")]:
        yield Changed(
            path=names[new.rows[at]],
            frame=frames[new.rows[at]],
            finding=question.finding(new.heads[at]),
            true_label=question.classes[new.labels[at]],
            old_label=rival.classes[old.said[at]],
            old_status=str(old_statuses[at]),
            new_label=question.classes[new.said[at]],
            new_status=str(new_statuses[at]),
        )
