"""Run every member on a set of images once, for training, tuning and evaluation to work from."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Indices, Logits, Mask
from ..datasets import Sample
from ..errors import DataError, ImageError
from ..images import Pixels, ReadOptions, decode
from ..inference.answering import check_kind, shown_box
from ..inference.classifier import Classifier
from ..model.familiarity import Summaries, is_grey
from ..model.manifest import LOGITS, SUMMARY
from ..progress import Progress
from ..system.parallel import ordered_map


@dataclass(frozen=True)
class Scores:
    logits: Logits  # members × images × outputs
    summaries: Summaries  # images × features, of which there are none unless they were asked for
    grey: Mask

    def of(self, rows: Indices | Mask) -> "Scores":
        return Scores(self.logits[:, rows], self.summaries[rows], self.grey[rows])


def shown_pixels(classifier: Classifier, sample: Sample, read: ReadOptions, any_kind: bool = False) -> Pixels:
    """What `predict` would show the members of a sample that a survey has found readable."""
    members = classifier.members
    reading = classifier.model.manifest.reading
    try:
        picture = decode(sample.source, size=members.size, grey=members.grey, options=read)
    except ImageError as error:
        raise sample.changed(error) from error
    try:
        if not any_kind:
            check_kind(picture, reading)
    except ImageError as error:
        raise DataError(f"{sample.name}: {error}", error.cause) from error
    return shown_box(picture.pixels, reading).cut(picture.pixels)


def score(
    classifier: Classifier,
    samples: Sequence[Sample],
    read: ReadOptions,
    progress: Progress,
    *,
    complements: bool = True,
    summaries: bool | None = None,
    any_kind: bool = False,
    swap_colours: bool = False,
) -> Scores:
    """Score samples that a survey has found readable.

    What `read` leaves open is as the model remembers it. By default there are summaries if it checks them.
    `any_kind` also takes the raw DICOM images that `predict` would refuse. `swap_colours` swaps red
    and blue.
    """
    members = classifier.members
    read = classifier.model.read_options(read.bits, read.crop)
    with_summaries = classifier.familiarity is not None if summaries is None else summaries

    def score_batch(start: int) -> Scores:
        pixels = [
            shown_pixels(classifier, sample, read, any_kind)
            for sample in samples[start : start + members.batch]
        ]
        if swap_colours:
            pixels = [each if each.ndim == 2 else each[..., ::-1].copy() for each in pixels]
        primary = members.primary(pixels, with_summaries)
        logits = members.all_logits(pixels, primary) if complements else primary[LOGITS][None]
        pooled = primary[SUMMARY] if with_summaries else np.empty((len(pixels), 0), np.float32)
        return Scores(logits, pooled, np.array([is_grey(each) for each in pixels]))

    parts: list[Scores] = []

    def scored(part: Scores) -> Mask:
        parts.append(part)
        return part.grey

    batches = ordered_map(score_batch, range(0, len(samples), members.batch), classifier.threads)
    images = itertools.chain.from_iterable(map(scored, batches))
    grey = np.array(list(progress.track(images, "Scoring", len(samples))), bool)
    return Scores(
        np.concatenate([part.logits for part in parts], axis=1),
        np.concatenate([part.summaries for part in parts]),
        grey,
    )
