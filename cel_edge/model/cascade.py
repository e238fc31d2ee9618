"""The cascade: when the primary answers alone, and how the members are summed when it does not.

Everything is float64, because float32 flips labels at the boundary.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Indices, Logits
from .stack import Stack


def softmax(logits: Logits) -> Floats:
    shifted = np.exp(np.subtract(logits, logits.max(axis=-1, keepdims=True), dtype=np.float64))
    probabilities: Floats = shifted / shifted.sum(axis=-1, keepdims=True)
    return probabilities


def margin(probabilities: Floats) -> Floats:
    """The largest probability less the second largest: the paper's confidence score."""
    ordered = np.sort(probabilities, axis=-1)
    return ordered[..., -1] - ordered[..., -2]


def exact_alpha(weights: Sequence[float]) -> float | None:
    """The lowest α at which an early exit always has the full sum's label, or None if there is none.

    The complements can move the gap between two classes by their total weight at most.
    """
    alpha = sum(weights[1:]) / weights[0] + 1e-6
    return alpha if alpha <= 1 else None


class Outcome(NamedTuple):
    probabilities: Floats  # images × classes
    primary_margin: Floats
    early_exit: NDArray[np.bool_]


@dataclass(frozen=True)
class Cascade:
    """Weights and temperatures are by member, the primary first. With `alpha` None, every member runs.

    A `stack` takes the place of the weighted sum, and goes with no `alpha`.
    """

    weights: tuple[float, ...]
    temperatures: tuple[float, ...]
    offset: tuple[float, ...]
    alpha: float | None
    stack: Stack | None = None

    @property
    def exact(self) -> bool:
        """Whether every image gets the label of the full sum."""
        return self.alpha is None or self.alpha * self.weights[0] > sum(self.weights[1:])

    def probabilities(self, member: int, logits: Logits) -> Floats:
        return softmax(np.divide(logits, self.temperatures[member], dtype=np.float64) + self.offset)

    def run(self, primary: Logits, ask_complements: Callable[[Indices], Sequence[Logits]]) -> Outcome:
        """Classify a batch. `ask_complements` gives each complement's logits for the rows that need them."""
        probabilities = self.probabilities(0, primary)
        margins = margin(probabilities)
        early_exit = margins >= (np.inf if self.alpha is None else self.alpha)
        if not early_exit.all():
            hard = np.flatnonzero(~early_exit)
            complements = ask_complements(hard)
            if self.stack:
                outputs = self.without_offset(np.stack([primary[hard], *complements]))
                total = softmax(self.stack.logits(outputs) + self.offset)
            else:
                total = self.weights[0] * probabilities[hard]
                for member, logits in enumerate(complements, start=1):
                    total += self.weights[member] * self.probabilities(member, logits)
            probabilities[hard] = total
        return Outcome(probabilities, margins, early_exit)

    def without_offset(self, logits: Logits) -> Floats:
        """Every member's probabilities as a stack takes them: members × images × classes."""
        return softmax(np.divide(logits, np.reshape(self.temperatures, (-1, 1, 1)), dtype=np.float64))

    def replay(self, logits: Logits) -> Outcome:
        """`run` on logits that are already known for every member: members × images × classes."""
        return self.run(logits[0], lambda hard: list(logits[1:, hard]))
