"""What tuning changed, in words."""

from collections.abc import Sequence

import numpy as np

from ..fitting.answers import Answers
from ..model.manifest import Target
from ..stats.balance import balanced_accuracy

_MOST_CLASSES = 50  # that get a line each


def describe_changes(before: Sequence[Answers], after: Sequence[Answers]) -> list[str]:
    """Both are for the same images, by head."""
    lines = []
    for old, new in zip(before, after, strict=True):
        if len(new.labels):
            lines += _head_lines(old, new)
    now, then = (np.concatenate([each.early_exit for each in heads]).mean() for heads in (after, before))
    exits = f"Early exits: {now:.1%}, from {then:.1%}."
    if after[0].head.cascade.exact:
        return [*lines, f"{exits} The cascade is exact."]
    differing = sum(int(np.count_nonzero(each.said != each.full_sum_said)) for each in after)
    return [*lines, f"{exits} Not exact: {differing} labels differ from the full sum's."]


def _head_lines(old: Answers, new: Answers) -> list[str]:
    prefix = "" if new.head.name is None else f"{new.head.name}, "
    now, then = (balanced_accuracy(each.probabilities, each.labels) for each in (new, old))
    title = "Balanced accuracy" if new.head.name is None else f"{prefix}balanced accuracy"
    lines = [f"{title}: {now:.1%}, from {then:.1%}."]
    present = np.unique(new.labels).tolist()
    weakest = sorted(present, key=lambda label: new.right[new.labels == label].mean())[:_MOST_CLASSES]
    for label in sorted(weakest):
        own = new.labels == label
        wrong_now, wrong_then = (int((each.ok & ~each.right)[own].sum()) for each in (new, old))
        lines.append(
            f"{prefix}{new.head.classes[label]} ({own.sum():,} images): "
            f"{new.right[own].mean():.1%} found, from {old.right[own].mean():.1%}; "
            f"{new.ok[own].mean():.1%} ok, from {old.ok[own].mean():.1%}; "
            f"{wrong_now:,} wrong and ok, from {wrong_then:,}."
        )
    return lines


def measure_target(answers: Answers, wanted: int, rate: float) -> Target:
    own = answers.labels == wanted
    said = answers.said == wanted
    return Target(
        label=answers.head.name or answers.head.classes[wanted],
        rate=rate,
        sensitivity=float(said[own].mean()),
        specificity=float((~said)[~own].mean()),
    )
