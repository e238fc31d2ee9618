"""Fit the statistics that tell a model's own kind of image from others."""

import itertools
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ..arrays import Floats, Indices, encode_matrix
from ..datasets import Sample
from ..model import Model, sha256
from ..model.familiarity import Familiarity, Summaries, foreign_gates
from ..model.manifest import Checks, HashedFile, Unfamiliar
from ..progress import Progress
from .scoring import Scores

_FILE = "unfamiliar.npy"
_GATES_FILE = "foreign.npy"

# The shares of new images like the model's own that should pass each check.
_FAMILIAR = 0.99
_USUAL = 0.96
_CLEAR_OF_FOREIGN = 0.95
_NORMAL_QUANTILE = 2.326  # of the first share

_FOLDS = 16  # with few patients, larger folds would leave out too much and loosen the threshold
_STRAY = 4.0  # times the median distance in its class
_LEAST_SCALE = 0.05  # of the usual deviation, for features that hardly vary
_COMMON_COMBINATION = 20  # images
_GREY_KNOWN = 0.1  # the share of grey pictures from which a model of colour knows them too
_MOST_SHUT_OUT = 0.2  # of a site's own images, by a gate that the model already has


def with_familiarity(
    model: Model,
    samples: Sequence[Sample],
    scores: Scores,
    groups: Indices,
    progress: Progress,
    foreign: Summaries | None = None,
) -> Model:
    """The model, with these images as the familiar ones, except for any that are far unlike the rest.

    Images that share a number in `groups` are one patient or picture. `foreign` are those to shut out.
    """
    _, labels, sizes = np.unique(
        [sample.label for sample in samples], return_inverse=True, return_counts=True
    )
    if model.manifest.findings is not None:  # most combinations of findings are too rare to have a usual
        labels = np.where(sizes[labels] >= _COMMON_COMBINATION, labels, -1)
    stray = find_strays(scores.summaries, labels, groups)
    if names := [sample.name for sample in itertools.compress(samples, stray)]:
        progress.note(f"Far unlike the others, so not made familiar ({len(names):,}): {', '.join(names[:5])}")
    own = scores.summaries[~stray]
    fitted, distances = fit_familiarity(own, groups[~stray])
    files = {_FILE: encode_matrix(np.vstack([fitted.mean, fitted.whitening]))}
    usual, spread = _usual_distance(distances, labels[~stray])
    manifest = replace(
        model.manifest,
        unfamiliar=Unfamiliar(file=_FILE, sha256=sha256(files[_FILE]), threshold=fitted.threshold),
        checks=Checks(
            unusual_from=fitted.unusual_from,
            usual_distance=usual,
            spread=spread,
            needs_colour=bool(scores.grey.mean() < _GREY_KNOWN),
        ),
    )
    gates = _gates_to_keep(model, own, progress)
    if foreign is not None:
        gates.append(fit_gate(own, groups[~stray], foreign, progress))
    return with_gates(model.changed(manifest, files), gates)


def with_gates(model: Model, gates: Sequence[Summaries]) -> Model:
    """The model, which has a distance, with these gates in place of any that it had.

    Its `colour_gate` stays, and so says what the last of them is.
    """
    if not gates:
        return model
    content = encode_matrix(np.stack(gates))
    checks = model.manifest.checks or Checks(unusual_from=1.0, usual_distance=1.0, spread=1.0)
    checks = replace(checks, foreign=HashedFile(_GATES_FILE, sha256(content)))
    return model.changed(replace(model.manifest, checks=checks), {_GATES_FILE: content})


def _gates_to_keep(model: Model, own: Summaries, progress: Progress) -> list[Summaries]:
    earlier = foreign_gates(model)
    kept = [gate for gate in earlier if np.mean(own @ gate[:-2] > gate[-2]) <= _MOST_SHUT_OUT]
    if len(kept) < len(earlier):
        progress.note(
            "These images are like some that the model was taught to refuse, so it no longer refuses those. "
            "Give examples of what it must not answer here with `foreign=`"
        )
    return kept


def fit_gate(own: Summaries, groups: Indices, foreign: Summaries, progress: Progress) -> Summaries:
    gate = gate_between(own, groups, foreign)
    if (passing := np.mean(foreign @ gate[:-2] <= gate[-2])) > _MOST_SHUT_OUT:
        progress.note(
            f"{passing:.0%} of the foreign images cannot be told from the model's own, and may be `ok`"
        )
    return gate


