"""What a network's scores mean, and how they become a member's logits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import SettingError
from ..model.cascade import softmax
from .description import Description

_SUM_TOLERANCE = 0.02  # in half precision or INT8, probabilities do not sum to exactly 1


@dataclass(frozen=True)
class Meaning:
    sigmoid: bool
    """Whether each score answers its own question of yes or no, and so stands for two logits."""
    are_logits: bool
    findings: bool
    """Whether each score has a name of its own. One score with two names is two classes, 1 − p and p."""

    def probabilities(self, scores: Floats) -> Floats:
        """Images × heads × classes, from the network's images × scores."""
        if not self.sigmoid:
            shares = softmax(scores) if self.are_logits else scores / scores.sum(axis=1, keepdims=True)
            return shares[:, None, :]
        if self.are_logits:
            return softmax(np.stack([np.zeros_like(scores), scores], axis=2))
        return np.stack([1 - scores, scores], axis=2)

    def columns(self, order: Sequence[int]) -> list[int]:
        """The member's logits as places among the network's, which for a sigmoid begin with an added 0."""
        if self.findings:
            return [column for place in order for column in (0, place + 1)]
        return list(order)

    def in_order(self, probabilities: Floats, order: Sequence[int]) -> Floats:
        return probabilities[:, order, :] if self.findings else probabilities[:, :, order]

    def in_words(self, classes: Sequence[str]) -> str:
        kind = "logit" if self.are_logits else "probability"
        if self.findings:
            return f"gives a {kind} for each finding"
        if self.sigmoid:
            return f"gives one {kind}, that of {classes[1]}"
        return f"gives a {kind} for each class"


def meaning_of(name: str, description: Description, scores: Floats) -> Meaning:
    """Raises `SettingError` if the network's own scores (images × scores) contradict its description."""
    count = scores.shape[1]
    names = len(description.classes)
    if count == 1 and names > 2:
        raise SettingError(
            f"{name}: gives one score, but {names} classes are named; name the two classes, "
            "with the one that a high score means second, or name one finding"
        )
    if count > 1 and names != count:
        raise SettingError(f"{name}: gives {count} scores, but {names} classes are named")
    sigmoid = count == 1 or description.outputs in ("sigmoid", "sigmoid-logits")
    are_logits = description.outputs in ("logits", "sigmoid-logits")

    within_one = scores.min() >= 0 and scores.max() <= 1 + _SUM_TOLERANCE
    sum_to_one = within_one and np.abs(scores.sum(axis=1) - 1).max() <= _SUM_TOLERANCE
    contradiction = None
    if not are_logits and not within_one:
        contradiction = "are not values from 0 to 1"
    elif not are_logits and not sigmoid and not sum_to_one:
        contradiction = "do not sum to 1, and may be those of a sigmoid"
    elif are_logits and count > 1 and sum_to_one:
        contradiction = "are values from 0 to 1 that sum to 1"
    if contradiction:
        raise SettingError(
            f"{name}: is said to give {description.outputs}, but its outputs {contradiction}; "
            "check `outputs=`"
        )
    return Meaning(sigmoid, are_logits, findings=sigmoid and names == count)
