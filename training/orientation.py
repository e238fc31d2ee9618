"""Find out whether a set's pictures may be mirrored, or also turned, without changing their answers.

A linear probe on the starting network's features learns the classes from some patients, and is shown the
others' pictures as they are, mirrored and turned. Cells and eardrums keep their class in every position, and
left and right ears in none. Photographs keep it too, but a pretrained network reads them worse when turned.
"""

import copy
import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cel_edge.arrays import Floats, Indices
from cel_edge.model.manifest import PixelInput

from .experts.selection import choose_images
from .loop.batches import Feed, scoring_batches
from .networks.backbones import Network
from .settings import Augment
from .targets import Targets

_VIEWS: tuple[Callable[[Tensor], Tensor], ...] = (
    lambda images: images,
    lambda images: images.flip(3),
    lambda images: images.rot90(1, (2, 3)),
    lambda images: images.flip(2, 3),
)
_MOST_IMAGES = 600
_LEAST_PER_CLASS = 15  # images; with fewer, a class that has a side may not show it
_FOLDS = 5
_CLEAR = 3.0  # standard errors, by which the probe must tell two classes apart for them to count
# The share of the gap between two classes that a view must keep. If the classes depend on it, that is −1.
_KEPT = 0.25
_LOSS_WHEN_TURNED = 1.1  # times that of upright pictures, at most


def choose_augment(
    network: Network, feed: Feed, spec: PixelInput, targets: Targets, patients: Indices, seed: int
) -> Augment:
    """`targets` and `patients` are of the training images, which are the first rows of `feed`."""
    same = np.zeros(len(patients), np.intp)
    ease = np.random.default_rng(seed).random(len(patients))
    rows = choose_images(targets, same, ease, _MOST_IMAGES, seed)
    network = copy.deepcopy(network).to(feed.device).eval()

    def features(view: Callable[[Tensor], Tensor]) -> Floats:
        with torch.no_grad():
            maps = (network.last_map(view(feed.images(spec, batch))) for batch in scoring_batches(spec, rows))
            quarters = torch.cat([functional.adaptive_avg_pool2d(each, 2) for each in maps])
        return quarters.flatten(1).cpu().double().numpy()

    return augment_for(np.stack([features(view) for view in _VIEWS]), targets[rows], patients[rows])


def augment_for(features: Floats, targets: Targets, patients: Indices) -> Augment:
    """`features` is views × images × width: as they are, mirrored, turned by a quarter, and by a half."""
    if targets.counts().min() < _LEAST_PER_CLASS:
        return "standard"
    gaps = _gaps(_probe(features, targets, patients), targets)
    if not len(gaps):
        return "standard"
    _, mirrored, *turned = (gaps / gaps[:, :1]).min(axis=0) >= _KEPT
    if not mirrored:
        return "standard"
    if not all(turned):
        return "mirror"
    own_scores = (_probe(view[None], targets, patients).reshape(len(patients), -1) for view in features)
    losses = [targets.loss(targets.calibrated(scores)) for scores in own_scores]
    return "rotate-flip" if sum(losses[2:]) <= _LOSS_WHEN_TURNED * sum(losses[:2]) else "mirror"


def _probe(features: Floats, targets: Targets, patients: Indices) -> Floats:
    """Views × images × heads × classes: the scores of a ridge regression that never saw the patient.

    It learns from the first view.
    """
    deviations = features[0].std(axis=0)
    scale = np.maximum(deviations, deviations.mean() / 2 + 1e-6) * np.sqrt(len(deviations))
    inputs = (features - features[0].mean(axis=0)) / scale
    wanted = (targets.values[..., None] == np.arange(targets.classes)) * targets.class_weights()
    wanted = (wanted - wanted.mean(axis=0)).reshape(len(patients), -1)
    folds = np.unique(patients, return_inverse=True)[1] % _FOLDS
    scores = np.zeros((len(features), *wanted.shape))
    for fold in np.unique(folds):
        held = folds == fold
        rest = inputs[0, ~held]
        weights = rest.T @ np.linalg.solve(rest @ rest.T + np.eye(len(rest)), wanted[~held])
        scores[:, held] = inputs[:, held] @ weights
    return scores.reshape(*features.shape[:2], targets.heads, targets.classes)


def _gaps(scores: Floats, targets: Targets) -> Floats:
    """Pairs × views: how far the probe sets two classes apart, for each pair that it clearly can."""
    gaps = []
    for head, labels in enumerate(targets.values.T):
        for first, second in itertools.combinations(range(targets.classes), 2):
            leads = scores[:, :, head, first] - scores[:, :, head, second]
            sides = leads[:, labels == first], leads[:, labels == second]
            gap = sides[0].mean(axis=1) - sides[1].mean(axis=1)
            error = np.sqrt(sum(side[0].var(ddof=1) / side.shape[1] for side in sides))
            if gap[0] > _CLEAR * error:
                gaps.append(gap)
    return np.array(gaps)
