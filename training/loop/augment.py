"""Random changes to a batch of training images, made on the batch's own device.

Images are N×C×H×W, from 0 to 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..settings import Augment
from . import device_effects as effects
from .device_effects import between


class _Ranges(NamedTuple):
    degrees: float
    zoom: tuple[float, float]  # the side of the part that is shown, as a share of the whole
    stretch: float
    shift: float  # as a share of the side
    # The next three are natural logarithms of factors.
    gamma: float
    contrast: tuple[float, float]
    exposure: tuple[float, float]
    flip: bool
    only_moved: float = 0.0  # the share of a batch that is moved, and otherwise left as it is
    equalised: float = 0.0  # of the rest


# Without dim, flat copies, a chest model takes an underexposed radiograph for pneumonia.
_STANDARD = _Ranges(12, (0.7, 1.1), 0.15, 0.08, 0.4, (-0.7, 0.42), (-0.5, 0.15), flip=False)
_RANGES = {
    "standard": _STANDARD,
    "mirror": _STANDARD._replace(flip=True),
    # Turns give variety enough, and colour is evidence here that the other changes would blur.
    "rotate-flip": _Ranges(
        180, (0.7, 1.1), 0.1, 0.08, 0.25, (-0.25, 0.25), (-0.4, 0.2), flip=True, only_moved=0.5, equalised=0.3
    ),
}
# The share of a batch that is moved, and the share that changes tone. The rest teach how plain images look.
_CHANGED = 0.75


def augment(images: Tensor, kind: Augment) -> Tensor:
    if kind == "none":
        return images
    if kind == "shift":
        return _shift(images)
    ranges = _RANGES[kind]
    count = int(ranges.only_moved * len(images))  # a batch is in random order
    if not count:
        return _change(images, ranges)
    return torch.cat([_move(images[:count], ranges).clamp(0, 1), _change(images[count:], ranges)])


def _change(images: Tensor, ranges: _Ranges) -> Tensor:
    # In the order in which they befall a real picture, each with the share of the batch that it changes.
    changes: list[tuple[Callable[[Tensor], Tensor], float]] = [
        (effects.equalise, ranges.equalised),  # first, since the black corners of a turn would skew it
        (effects.cut_off, 0.25),
        (lambda some: _move(some, ranges), _CHANGED),
        (effects.uneven_light, 0.25),
        (effects.white_balance, 0.4),
        (effects.glare, 0.1),
        (effects.defocus, 0.1),
        (lambda some: _tone(some, ranges), _CHANGED),
        (effects.other_sensor, _CHANGED),
        (effects.contrast_processing, 0.15),
        (effects.collimate, 0.2),
        (effects.marker, 0.12),
    ]
    images = images.clone()
    for change, share in changes:
        if not share:
            continue
        count = int(share * len(images) + torch.rand(()))  # rounded at random, for small batches
        if count:
            rows = torch.randperm(len(images), device=images.device)[:count]
            images[rows] = change(images[rows]).clamp(0, 1)
    return images


def _move(images: Tensor, ranges: _Ranges) -> Tensor:
    def either_way(most: float) -> Tensor:
        return between(images, -most, most).flatten()

    angle = either_way(math.radians(ranges.degrees))
    stretch = either_way(ranges.stretch / 2).exp()
    zoom = between(images, *ranges.zoom).flatten()
    across = zoom * stretch
    down = zoom / stretch
    if ranges.flip:
        across = across.copysign(either_way(1))
    top = torch.stack([across * angle.cos(), -down * angle.sin(), either_way(2 * ranges.shift)], dim=1)
    bottom = torch.stack([across * angle.sin(), down * angle.cos(), either_way(2 * ranges.shift)], dim=1)
    return effects.warp(images, top, bottom)


def _tone(images: Tensor, ranges: _Ranges) -> Tensor:
    images = images ** between(images, -ranges.gamma, ranges.gamma).exp()
    mean = images.mean(dim=(1, 2, 3), keepdim=True)
    images = (images - mean) * between(images, *ranges.contrast).exp() + mean
    return images * between(images, *ranges.exposure).exp()


def _shift(images: Tensor) -> Tensor:
    """Move by up to one whole pixel each way. Interpolation would blur what detail a tiny image has."""
    count, _, height, width = images.shape
    views = functional.pad(images, (1, 1, 1, 1), mode="replicate").unfold(2, height, 1).unfold(3, width, 1)
    down, across = torch.randint(3, (2, count), device=images.device)
    return views[torch.arange(count, device=images.device), :, down, across]
