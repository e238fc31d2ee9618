"""Run a model on the units of an evaluation, and put its answers beside the truth."""

from typing import NamedTuple

from ..datasets import Sample
from ..errors import DataError
from ..fitting.answers import replay
from ..fitting.scoring import score
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..progress import Progress
from .graded import Graded, Workings, grade
from .units import Units


class Answered(NamedTuple):
    graded: Graded
    workings: Workings | None  # exams have none, since the members answer single images
    failed: list[tuple[Sample, str]]  # clips whose first frame could be read, but not a later one


def answer(classifier: Classifier, units: Units, read: ReadOptions, progress: Progress) -> Answered:
    if (units.targets < 0).all():
        raise DataError(
            "the labels do not say whether any of the model's findings is present in these images"
        )
    if units.per is None:
        scores = score(classifier, [sample for (sample,) in units.samples], read, progress)
        return Answered(*grade(replay(classifier, scores, units.targets, units.patients)), [])
    raise DataError("`per=` is not available yet")
