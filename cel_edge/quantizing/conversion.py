"""Make an INT8 model that imitates its original on the calibration images. No label is used."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from ..arrays import Floats, Logits
from ..datasets import Sample
from ..errors import ModelError
from ..fitting.answers import replay_heads
from ..fitting.familiarity import with_gates
from ..fitting.scoring import Scores, score, shown_pixels
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..inference.preprocess import preprocess
from ..inference.sessions import Array
from ..model import Model, sha256
from ..model.cascade import margin, softmax
from ..model.familiarity import Summaries, read_familiarity
from ..model.heads import Head
from ..model.manifest import PixelInput
from ..progress import Progress
from .graphs import quantize_graph, shift_logits
from .self_test import with_int8_self_test


def convert(original: Model, samples: Sequence[Sample], read: ReadOptions, progress: Progress) -> Model:
    """Temperatures, β, α and the offsets stay, and keep their meaning, since the logits keep their scale."""

    def scores(model: Model) -> Scores:
        # One thread, since the batches, and with them the last bits, follow the number of threads.
        return score(Classifier(model, device="cpu", threads=1), samples, read, progress)

    before = scores(original)
    model = original
    for index, member in enumerate(original.manifest.members):
        steps = progress.track(samples, f"Calibrating {member.file}", len(samples))
        inputs = _inputs(model, member.input, steps, read)
        name = str(original.folder / member.file)
        content = quantize_graph(model.files[member.file], name, inputs, len(samples))
        model = _with_member(model, index, content)
    if model.manifest.members == original.manifest.members:
        raise ModelError(f"{original.folder}: has no layer that INT8 would make smaller or faster")

    after = scores(model)
    shifted = after.logits.astype(np.float64)
    for index, member in enumerate(original.manifest.members):
        shifts = [
            matched_shift(before.logits[index, :, head.columns], after.logits[index, :, head.columns])
            for head in model.heads
        ]
        shifted[index] += np.concatenate(shifts)
        model = _with_member(model, index, shift_logits(model.files[member.file], np.concatenate(shifts)))

    model = model.with_heads(_matched_heads(model.heads, before.logits, shifted))
    return with_int8_self_test(_with_matched_checks(model, before.summaries, after.summaries))


def _matched_heads(heads: Sequence[Head], before: Logits, after: Logits) -> list[Head]:
    """With thresholds that refer at least as many images as they did."""
    no_labels = np.zeros((before.shape[1], len(heads)), np.intp)
    old_answers = replay_heads(heads, before, no_labels, no_labels[:, 0])
    new_answers = replay_heads(heads, after, no_labels, no_labels[:, 0])
    matched = []
    for head, old, new in zip(heads, old_answers, new_answers, strict=True):
        promise = head.promise
        if promise:
            bars = tuple(
                None if bar is None else matched_uncertain(bar, old.certainty, new.certainty)
                for bar in promise.ok_from
            )
            promise = replace(promise, ok_from=bars)
        below = (
            matched_uncertain(head.uncertain_below, old.margin, new.margin) if head.uncertain_below else 0.0
        )
        matched.append(dataclasses.replace(head, promise=promise, uncertain_below=below))
    return matched


def _with_matched_checks(model: Model, before: Summaries, after: Summaries) -> Model:
    familiarity = read_familiarity(model)
    manifest = model.manifest
    if familiarity is None or manifest.unfamiliar is None:
        return model
    distances = familiarity.distance(before)
    scale = matched_distance(distances, familiarity.distance(after))
    unfamiliar = replace(manifest.unfamiliar, threshold=manifest.unfamiliar.threshold * scale)
    checks = manifest.checks
    if checks:

        def moved(distance: float) -> float:
            return math.sqrt(max(distance**2 + scale**2 - 1, 1e-6)) / scale

        unusual_from = min(1.0, moved(checks.unusual_from))
        checks = replace(checks, unusual_from=unusual_from, usual_distance=moved(checks.usual_distance))
    model = model.changed(replace(manifest, unfamiliar=unfamiliar, checks=checks), {})
    if familiarity.gates is None or not (distances <= 1).any():
        return model
    gates = familiarity.gates.copy()
    gates[:, -2:] += np.median((after - before)[distances <= 1] @ gates[:, :-2].T, axis=0)[:, None]
    return with_gates(model, list(gates))


def matched_shift(before: Array, after: Array) -> Floats:
    """What to add to a member's logits: rounding noise does not average out through a ReLU.

    Close calls count most, since a label can change only there.
    """
    shift: Floats = np.average(before - after, axis=0, weights=1.01 - margin(softmax(before)))
    return shift


def matched_uncertain(threshold: float, before: Floats, after: Floats) -> float:
    """The least threshold, from `threshold` up, that refers as many of the margins `after` as of `before`."""
    referred = np.sort(after)[: np.count_nonzero(before < threshold)]
    return min(1.0, max([threshold, *(referred + 1e-6).tolist()]))


def matched_distance(before: Floats, after: Floats) -> float:
    """Where a distance of 1 now lies. Rounding noise adds about the same to every squared distance.

    Only familiar images count, so that the wrong data cannot make anything familiar.
    """
    added = (after**2 - before**2)[before <= 1]
    return float(np.sqrt(1 + np.median(added))) if len(added) else 1.0


def _inputs(
    model: Model, source: PixelInput | str, samples: Iterable[Sample], read: ReadOptions
) -> Iterator[Array]:
    """What a member is given, an image at a time. A tail's comes from the primary as it is in `model`."""
    classifier = Classifier(model, device="cpu", threads=1)
    members = classifier.members
    for sample in samples:
        pixels = shown_pixels(classifier, sample, read)
        yield (
            members.primary([pixels])[source] if isinstance(source, str) else preprocess(pixels, source)[None]
        )


def _with_member(model: Model, index: int, content: bytes) -> Model:
    members = list(model.manifest.members)
    members[index] = replace(members[index], sha256=sha256(content))
    return model.changed(replace(model.manifest, members=tuple(members)), {members[index].file: content})
