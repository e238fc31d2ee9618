"""The checks on a picture itself: whether it is like those that the model was fitted on.

They work on a summary of the primary's trunk. The distance is the summary's Mahalanobis distance.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..errors import ModelError
from ..images import Pixels
from .decision import Oddity
from .folder import Model

Summaries = NDArray[np.float32]  # images × features

# A picture is grey if few of its pixels have channels that differ by more than JPEG's noise.
_COLOUR_LEVELS = 4
_COLOUR_SHARE = 0.02


@dataclass(frozen=True)
class Familiarity:
    """`gates` has a row for each set of foreign examples: a direction in the summaries, then how far along it
    an image is near them, and how far it is one of them.
    """

    mean: Summaries
    whitening: Summaries
    threshold: float = 1.0
    unusual_from: float = 1.0
    needs_colour: bool = False
    gates: Summaries | None = None
    colour_gate: bool = (
        False  # whether the last gate is against the model's own pictures, with colours swapped
    )

    @property
    def foreign_gates(self) -> list[Summaries]:
        """Those against the examples that a user gave."""
        return [] if self.gates is None else list(self.gates[: len(self.gates) - self.colour_gate])

    def distance(self, summaries: Summaries) -> Floats:
        """In units of the threshold, so over 1 is unfamiliar."""
        # Not matmul: BLAS would start threads of its own that spin against the workers.
        white = np.einsum("nd,kd->nk", summaries - self.mean, self.whitening)
        distance: Floats = np.sqrt(np.square(white, dtype=np.float64).sum(axis=1)) / self.threshold
        return distance

    def oddities(self, summaries: Summaries, distances: Floats, grey: Sequence[bool]) -> list[Oddity | None]:
        """The gravest thing that the checks find in each image."""
        near_foreign = foreign = [False] * len(summaries)
        if self.gates is not None:
            along = np.einsum("nd,gd->ng", summaries, self.gates[:, :-2])
            near_foreign = (along > self.gates[:, -2]).any(axis=1).tolist()
            foreign = (along > self.gates[:, -1]).any(axis=1).tolist()
        found: list[Oddity | None] = []
        for row, distance in enumerate(distances.tolist()):
            if distance > 1:
                found.append("far")
            elif foreign[row]:
                found.append("foreign")
            elif near_foreign[row]:
                found.append("near_foreign")
            elif self.needs_colour and grey[row]:
                found.append("grey")
            elif distance > self.unusual_from:
                found.append("unusual")
            else:
                found.append(None)
        return found


def is_grey(pixels: Pixels) -> bool:
    if pixels.ndim == 2:
        return True
    step = max(1, len(pixels) // 16)
    some = pixels[::step, ::step].astype(np.int16)
    coloured = np.abs(some[..., 0] - some[..., 1]) + np.abs(some[..., 1] - some[..., 2]) > _COLOUR_LEVELS
    return bool(coloured.mean() < _COLOUR_SHARE)


def read_familiarity(model: Model) -> Familiarity | None:
    section = model.manifest.unfamiliar
    if section is None:
        return None
    statistics = _read_matrix(model, section.file, least_rows=2)
    checks = model.manifest.checks
    if checks is None:
        return Familiarity(statistics[0], statistics[1:], section.threshold)
    gates = None
    if checks.foreign:
        gates = _read_matrix(model, checks.foreign.file, least_rows=1)
        if gates.shape[1] != statistics.shape[1] + 2:
            raise ModelError(f"{model.folder / checks.foreign.file}: does not fit {section.file}")
    return Familiarity(
        statistics[0],
        statistics[1:],
        section.threshold,
        checks.unusual_from,
        checks.needs_colour,
        gates,
        checks.colour_gate,
    )


def foreign_gates(model: Model) -> list[Summaries]:
    familiarity = read_familiarity(model)
    return familiarity.foreign_gates if familiarity else []


def _read_matrix(model: Model, file: str, least_rows: int) -> Summaries:
    try:
        array = np.lib.format.read_array(io.BytesIO(model.files[file]), allow_pickle=False)
        if (
            array.dtype != np.float32
            or array.ndim != 2
            or len(array) < least_rows
            or not np.isfinite(array).all()
        ):
            raise ValueError("not a matrix of finite float32 values")
    except ValueError as error:
        raise ModelError(f"{model.folder / file}: not valid statistics ({error})") from error
    return np.asarray(array)
