"""Fit all of a model's heads on a site's images: their calibration, their targets and their promises."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import DataError
from ..fitting.answers import find_oddities, replay_heads
from ..fitting.chance import better_than_chance
from ..fitting.promise import with_promise
from ..fitting.scoring import Scores
from ..inference.classifier import Classifier
from ..model import Model
from ..model.heads import Head, unproven
from ..text import counted
from .operating_point import answers
from .refit import Scored, cross_fitted, lowest_alpha, no_looser, refit, to_sensitivity
from .request import Wanted
from .site import Site

RETRAIN = "To learn from these images, train on them with `start_from=` this model"

_MOST_ODD = 0.25  # of a small site's images


class _Refitted(NamedTuple):
    head: Head
    useful: bool  # whether it is clearly better than chance, before it is moved to any target
    shortfalls: list[str]


def fit_heads(
    model: Model, site: Site, scores: Scores, wanted: Wanted, may_differ: float | None, data: str
) -> tuple[list[Head], list[str]]:
    """The heads, and a sentence for each target that the data is too little to promise."""
    refitted = {}
    for index, head in enumerate(model.heads):
        known = site.targets[:, index] >= 0
        labels = site.targets[known, index]
        if len(np.unique(labels)) == len(head.classes):
            scored = Scored(scores.logits[:, known, head.columns], labels, site.patients[known])
            refitted[index] = _fit_head(model, head, scored, wanted.get(index), may_differ)
        elif index in wanted:
            raise DataError(f"{data}: a sensitivity to {head.name} needs images with it and without it")
    if not any(each.useful for each in refitted.values()):
        raise DataError(
            f"{data}: the model is not clearly better than chance on these images, even with its offsets "
            f"fitted. They are of {counted(len(np.unique(site.patients)), 'patient')}: add more, or "
            f"check their labels. {RETRAIN}",
            "no_better_than_chance",
        )

    # All heads share one α, so the most cautious decides.
    alphas = [each.head.cascade.alpha for each in refitted.values()]
    shared = None if None in alphas else max(alpha for alpha in alphas if alpha is not None)
    heads = [
        refitted[index].head if index in refitted else replace(head, uncertain_below=0.0)
        for index, head in enumerate(model.heads)
    ]
    shortfalls = dict.fromkeys(sentence for each in refitted.values() for sentence in each.shortfalls)
    return [head.with_cascade(alpha=shared) for head in heads], list(shortfalls)


def _fit_head(
    model: Model, head: Head, scored: Scored, target: tuple[int, float] | None, may_differ: float | None
) -> _Refitted:
    head = refit(model.manifest, head, scored)
    useful = better_than_chance(answers(head.cascade, scored.logits), scored.labels, scored.patients)
    shortfalls = []
    if target is not None:
        head, shortfall = to_sensitivity(head, scored, *target)
        shortfalls.append(shortfall)
    if may_differ is not None:
        alpha, shortfall = lowest_alpha(head, scored, may_differ, target[0] if target else None)
        head = head.with_cascade(alpha=alpha)
        shortfalls.append(shortfall)
    return _Refitted(head, useful, [sentence for sentence in shortfalls if sentence])


def with_promises(
    classifier: Classifier, heads: list[Head], site: Site, scores: Scores, rate: float
) -> list[Head]:
    """`classifier` has the heads and the checks from before tuning."""
    answered = replay_heads(heads, scores.logits, site.targets, site.patients)
    manifest = classifier.model.manifest
    if manifest.findings is None:
        scored = Scored(scores.logits, site.targets[:, 0], site.patients)
        answered = [cross_fitted(manifest, classifier.heads[0], answered[0], scored)]
    promised = [with_promise(each, rate) for each in answered]
    if not site.is_small:
        return promised
    # The old checks stay, so these offsets will meet the old kind of image. They must be fitted on that kind.
    odd = np.mean([oddity is not None for oddity in find_oddities(classifier, scores)])
    if odd > _MOST_ODD:
        return [replace(head, promise=unproven(len(head.classes), "evidence", rate)) for head in promised]
    return [no_looser(new, old) for new, old in zip(promised, classifier.heads, strict=True)]
