"""The cascade: when the primary answers alone, and how the members are summed when it does not.

Everything is float64, because float32 flips labels at the boundary.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Indices, Logits, Mask
from ..errors import SettingError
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


def member_weights(beta: Sequence[float], members: int) -> tuple[float, ...]:
    """A user's weights, scaled to sum to 1."""
    if len(beta) != members or not all(0 < weight < math.inf for weight in beta):
        raise SettingError(
            f"`beta=` needs a weight above 0 for each of the {members} members, the primary's first"
        )
    return tuple(float(weight / sum(beta)) for weight in beta)


class Outcome(NamedTuple):
    probabilities: Floats  # images × classes
    primary_margin: Floats
    early_exit: Mask
    hard_logits: Logits  # members × the images that did not exit early × classes


@dataclass(frozen=True)
class Cascade:
    """The arithmetic of one head. Weights and temperatures are by member, the primary first.

    With `alpha` None, every member runs. A `stack` takes the place of the weighted sum, and goes with no
    `alpha`. `offset` applies to every member, and `member_offsets`, if there are any, to one each.
    """

    weights: tuple[float, ...]
    temperatures: tuple[float, ...]
    offset: tuple[float, ...]
    alpha: float | None
    stack: Stack | None = None
    member_offsets: tuple[tuple[float, ...], ...] = ()

    @property
    def exact(self) -> bool:
        """Whether every image gets the label of the full sum."""
        if self.alpha is None or len(self.weights) == 1:
            return True
        return self.alpha * self.weights[0] > sum(self.weights[1:])

    def probabilities(self, member: int, logits: Logits) -> Floats:
        scores = np.divide(logits, self.temperatures[member], dtype=np.float64) + self.offset
        if self.member_offsets:
            scores += self.member_offsets[member]
        return softmax(scores)

    def full_sum(self, logits: Logits) -> Floats:
        """The paper's Equation 1, from members × images × classes to images × classes."""
        if self.stack:
            return softmax(self.stack.logits(self.stack_inputs(logits)) + self.offset)
        total = np.zeros(logits.shape[1:])
        for member, weight in enumerate(self.weights):
            total += weight * self.probabilities(member, logits[member])
        return total

    def stack_inputs(self, logits: Logits) -> Floats:
        """Every member's probabilities without the offset: members × images × classes."""
        return softmax(np.divide(logits, np.reshape(self.temperatures, (-1, 1, 1)), dtype=np.float64))

    def replay(self, logits: Logits) -> Outcome:
        """`run_cascades` for this head alone, on members × images × classes that are already known."""
        return replay_cascades([self], logits)[0]


def run_cascades(
    cascades: Sequence[Cascade], primary: Logits, ask_complements: Callable[[Indices], Sequence[Logits]]
) -> list[Outcome]:
    """Classify a batch, with a cascade for each head. An image exits early when every head does.

    A member's logits are images × outputs, with the heads side by side. `ask_complements` gives each
    complement's logits for the rows that need them.
    """
    width = primary.shape[1] // len(cascades)
    columns = [slice(start, start + width) for start in range(0, primary.shape[1], width)]
    answers = [each.probabilities(0, primary[:, own]) for each, own in zip(cascades, columns, strict=True)]
    margins = [margin(probabilities) for probabilities in answers]

    early_exit = np.ones(len(primary), bool)
    for cascade, head_margins in zip(cascades, margins, strict=True):
        early_exit &= head_margins >= (np.inf if cascade.alpha is None else cascade.alpha)

    hard = np.flatnonzero(~early_exit)
    logits = np.empty((len(cascades[0].weights), 0, primary.shape[1]), primary.dtype)
    if len(hard):
        logits = np.stack([primary[hard], *ask_complements(hard)])
        for cascade, own, probabilities in zip(cascades, columns, answers, strict=True):
            probabilities[hard] = cascade.full_sum(logits[:, :, own])
    return [
        Outcome(probabilities, head_margins, early_exit, logits[:, :, own])
        for probabilities, head_margins, own in zip(answers, margins, columns, strict=True)
    ]


def replay_cascades(cascades: Sequence[Cascade], logits: Logits) -> list[Outcome]:
    """`run_cascades` on logits that are already known for every member: members × images × outputs."""
    return run_cascades(cascades, logits[0], lambda hard: list(logits[1:, hard]))
