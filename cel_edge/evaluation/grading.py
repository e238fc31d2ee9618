"""Run a model on the units of an evaluation, and put its answers beside the truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Mask
from ..datasets import Sample
from ..errors import DataError
from ..fitting.answers import replay
from ..fitting.scoring import score
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..inference.exam import Exam, answer_for_file
from ..inference.prediction import Prediction
from ..model.cascade import margin
from ..model.heads import Head
from ..progress import Progress
from .graded import Graded, Workings, grade
from .units import Units


class Answered(NamedTuple):
    graded: Graded
    workings: Workings | None  # exams have none, since the members answer single images
    failed: list[tuple[Sample, str]]  # the files that made an exam an error


def answer(classifier: Classifier, units: Units, read: ReadOptions, progress: Progress) -> Answered:
    if (units.targets < 0).all():
        raise DataError(
            "the labels do not say whether any of the model's findings is present in these images"
        )
    if units.per is None:
        scores = score(classifier, [sample for (sample,) in units.samples], read, progress)
        return Answered(*grade(replay(classifier, scores, units.targets, units.patients)), [])
    results, failed = _exam_results(classifier, units, read, progress)
    known = (units.targets >= 0) & np.array([[result.status != "error"] for result in results])
    if not known.any():
        raise DataError(f"none of the exams can be read whole ({failed[0][0].name}: {failed[0][1]})")
    return Answered(_grade_exams(classifier, units, results, known), None, failed)


def _exam_results(
    classifier: Classifier, units: Units, read: ReadOptions, progress: Progress
) -> tuple[list[Prediction], list[tuple[Sample, str]]]:
    """The rows that `predict` gives with `per`, and the files that made any of them an error."""
    sources = [sample.source for samples in units.samples for sample in samples]
    by_file = classifier.predict_each(sources, bits=read.bits, crop=read.crop)
    results = []
    failed = []
    for samples in progress.track(units.samples, "Scoring exams", len(units.samples)):
        exam = Exam(classifier.heads)
        for sample in samples:
            own = answer_for_file(next(by_file), classifier.heads)
            if own.error is not None:
                failed.append((sample, own.error))
            exam.add(own)
        results.append(exam.result())
    return results, failed


def _grade_exams(classifier: Classifier, units: Units, results: Sequence[Prediction], known: Mask) -> Graded:
    heads, rows = np.nonzero(known.T)
    answers = [
        _exam_answer(results[row], classifier.heads[head])
        for head, row in zip(heads.tolist(), rows.tolist(), strict=True)
    ]
    statuses = np.array([status for status, _, _ in answers])
    probabilities = np.array([chances for _, _, chances in answers])
    return Graded(
        rows=rows,
        heads=heads,
        labels=units.targets[rows, heads],
        patients=units.patients[rows],
        probabilities=probabilities,
        said=np.array([said for _, said, _ in answers], np.intp),
        certainty=margin(probabilities),
        uncertain=statuses == "uncertain",
        unfamiliar=statuses == "unfamiliar",
    )


def _exam_answer(result: Prediction, head: Head) -> tuple[str, int, list[float]]:
    """The status, the class and the probabilities of one head."""
    if result.findings is not None and head.name is not None:
        finding = result.findings[head.name]
        assert finding.probability is not None
        return finding.status, int(bool(finding.present)), [1 - finding.probability, finding.probability]
    assert result.label is not None and result.probabilities is not None
    return result.status, head.classes.index(result.label), list(result.probabilities.values())
