"""The report's pictures: where the model looks in each class, and its most confident errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...arrays import Indices
from ...datasets import Sample
from ...fitting.answers import Answers
from ...images import Pixels, ReadOptions
from ...inference.classifier import Classifier
from ...inference.heatmaps import Heatmap, overlay
from ...inference.preprocess import preprocess
from ...model.manifest import PixelInput
from ...progress import Progress

# The networks run again for each heatmap, so their number is bounded whatever the size of the set.
_CLASSES, _ERRORS, _AVERAGED = 10, 12, 32
_SIDE = 192  # px


@dataclass(frozen=True)
class Shown:
    """One image, and the same under a heatmap if the model has them. Both are JPEG files."""

    row: int
    name: str
    picture: bytes
    blended: bytes | None


@dataclass(frozen=True)
class Attention:
    """A row of the paper's Figure 2."""

    label: int
    mean: bytes | None  # the heatmap alone
    averaged: int
    high: Shown
    low: Shown


@dataclass(frozen=True)
class Gallery:
    classes: list[Attention]
    errors: list[Shown]
    heatmaps: bool


def make_gallery(
    classifier: Classifier, samples: Sequence[Sample], answers: Answers, read: ReadOptions, progress: Progress
) -> Gallery:
    manifest, right = classifier.model.manifest, answers.right
    members = {label: np.flatnonzero(answers.labels == label) for label in np.unique(answers.labels).tolist()}
    labels = sorted(sorted(members, key=lambda label: right[members[label]].mean())[:_CLASSES])
    # A heatmap is the evidence for the answer, so only right answers show what a class looks like.
    averaged = {label: _spread(members[label][right[members[label]]]) for label in labels}
    wrong = np.flatnonzero(~right)
    errors = wrong[np.argsort(-answers.confidence[wrong], kind="stable")[:_ERRORS]].tolist()

    maps: dict[int, Heatmap] = {}
    if manifest.heatmaps:
        rows = errors + [row for chosen in averaged.values() for row in chosen]
        sources = (samples[row].source for row in rows)
        results = classifier.predict_many(sources, bits=read.bits, crop=read.crop, heatmap=True)
        for result, row in zip(progress.track(results, "Heatmaps", len(rows)), rows, strict=True):
            if result.heatmap is None:
                raise samples[row].changed(result.error)
            maps[row] = result.heatmap

    primary = manifest.members[0].input
    assert isinstance(primary, PixelInput)
    view = PixelInput(size=_SIDE, channels=3, fit=primary.fit)  # the part of the image that a heatmap covers

    def show(row: int, heatmap: Heatmap | None) -> Shown:
        pixels = preprocess(samples[row].pixels(_SIDE, False, read), view)
        blended = None if heatmap is None else _jpeg(overlay(pixels, heatmap))
        return Shown(row, samples[row].name, _jpeg(pixels), blended)

    def attention(label: int) -> Attention:
        mean = alone = None
        if maps and averaged[label]:
            total = np.sum([maps[row] for row in averaged[label]], axis=0)
            mean = total / (total.max() or 1)
            alone = _jpeg(overlay(np.full((_SIDE, _SIDE), 128, np.uint8), mean))
        by_margin = members[label][np.argsort(answers.primary_margin[members[label]], kind="stable")].tolist()
        return Attention(
            label, alone, len(averaged[label]), show(by_margin[-1], mean), show(by_margin[0], mean)
        )

    return Gallery(list(map(attention, labels)), [show(row, maps.get(row)) for row in errors], bool(maps))


def _spread(rows: Indices) -> list[int]:
    """Evenly through the class, so that one patient's files, which lie together, do not decide."""
    return [int(rows[at]) for at in np.linspace(0, len(rows) - 1, min(len(rows), _AVERAGED), dtype=int)]


def _jpeg(pixels: Pixels) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
