"""Fit the stacked layer, on images that no member trained on."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.model_selection import GroupKFold

from cel_edge.arrays import Floats, Indices
from cel_edge.fitting.calibration import clearly_best, platt_targets
from cel_edge.model.cascade import softmax
from cel_edge.model.stack import Stack
from cel_edge.stats.balance import class_weights

_FOLDS = 5
# On the squared distance from the plain average, from a layer that only averages to one that is nearly free.
_PENALTIES = (1.0, 1e-2, 1e-3, 1e-4, 1e-5)


class Stacked(NamedTuple):
    stack: Stack
    out_of_fold: Floats  # each image's probabilities from a layer that was fitted without it


def fit_stack(probabilities: Floats, labels: Indices, patients: Indices) -> Stacked:
    """`probabilities` is members × images × classes. Cross-validation says how far to trust the layer."""
    splits = min(_FOLDS, len(np.unique(patients)))
    folds = list(GroupKFold(splits).split(labels, groups=patients)) if splits > 1 else []
    trials = [probabilities.mean(axis=0) for _ in _PENALTIES]
    for penalty, said in zip(_PENALTIES, trials, strict=True):
        for fitted, held in folds:
            stack = _fit(probabilities[:, fitted], labels[fitted], penalty)
            said[held] = softmax(stack.logits(probabilities[:, held]))
    best = clearly_best(trials, labels, patients)
    return Stacked(_fit(probabilities, labels, _PENALTIES[best]), trials[best])


def _fit(probabilities: Floats, labels: Indices, penalty: float) -> Stack:
    """The layer is a multiple of the average, free but for being over 1, and a penalised change to it."""
    members, images, classes = probabilities.shape
    inputs = torch.from_numpy(np.hstack([*probabilities, np.ones((images, 1))]))
    targets = torch.from_numpy(class_weights(labels)[:, None] * platt_targets(labels, classes))
    average = torch.from_numpy(np.vstack([*[np.eye(classes) / members] * members, np.zeros(classes)]))
    scale = torch.ones((), dtype=torch.float64, requires_grad=True)
    change = torch.zeros_like(average, requires_grad=True)
    optimizer = torch.optim.LBFGS([scale, change], max_iter=100, line_search_fn="strong_wolfe")

    def layer() -> torch.Tensor:
        return (1 + torch.nn.functional.softplus(scale)) * average + change

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        logs = (inputs @ layer()).log_softmax(dim=1)
        total: torch.Tensor = penalty * members * change.square().sum() - (targets * logs).sum()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return Stack(layer().detach().numpy())
