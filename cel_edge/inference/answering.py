"""From a batch of decoded pictures to their predictions: the members, the cascade, then the decision."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..arrays import Indices, Logits
from ..errors import ImageError
from ..images import Picture, Pixels
from ..model.cascade import Outcome, run_cascades
from ..model.decision import Decision, Oddity, Status, decide
from ..model.familiarity import Familiarity, is_grey
from ..model.heads import Head
from ..model.manifest import LAST_MAP, LOGITS, SUMMARY, Manifest, Reading
from . import heatmaps
from .borders import Box, find_picture
from .heatmaps import Heatmap
from .members import Members, Outputs
from .prediction import Finding, Prediction

_Ran = Sequence[tuple[Outputs, int]]  # for each member that ran on an image, its outputs and the image's row


def check_kind(picture: Picture, reading: Reading) -> None:
    """Refuse a picture that the checks on its pixels might pass, although it is not what the model knows."""
    if picture.for_processing and not reading.for_processing:
        raise ImageError(
            "the DICOM image is marked FOR PROCESSING, and this model was not fitted on such raw images; "
            "send the one marked FOR PRESENTATION",
            "for_processing",
        )


def shown_box(pixels: Pixels, reading: Reading) -> Box:
    """The part of a decoded picture that the members are shown."""
    return find_picture(pixels) if reading.trim_borders else Box(0, pixels.shape[0], 0, pixels.shape[1])


@dataclass(frozen=True)
class Answerer:
    manifest: Manifest
    model_hash: str
    heads: tuple[Head, ...]
    familiarity: Familiarity | None
    keep_unfamiliar: bool

    def answer(
        self, members: Members, images: Sequence[tuple[str | None, Picture]], heatmap: bool, uid: bool
    ) -> list[Prediction]:
        """`images` holds the path and the picture of each."""
        boxes = [shown_box(picture.pixels, self.manifest.reading) for _, picture in images]
        pixels = [box.cut(picture.pixels) for box, (_, picture) in zip(boxes, images, strict=True)]
        primary = members.primary(pixels, self.familiarity is not None, heatmap)
        complements: list[Outputs] = []

        def ask_complements(hard: Indices) -> list[Logits]:
            shared = {name: output[hard] for name, output in primary.items()}
            complements.extend(members.complements([pixels[row] for row in hard], shared, heatmap))
            return [outputs[LOGITS] for outputs in complements]

        outcomes = run_cascades([head.cascade for head in self.heads], primary[LOGITS], ask_complements)
        distances, oddities = self._check(primary, pixels)
        decisions = [decide(head, each, oddities) for head, each in zip(self.heads, outcomes, strict=True)]

        results = []
        place_among_hard = 0
        for row, (path, picture) in enumerate(images):
            ran = [(primary, row)]
            if not outcomes[0].early_exit[row]:
                ran += [(outputs, place_among_hard) for outputs in complements]
                place_among_hard += 1
            # An image is ok only if every head is, so the first head that is not speaks for it.
            worst = next((each for each in decisions if each.statuses[row] != "ok"), decisions[0])
            answer = _Answer()
            if worst.statuses[row] != "unfamiliar" or self.keep_unfamiliar:
                maps = self._heatmaps(members, ran, decisions, row, boxes[row], picture) if heatmap else None
                answer = self._fill(outcomes, decisions, row, maps)
            elif self.manifest.findings is not None:
                answer.findings = dict.fromkeys(self.manifest.classes, Finding("unfamiliar", None, None))
            results.append(
                Prediction(
                    path=path,
                    status=worst.statuses[row],
                    label=answer.label,
                    confidence=answer.confidence,
                    primary_margin=min(float(outcome.primary_margin[row]) for outcome in outcomes),
                    members_run=len(ran),
                    probabilities=answer.probabilities,
                    model=self.model_hash,
                    distance=distances[row],
                    findings=answer.findings,
                    frame=picture.frame,
                    reason=worst.reasons[row],
                    uid=picture.instance_uid if uid else None,
                    study=picture.study_uid if uid else None,
                    heatmap=answer.heatmap,
                )
            )
        return results

    def _check(
        self, primary: Outputs, pixels: Sequence[Pixels]
    ) -> tuple[Sequence[float | None], list[Oddity | None]]:
        if self.familiarity is None:
            return [None] * len(pixels), [None] * len(pixels)
        distances = self.familiarity.distance(primary[SUMMARY])
        grey = [self.familiarity.needs_colour and is_grey(each) for each in pixels]
        return distances.tolist(), self.familiarity.oddities(primary[SUMMARY], distances, grey)

    def _fill(
        self, outcomes: list[Outcome], decisions: list[Decision], row: int, maps: list[Heatmap] | None
    ) -> "_Answer":
        classes = self.manifest.classes
        if self.manifest.findings is None:
            probabilities = outcomes[0].probabilities[row].tolist()
            best = int(decisions[0].labels[row])
            return _Answer(
                label=classes[best],
                confidence=probabilities[best],
                probabilities=dict(zip(classes, probabilities, strict=True)),
                heatmap=maps[0] if maps else None,
            )
        chances = [float(outcome.probabilities[row, 1]) for outcome in outcomes]
        findings = {}
        for index, (name, decision) in enumerate(zip(classes, decisions, strict=True)):
            status: Status = decision.statuses[row]
            present = bool(decision.labels[row])
            findings[name] = Finding(
                status, present, chances[index], maps[index] if maps else None, reason=decision.reasons[row]
            )
        likeliest = chances.index(max(chances))
        return _Answer(findings=findings, heatmap=maps[likeliest] if maps else None)

    def _heatmaps(
        self, members: Members, ran: _Ran, decisions: list[Decision], row: int, box: Box, picture: Picture
    ) -> list[Heatmap]:
        """For each head: the evidence for its label, or for a finding the evidence that it is present."""
        drawn = []
        for head, decision in zip(self.heads, decisions, strict=True):
            target = np.zeros(self.manifest.outputs, np.float32)
            if head.name is None:
                target[decision.labels[row]] = 1
            else:
                target[head.columns] = (-1, 1)
            maps = [
                members.heatmap(index, outputs[LAST_MAP][place], target)
                for index, (outputs, place) in enumerate(ran)
            ]
            combined = heatmaps.combine(maps, head.cascade.weights[: len(maps)], members.size)
            drawn.append(_with_bars(combined, box, picture.pixels))
        return drawn


@dataclass
class _Answer:
    """The fields of a prediction that an unfamiliar image leaves empty."""

    label: str | None = None
    confidence: float | None = None
    probabilities: dict[str, float] | None = None
    findings: dict[str, Finding] | None = None
    heatmap: Heatmap | None = None


def _with_bars(heatmap: Heatmap, box: Box, whole: Pixels) -> Heatmap:
    """A heatmap of `box`, as one of the whole picture."""
    height, width = whole.shape[:2]
    if box == Box(0, height, 0, width):
        return heatmap
    canvas = np.zeros((height, width), np.float32)
    inside = cv2.resize(heatmap, (box.right - box.left, box.bottom - box.top))
    canvas[box.top : box.bottom, box.left : box.right] = inside
    resized = np.asarray(cv2.resize(canvas, heatmap.shape[::-1]), np.float32)
    return resized / resized.max() if resized.any() else resized
