"""Fit the statistics that tell a model's own kind of image from others."""

import itertools
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Indices
from ..datasets import Sample
from ..model import Model, sha256
from ..model.familiarity import Familiarity, Summaries
from ..model.manifest import Unfamiliar
from ..progress import Progress

_FILE = "unfamiliar.npy"

_FAMILIAR = 0.99  # the share of new images like the training images that should pass
_NORMAL_QUANTILE = 2.326  # of that share
_FOLDS = 16  # with few patients, larger folds would leave out too much and loosen the threshold
_STRAY = 4.0  # times the median distance in its class
_LEAST_SCALE = 0.05  # of the usual deviation, for features that hardly vary


def with_familiarity(
    model: Model, samples: Sequence[Sample], summaries: Summaries, clusters: Indices, progress: Progress
) -> Model:
    """The model, with these images as the familiar ones, except for any that are far unlike the rest."""
    stray = find_strays(
        summaries, np.unique([sample.label for sample in samples], return_inverse=True)[1], clusters
    )
    if names := [sample.name for sample in itertools.compress(samples, stray)]:
        progress.note(f"Far unlike the others, so not made familiar ({len(names):,}): {', '.join(names[:5])}")
    fitted = fit_familiarity(summaries[~stray], clusters[~stray])
    content = fitted.encode()
    section = Unfamiliar(file=_FILE, sha256=sha256(content), threshold=fitted.threshold)
    return model.changed(msgspec.structs.replace(model.manifest, unfamiliar=section), {_FILE: content})


def find_strays(summaries: Summaries, labels: Indices, clusters: Indices) -> NDArray[np.bool_]:
    """Failed exposures and misfiled pictures: one of them would stretch the threshold over anything.

    Several of a kind hide each other from the full distance, so the first look ignores covariance.
    """

    def far(distances: Floats, labels: Indices) -> NDArray[np.bool_]:
        usual = {label: np.median(distances[labels == label]) for label in np.unique(labels)}
        return np.asarray(distances > _STRAY * np.array([usual[label] for label in labels]) + 1e-3)

    centred = summaries - np.median(summaries, axis=0)
    stray = far(np.linalg.norm(centred / _scale(np.median(np.abs(centred), axis=0)), axis=1), labels)
    stray[~stray] = far(_left_out_distances(summaries[~stray], clusters[~stray]), labels[~stray])
    return stray


def _scale(deviations: Floats) -> Floats:
    return np.asarray(np.maximum(deviations, _LEAST_SCALE * deviations.mean() + 1e-6))


def _left_out_distances(summaries: Summaries, clusters: Indices) -> Floats:
    """Each image's distance from a fit without its cluster."""
    folds = np.unique(clusters, return_inverse=True)[1] % _FOLDS
    if not folds.any():  # one patient or one video: nothing better than single images can be left out
        folds = np.arange(len(summaries)) % _FOLDS
    distances = np.empty(len(summaries))
    for fold in np.unique(folds):
        distances[folds == fold] = _gaussian(summaries[folds != fold]).distance(summaries[folds == fold])
    return distances


def fit_familiarity(summaries: Summaries, clusters: Indices) -> Familiarity:
    distances = _left_out_distances(summaries, clusters)
    # A small set has no such quantile to read off. A log-normal bound, widened like Student's t, has.
    logs = np.log(np.maximum(distances, 1e-3))
    bound = np.exp(logs.mean() + _NORMAL_QUANTILE * (1 + 3 / len(logs)) * logs.std(ddof=1))
    fitted = _gaussian(summaries)
    return Familiarity(fitted.mean, fitted.whitening, float(max(np.quantile(distances, _FAMILIAR), bound)))


def _gaussian(summaries: Summaries) -> Familiarity:
    """Mean and whitening, with the covariance shrunk towards a sphere (Ledoit and Wolf, 2004).

    Features are standardised first. Otherwise the sphere would drown the quiet ones, which tell the most.
    """
    mean = summaries.mean(axis=0, dtype=np.float64)
    scale = _scale(summaries.std(axis=0, dtype=np.float64))
    centred = (summaries - mean) / scale
    count, width = centred.shape
    covariance = centred.T @ centred / count
    sphere = max(np.trace(covariance) / width, 1e-8) * np.eye(width)
    spread = np.square(covariance - sphere).sum()
    noise = (np.square(np.square(centred).sum(axis=1)).mean() - np.square(covariance).sum()) / count
    # The estimate of the noise is zero for two images, where shrinking matters most.
    shrinkage = min(1.0, max(noise / max(spread, 1e-30), 1 / count))
    whitening = np.linalg.inv(np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * sphere)) / scale
    return Familiarity(mean.astype(np.float32), np.ascontiguousarray(whitening, np.float32))
