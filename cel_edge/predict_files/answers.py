"""From units to the predictions that become their rows."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from ..inference.exam import Exam, Per, answer_for_file
from ..inference.prediction import Prediction
from ..model.heads import Head
from .units import Unit

# `Classifier.predict_each`, or a cluster's, with the run's options.
PredictEach = Callable[[Iterable[str]], Generator[Iterable[Prediction], None, None]]


class Answer(NamedTuple):
    unit: Unit
    prediction: Prediction


def answers_for(
    units: Iterable[Unit], predict_each: PredictEach, per: Per | None, heads: Sequence[Head]
) -> Generator[Answer, None, None]:
    """In order and lazily: one for each unit, or without `per` one for each frame."""
    begun: deque[Unit] = deque()

    def paths() -> Iterator[str]:
        for unit in units:
            begun.append(unit)
            yield from unit.paths

    with closing(predict_each(paths())) as files:
        for first in files:
            unit = begun.popleft()
            if per is None:
                for prediction in first:
                    yield Answer(unit, prediction)
            elif per == "file":
                yield Answer(unit, answer_for_file(first, heads))
            else:
                own = itertools.chain([first], itertools.islice(files, len(unit.paths) - 1))
                yield Answer(unit, _answer_for_views(unit, own, heads))


def _answer_for_views(unit: Unit, files: Iterable[Iterable[Prediction]], heads: Sequence[Head]) -> Prediction:
    """Each file has one vote, so that a long clip cannot outvote a single view."""
    exam = Exam(heads)
    for predictions in files:
        exam.add(answer_for_file(predictions, heads))
    result = exam.result()
    return replace(result, path=unit.name, best=result.path, study=unit.study)
