"""How far an image lies from the training images: Mahalanobis distance of its pooled trunk features."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..errors import ModelError
from .folder import Model

Summaries = NDArray[np.float32]  # images × features


@dataclass(frozen=True)
class Familiarity:
    mean: Summaries
    whitening: Summaries
    threshold: float = 1.0

    def distance(self, summaries: Summaries) -> Floats:
        """In units of the threshold, so over 1 is unfamiliar."""
        # Not matmul: BLAS would start threads of its own that spin against the workers.
        white = np.einsum("nd,kd->nk", summaries - self.mean, self.whitening)
        distance: Floats = np.sqrt(np.square(white, dtype=np.float64).sum(axis=1)) / self.threshold
        return distance

    def encode(self) -> bytes:
        """One array: the mean, then the rows of the whitening matrix."""
        buffer = io.BytesIO()
        np.save(buffer, np.vstack([self.mean, self.whitening]))
        return buffer.getvalue()


def read_familiarity(model: Model) -> Familiarity | None:
    section = model.manifest.unfamiliar
    if section is None:
        return None
    try:
        array = np.lib.format.read_array(io.BytesIO(model.files[section.file]), allow_pickle=False)
        if array.dtype != np.float32 or array.ndim != 2 or len(array) < 2 or not np.isfinite(array).all():
            raise ValueError("not a matrix of finite float32 values")
    except ValueError as error:
        raise ModelError(f"{model.folder / section.file}: not valid statistics ({error})") from error
    return Familiarity(array[0], array[1:], section.threshold)
