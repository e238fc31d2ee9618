"""A softmax layer over every member's probabilities, in place of their weighted sum.

This is section 2.6 of Learning Ensembles of Convolutional Neural Networks (Chen).
"""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Stack:
    layer: NDArray[np.float64]  # a row for each class of each member, then the bias; a column for each class

    def logits(self, probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
        """From members × images × classes to images × classes."""
        weights = self.layer[:-1].reshape(len(probabilities), probabilities.shape[2], -1)
        # Not matmul: BLAS would start threads of its own that spin against the workers.
        logits: NDArray[np.float64] = np.einsum("mnc,mck->nk", probabilities, weights) + self.layer[-1]
        return logits

    @classmethod
    def decode(cls, content: bytes, members: int, classes: int) -> "Stack":
        """Raises ValueError for anything but a layer of the right shape."""
        layer, shape = np.lib.format.read_array(io.BytesIO(content)), (members * classes + 1, classes)
        if layer.shape != shape or layer.dtype != np.float64 or not (np.abs(layer) < 1e12).all():
            raise ValueError(f"it must hold {shape[0]} × {shape[1]} finite float64 values")
        return cls(layer)