def gate_between(own: Summaries, groups: Indices, foreign: Summaries) -> Summaries:
    """Fisher's direction from the model's own images to the foreign ones, and two thresholds along it.

    The thresholds lie close around the model's own images, and not halfway, so that they also stop
    another hospital's images that are nearer than these examples.
    """
    folds = _folds(groups)
    along = np.empty(len(own))
    for fold in np.unique(folds):
        rest = own[folds != fold]
        direction = _fisher(rest, foreign)
        along[folds == fold] = (own[folds == fold] - rest.mean(axis=0)) @ direction
    direction = _fisher(own, foreign)
    along += own.mean(axis=0) @ direction
    near = np.quantile(along, _CLEAR_OF_FOREIGN)
    beyond = max(np.quantile(along, _FAMILIAR), along.mean() + _NORMAL_QUANTILE * along.std())
    return np.append(direction, [near, beyond]).astype(np.float32)


def _fisher(own: Summaries, foreign: Summaries) -> Floats:
    """Scaled so that the model's own images spread by about 1 along it."""
    centred = np.vstack([own - own.mean(axis=0), foreign - foreign.mean(axis=0)])
    whitening = _gaussian(centred).whitening.astype(np.float64)
    gap = whitening @ (foreign.mean(axis=0) - own.mean(axis=0))
    return np.asarray(whitening.T @ gap / max(float(np.linalg.norm(gap)), 1e-12))


def _usual_distance(distances: Floats, labels: Indices) -> tuple[float, float]:
    """A run may hold one class alone, so the usual distance is that of the class that lies farthest out."""
    logs = np.log(np.maximum(distances, 1e-3))
    medians = {label: float(np.median(logs[labels == label])) for label in np.unique(labels).tolist()}
    spread = float(np.std(logs - [medians[label] for label in labels.tolist()]))
    return float(np.exp(max(medians.values()))), max(spread, 0.01)


def find_strays(summaries: Summaries, labels: Indices, groups: Indices) -> NDArray[np.bool_]:
    """Failed exposures and misfiled pictures: one of them would stretch the threshold over anything.

    Several of a kind hide each other from the full distance, so the first look ignores covariance.
    """

    def far(distances: Floats, labels: Indices) -> NDArray[np.bool_]:
        usual = {label: np.median(distances[labels == label]) for label in np.unique(labels)}
        return np.asarray(distances > _STRAY * np.array([usual[label] for label in labels]) + 1e-3)

    centred = summaries - np.median(summaries, axis=0)
    stray = far(np.linalg.norm(centred / _scale(np.median(np.abs(centred), axis=0)), axis=1), labels)
    stray[~stray] = far(_left_out_distances(summaries[~stray], groups[~stray]), labels[~stray])
    return stray


def _scale(deviations: Floats) -> Floats:
    return np.asarray(np.maximum(deviations, _LEAST_SCALE * deviations.mean() + 1e-6))


def _folds(groups: Indices) -> Indices:
    folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
    if not folds.any():  # one patient or one video: nothing better than single images can be left out
        return np.arange(len(groups)) % _FOLDS
    return folds


def _left_out_distances(summaries: Summaries, groups: Indices) -> Floats:
    """Each image's distance from a fit without its group."""
    folds = _folds(groups)
    distances = np.empty(len(summaries))
    for fold in np.unique(folds):
        distances[folds == fold] = _gaussian(summaries[folds != fold]).distance(summaries[folds == fold])
    return distances


def fit_familiarity(summaries: Summaries, groups: Indices) -> tuple[Familiarity, Floats]:
    """Also each image's distance, measured while its group was left out."""
    distances = _left_out_distances(summaries, groups)
    # A small set has no such quantile to read off. A log-normal bound, widened like Student's t, has.
    logs = np.log(np.maximum(distances, 1e-3))
    bound = np.exp(logs.mean() + _NORMAL_QUANTILE * (1 + 3 / len(logs)) * logs.std(ddof=1))
    fitted = _gaussian(summaries)
    threshold = float(max(np.quantile(distances, _FAMILIAR), bound))
    unusual_from = min(1.0, max(float(np.quantile(distances, _USUAL)), 1e-3) / threshold)
    return Familiarity(fitted.mean, fitted.whitening, threshold, unusual_from), distances / threshold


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
