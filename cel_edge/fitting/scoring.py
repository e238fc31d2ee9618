"""Run every member on a set of images once, for training, tuning and evaluation to work from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Logits
from ..datasets import Sample
from ..errors import ImageError
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..model.familiarity import Summaries
from ..progress import Progress


@dataclass(frozen=True)
class Scores:
    logits: Logits  # members × images × classes
    summaries: Summaries  # images × features, or empty unless asked for


def score(
    classifier: Classifier,
    samples: Sequence[Sample],
    read: ReadOptions,
    progress: Progress,
    *,
    complements: bool = True,
    summaries: bool = False,
) -> Scores:
    """Score samples that a survey has found readable."""
    sources = (sample.source for sample in samples)
    results = classifier.score_many(sources, read, complements=complements, summaries=summaries)
    logits, pooled = [], []
    for result, sample in zip(progress.track(results, "Scoring", len(samples)), samples, strict=True):
        if isinstance(result, ImageError):
            raise sample.changed(result)
        logits.append(result.logits)
        if result.summary is not None:
            pooled.append(result.summary)
    return Scores(np.stack(logits, axis=1), np.array(pooled, np.float32))
