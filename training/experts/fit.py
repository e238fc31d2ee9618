"""Fit every expert of a run, after the primary has shown which images are hard."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from cel_edge.arrays import Indices, Logits
from cel_edge.errors import TrainingError
from cel_edge.images import Pixels

from ..algorithm import site_repeats
from ..loop.augment import augment
from ..loop.fit import Trainer
from ..networks.backbones import to_images
from ..networks.expert import Encoder, Expert, Head
from ..plan import ExpertPlan
from .features import cached_features
from .head import fit_head
from .selection import choose_images

# The hard images are also the likeliest to have wrong labels, so they count for only a little more.
_EMPHASIS = 1.5
# A backbone takes about a tenth of a second for an image on a CPU. On a GPU, the head's fit is the limit.
_MOST_ON_CPU = 1500
_MOST_ON_GPU = 6000
_LEAST_PER_CLASS = 10


class ExpertStart(NamedTuple):
    encoder: Encoder
    head: Head | None = None  # that of the model which the run starts from


@dataclass(frozen=True)
class FittedExpert:
    network: Expert
    plan: ExpertPlan
    rows: Indices  # the images that its head was fitted on
    out_of_fold: Logits  # for each of them


def fit_experts(
    trainer: Trainer, starts: Sequence[ExpertStart], primary: Logits, patients: Indices, sites: Indices
) -> list[FittedExpert]:
    """`primary`, `patients` and `sites` have the primary's logits and two ids for each training image."""
    device = trainer.feed.device
    targets = trainer.targets[trainer.train]
    ease = targets.of_right_answers(targets.probabilities(primary)).min(axis=1)
    most = max(_MOST_ON_CPU if device.type == "cpu" else _MOST_ON_GPU, _LEAST_PER_CLASS * targets.outputs)
    chosen = choose_images(targets, sites, ease, most, trainer.plan.seed)
    rows = trainer.train[chosen]
    margins = targets.margins(primary)[chosen]
    # A head that knows only clean pictures reads another device's tone and framing as disease. Changed ones
    # cure that, and a set with images to spare can afford what they cost in evidence.
    changed = targets.heads == 1 and len(trainer.train) > _MOST_ON_CPU

    fitted = []
    plans = zip(trainer.plan.experts, starts, strict=True)
    for member, (plan, start) in enumerate(plans, start=len(trainer.plan.networks)):
        pixels = partial(_pixels, trainer, plan, changed)
        features = cached_features(
            start.encoder, member, rows, pixels, device, trainer.workspace, trainer.progress
        )
        if not np.isfinite(features).all():
            raise TrainingError(f"{plan.backbone} gives features that are not finite; choose another expert")
        emphasis = site_repeats(sites[chosen]).astype(np.float64)
        if plan.threshold is not None:
            emphasis[margins <= plan.threshold] *= _EMPHASIS
        head, out_of_fold = fit_head(features, targets[chosen], emphasis, patients[chosen], start.head)
        fitted.append(FittedExpert(Expert(start.encoder, head), plan, rows, out_of_fold))
    return fitted


def _pixels(trainer: Trainer, plan: ExpertPlan, changed: bool, rows: Indices) -> Pixels:
    """The changes follow from the seed and the rows, so that a resumed run makes the same."""
    pixels = trainer.feed.cache.read(plan.input, rows)
    if not changed:
        return pixels
    rng = np.random.default_rng([trainer.plan.seed, rows[0]])
    order = rng.permutation(len(rows))  # `augment` takes a batch in random order
    with torch.random.fork_rng([]):
        torch.manual_seed(rng.integers(2**62))
        images = augment(to_images(torch.from_numpy(pixels[order])), trainer.plan.primary.augment)
    changed_pixels: Pixels = (images * 255).round().byte().permute(0, 2, 3, 1).numpy()[np.argsort(order)]
    return changed_pixels
