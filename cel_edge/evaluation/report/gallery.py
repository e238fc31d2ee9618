"""The report's pictures: where the model looks for each class or finding, and its most confident errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Indices
from ...datasets import Sample
from ...images import ReadOptions
from ...inference.classifier import Classifier
from ...inference.heatmaps import Heatmap, overlay
from ...inference.preprocess import preprocess
from ...model.manifest import PixelInput
from ...progress import Progress
from ...results.overlays import jpeg_of
from ..graded import Graded, Workings
from ..measures.figures import Question
from .subjects import Subject

# The networks run again for each heatmap, so their number is bounded whatever the size of the set.
_SUBJECTS = 10
_ERRORS = 12
_AVERAGED = 32
_SIDE = 192  # px


@dataclass(frozen=True)
class Shown:
    """One answer. Its image, and the same under a heatmap if the model has them, are JPEG files."""

    name: str
    finding: str | None
    label: str
    said: str
    status: str
    confidence: float
    margin: float  # the primary's
    picture: bytes
    blended: bytes | None


@dataclass(frozen=True)
class Attention:
    """A row of the paper's Figure 2."""

    name: str
    mean: bytes | None  # the heatmap alone
    averaged: int
    high: Shown
    low: Shown


@dataclass(frozen=True)
class Gallery:
    subjects: list[Attention]
    errors: list[Shown]
    heatmaps: bool


@dataclass(frozen=True)
class Illustrator:
    """Chooses answers to show, by their place in `graded`, and draws them."""

    classifier: Classifier
    read: ReadOptions
    samples: Sequence[Sample]
    question: Question
    graded: Graded
    workings: Workings

    def gallery(self, subjects: Sequence[Subject], progress: Progress) -> Gallery:
        graded = self.graded
        right = graded.right
        members = {s: np.flatnonzero((graded.heads == s.head) & (graded.labels == s.label)) for s in subjects}
        weakest = sorted(subjects, key=lambda subject: right[members[subject]].mean())[:_SUBJECTS]
        shown = [subject for subject in subjects if subject in weakest]
        # A heatmap is the evidence for the answer, so only right answers show what a class looks like.
        averaged = {subject: _spread(members[subject][right[members[subject]]]) for subject in shown}
        wrong = np.flatnonzero(~right)
        errors = wrong[np.argsort(-graded.confidence[wrong], kind="stable")[:_ERRORS]].tolist()
        maps = {}
        if self.classifier.model.manifest.heatmaps:
            maps = self._heatmaps(errors + [at for chosen in averaged.values() for at in chosen], progress)
        return Gallery(
            subjects=[
                self._attention(
                    subject.name, members[subject], [maps[at] for at in averaged[subject] if maps]
                )
                for subject in shown
            ],
            errors=[self._show(at, maps.get(at)) for at in errors],
            heatmaps=bool(maps),
        )

    def _heatmaps(self, answers: Sequence[int], progress: Progress) -> dict[int, Heatmap]:
        """An image runs once, however many of its findings are shown."""
        by_row: dict[int, list[int]] = {}
        for at in answers:
            by_row.setdefault(int(self.graded.rows[at]), []).append(at)
        sources = (self.samples[row].source for row in by_row)
        results = self.classifier.predict_many(
            sources, bits=self.read.bits, crop=self.read.crop, heatmap=True
        )
        maps = {}
        for result, row in zip(progress.track(results, "Heatmaps", len(by_row)), by_row, strict=True):
            for at in by_row[row]:
                finding = self.question.finding(self.graded.heads[at])
                heatmap = result.findings[finding].heatmap if result.findings and finding else result.heatmap
                if heatmap is None:
                    raise self.samples[row].changed(result.error)
                maps[at] = heatmap
        return maps

    def _attention(self, name: str, members: Indices, maps: Sequence[Heatmap]) -> Attention:
        mean = None
        alone = None
        if maps:
            total = np.sum(maps, axis=0)
            mean = total / (total.max() or 1)
            alone = jpeg_of(overlay(np.full((_SIDE, _SIDE), 128, np.uint8), mean))
        by_margin = members[np.argsort(self.workings.primary_margin[members], kind="stable")].tolist()
        return Attention(
            name, alone, len(maps), self._show(by_margin[-1], mean), self._show(by_margin[0], mean)
        )

    def _show(self, at: int, heatmap: Heatmap | None) -> Shown:
        answer = self.graded.where(np.array([at]))
        sample = self.samples[answer.rows[0]]
        pixels = preprocess(sample.pixels(_SIDE, False, self.read), PixelInput(size=_SIDE, channels=3))
        return Shown(
            name=sample.name if sample.frame is None else f"{sample.name}, frame {sample.frame}",
            finding=self.question.finding(answer.heads[0]),
            label=self.question.classes[answer.labels[0]],
            said=self.question.classes[answer.said[0]],
            status=str(answer.statuses[0]),
            confidence=float(answer.confidence[0]),
            margin=float(self.workings.primary_margin[at]),
            picture=jpeg_of(pixels),
            blended=None if heatmap is None else jpeg_of(overlay(pixels, heatmap)),
        )


def _spread(rows: Indices) -> list[int]:
    """Evenly through the class, so that one patient's files, which lie together, do not decide."""
    return [int(rows[at]) for at in np.linspace(0, len(rows) - 1, min(len(rows), _AVERAGED), dtype=int)]
