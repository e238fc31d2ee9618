"""Fit an expert's head: a logistic regression, with its penalty chosen by cross-validation over patients."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cel_edge.arrays import Floats, Indices, Logits

from ..networks.expert import Head
from ..targets import Targets
from .features import Features
from .mix import fit_mix

_FOLDS = 10
# On half the squared weights, beside a loss that is summed over images whose features have a length of 1.
_PENALTIES = (3.0, 0.5, 0.1, 0.02)
_BIAS_FEATURE = 3.0  # a constant that stands for the bias, and is large so that the penalty hardly holds it
_LEAST_SCALE = 0.05  # of the median deviation, for features that hardly vary
_CURVATURE = 0.1  # of the loss, roughly; it only speeds up the search
_STEPS = 25


class FittedHead(NamedTuple):
    head: Head
    out_of_fold: Logits  # each image's logits from a head that was fitted without its patient


def fit_head(
    features: Features, targets: Targets, emphasis: Floats, patients: Indices, start: Head | None = None
) -> FittedHead:
    """`emphasis` has a weight for each image. The classes count equally, whatever it is.

    The penalty holds the head near `start`, or else near zero. The logits are calibrated out of fold.
    """
    values = torch.from_numpy(features)
    centre = values.mean(dim=0)
    deviations = values.std(dim=0)
    scale = deviations.clamp(min=_LEAST_SCALE * float(deviations.median()) + 1e-6)
    if start is None:
        start = Head(centre, scale, torch.zeros(targets.outputs, len(centre)), torch.zeros(targets.outputs))
    length = math.sqrt(len(centre))
    inputs = functional.pad((values - centre) / scale / length, (0, 1), value=_BIAS_FEATURE)

    # With fewer images than features, the weights lie in the span of the images. The search runs along the
    # principal axes of that span, where it is small and each axis can have a step of its own.
    spreads, directions = torch.linalg.eigh(inputs @ inputs.T)
    kept = spreads > 1e-6 * spreads[-1]
    axes = inputs.T @ directions[:, kept] / spreads[kept].sqrt()
    problem = _Problem(inputs @ axes, spreads[kept], start(values), targets, emphasis)

    folds = _folds(targets, patients)
    trials = [problem.out_of_fold(folds, penalty) for penalty in _PENALTIES]
    mixes = [fit_mix(logits, targets) for logits in trials]
    answers = [mix.of(logits) for mix, logits in zip(mixes, trials, strict=True)]
    best = int(np.argmin([targets.loss(targets.probabilities(logits)) for logits in answers]))
    change = (axes @ problem.solve(np.arange(len(features)), _PENALTIES[best])).T

    weight = start.weight * scale / start.scale + change[:, :-1] / length
    bias = start(centre) + change[:, -1] * _BIAS_FEATURE
    weight = torch.from_numpy(mixes[best].matrix.T @ weight.numpy()).float()
    bias = torch.from_numpy(mixes[best].of(bias.numpy())).float()
    return FittedHead(Head(centre, scale, weight, bias), answers[best])


@dataclass(frozen=True)
class _Problem:
    inputs: Tensor  # images × axes
    spreads: Tensor  # the sum of squares along each axis
    offsets: Tensor  # images × outputs, the logits that the head starts from
    targets: Targets
    emphasis: Floats

    def out_of_fold(self, folds: Indices, penalty: float) -> Logits:
        logits = self.offsets.clone()
        for fold in np.unique(folds):
            held = torch.from_numpy(folds == fold)
            logits[held] += self.inputs[held] @ self.solve(np.flatnonzero(folds != fold), penalty)
        return logits.numpy()

    def solve(self, rows: Indices, penalty: float) -> Tensor:
        """The weights that fit `rows` best: axes × outputs."""
        targets = self.targets[rows]
        labels = torch.from_numpy(targets.values).flatten()
        weights = torch.from_numpy(_balanced(targets, self.emphasis[rows])).float().flatten()
        inputs = self.inputs[rows]
        offsets = self.offsets[rows]
        steps = (_CURVATURE * self.spreads + penalty).rsqrt()[:, None]
        position = torch.zeros(len(steps), targets.outputs, requires_grad=True)
        optimizer = torch.optim.LBFGS(
            [position], max_iter=_STEPS, history_size=8, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            change = position * steps
            logits = (offsets + inputs @ change).view(-1, targets.classes)
            losses = functional.cross_entropy(logits, labels, ignore_index=-1, reduction="none")
            total = (losses * weights).sum() + penalty / 2 * change.square().sum()
            total.backward()  # type: ignore[no-untyped-call]
            return total

        optimizer.step(loss)  # type: ignore[no-untyped-call]
        return position.detach() * steps


def _balanced(targets: Targets, emphasis: Floats) -> Floats:
    """Images × heads: the emphasis, scaled so that every class of a head has the same total."""
    totals = np.zeros((targets.heads, targets.classes))
    images, heads = np.nonzero(targets.known)
    np.add.at(totals, (heads, targets.values[images, heads]), emphasis[images])
    each_class = targets.known.sum(axis=0)[:, None] / targets.classes
    return emphasis[:, None] * targets.pick(each_class / np.maximum(totals, 1e-9))


def _folds(targets: Targets, patients: Indices) -> Indices:
    """Deal the patients into folds, in the order of their answers, so that each fold has some of each."""
    _, first, index = np.unique(patients, return_index=True, return_inverse=True)
    if len(first) == 1:  # nothing better than single images can be left out
        return np.arange(len(patients)) % _FOLDS
    places = np.argsort(np.lexsort(targets.values[first].T))
    return np.asarray(places[index] % _FOLDS)
