"""A model's answers beside the true labels. Every figure is made from these."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Indices, Mask
from ..fitting.answers import Answers


@dataclass(frozen=True, eq=False)
class Graded:
    """An entry for each answer whose truth is known: one for an image, or one for each of its findings."""

    rows: Indices  # which image or exam the answer is for
    heads: Indices  # which finding it is about; 0 for a model of one label
    labels: Indices  # the true class
    patients: Indices
    probabilities: Floats  # answers × classes
    said: Indices
    certainty: Floats  # what the status goes by
    uncertain: Mask
    unfamiliar: Mask

    @property
    def right(self) -> Mask:
        return np.asarray(self.said == self.labels)

    @property
    def ok(self) -> Mask:
        return ~(self.uncertain | self.unfamiliar)

    @property
    def statuses(self) -> NDArray[np.str_]:
        return np.select([self.unfamiliar, self.uncertain], ["unfamiliar", "uncertain"], "ok")

    @property
    def confidence(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=1))

    @property
    def strata(self) -> Indices:
        """A number for each class of each head. A balanced figure weighs these equally."""
        return self.heads * int(self.probabilities.shape[1]) + self.labels

    def where(self, chosen: Mask | Indices) -> "Graded":
        return Graded(**{field.name: getattr(self, field.name)[chosen] for field in fields(self)})

    def by_head(self) -> dict[int, "Graded"]:
        """The answers of each head that has any."""
        return {head: self.where(self.heads == head) for head in np.unique(self.heads).tolist()}


@dataclass(frozen=True, eq=False)
class Workings:
    """How the cascade came to each answer of a `Graded`."""

    members_said: Indices  # members × answers, the primary first
    full_sum_said: Indices
    primary_margin: Floats
    early_exit: Mask


def grade(heads: Sequence[Answers]) -> tuple[Graded, Workings]:
    """Put the answers of each head one after the other."""
    graded = Graded(
        rows=np.concatenate([answers.rows for answers in heads]),
        heads=np.repeat(np.arange(len(heads)), [len(answers.rows) for answers in heads]),
        labels=np.concatenate([answers.labels for answers in heads]),
        patients=np.concatenate([answers.patients for answers in heads]),
        probabilities=np.concatenate([answers.probabilities for answers in heads]),
        said=np.concatenate([answers.said for answers in heads]),
        certainty=np.concatenate([answers.certainty for answers in heads]),
        uncertain=np.concatenate([answers.uncertain for answers in heads]),
        unfamiliar=np.concatenate([answers.unfamiliar for answers in heads]),
    )
    workings = Workings(
        members_said=np.concatenate([np.stack(answers.members_said) for answers in heads], axis=1),
        full_sum_said=np.concatenate([answers.full_sum_said for answers in heads]),
        primary_margin=np.concatenate([answers.primary_margin for answers in heads]),
        early_exit=np.concatenate([answers.early_exit for answers in heads]),
    )
    return graded, workings
