"""The right answers of a run's images, and what is measured against them.

A head is one question. A set with one label for each image has one head, and a set of findings has a head of
two classes for each finding. A member's logits are flat: the heads' columns lie side by side.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cel_edge.arrays import Floats, Indices, Logits, Mask
from cel_edge.datasets import TrainingSet
from cel_edge.fitting.calibration import balanced_loss, fit_temperature
from cel_edge.model.cascade import margin, softmax
from cel_edge.model.manifest import FINDING_CLASSES


@dataclass(frozen=True, eq=False)
class Targets:
    values: Indices  # images × heads, with −1 where the answer is unknown
    classes: int  # of each head

    def __getitem__(self, rows: Indices) -> "Targets":
        return Targets(self.values[rows], self.classes)

    @property
    def heads(self) -> int:
        return int(self.values.shape[1])

    @property
    def outputs(self) -> int:
        return self.heads * self.classes

    @property
    def known(self) -> Mask:
        return self.values >= 0

    def counts(self) -> Indices:
        """The images of each class: heads × classes."""
        return np.array([np.bincount(labels, minlength=self.classes) for _, _, labels in self._each_head()])

    def class_weights(self) -> Floats:
        """Heads × classes, such that each head's classes count equally, and an image's mean weight is 1."""
        counts = self.counts()
        present = np.maximum(np.count_nonzero(counts, axis=1, keepdims=True), 1)
        weights: Floats = len(self.values) / present / np.maximum(counts, 1)
        return weights

    def pick(self, table: Floats) -> Floats:
        """Each image's own entries of a table of heads × classes, and 0 where its answer is unknown."""
        return np.where(self.known, table[np.arange(self.heads), self.values], 0.0)

    def probabilities(self, logits: Logits) -> Floats:
        """Images × heads × classes."""
        return softmax(logits.reshape(len(logits), self.heads, self.classes))

    def margins(self, logits: Logits) -> Floats:
        """Each image's lowest margin among the heads whose answer is known."""
        return np.asarray(np.where(self.known, margin(self.probabilities(logits)), 1.0).min(axis=1))

    def of_right_answers(self, probabilities: Floats) -> Floats:
        """The probability of the right answer, images × heads, and 1 where it is unknown."""
        right = np.take_along_axis(probabilities, self.values[..., None], axis=2)[..., 0]
        return np.where(self.known, right, 1.0)

    def temperatures(self, logits: Logits) -> Floats:
        """The temperature that calibrates these logits, repeated for each column of its head."""
        by_head = logits.reshape(len(logits), self.heads, self.classes)
        fitted = np.ones(self.heads)
        for head, rows, labels in self._each_head():
            if len(rows):
                fitted[head] = fit_temperature(by_head[rows, head], labels)
        return np.repeat(fitted, self.classes)

    def calibrated(self, logits: Logits) -> Floats:
        return self.probabilities(logits / self.temperatures(logits))

    def loss(self, probabilities: Floats) -> float:
        """The cross-entropy, with the heads counting equally, and the classes within each."""
        heads = self._each_head()
        losses = [
            balanced_loss(probabilities[rows, head], labels) for head, rows, labels in heads if len(rows)
        ]
        return float(np.mean(losses))

    def _each_head(self) -> Iterator[tuple[int, Indices, Indices]]:
        """Its index, the rows whose answer is known, and those answers."""
        for head, column in enumerate(self.values.T):
            rows = np.flatnonzero(column >= 0)
            yield head, rows, column[rows]


def targets_of(data: TrainingSet) -> Targets:
    """For every row of the set's survey."""
    return Targets(data.targets, len(FINDING_CLASSES if data.findings else data.classes))
