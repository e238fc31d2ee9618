"""Random changes to a batch of training images, made on the batch's own device."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..settings import Augment


class _Ranges(NamedTuple):
    degrees: float
    zoom: tuple[float, float]  # the side of the part that is shown, as a share of the whole
    stretch: float
    shift: float  # as a share of the side
    # The next three are natural logarithms of factors.
    gamma: float
    contrast: tuple[float, float]
    exposure: tuple[float, float] | None = None
    flip: bool = False


_RANGES = {
    # Without dim, flat copies, a chest model takes an underexposed radiograph for pneumonia.
    "standard": _Ranges(12, (0.7, 1.1), 0.15, 0.08, gamma=0.4, contrast=(-0.7, 0.42), exposure=(-0.5, 0.15)),
    "rotate-flip": _Ranges(180, (0.7, 1.1), 0.1, 0.08, gamma=0.25, contrast=(-0.25, 0.25), flip=True),
}
_MOST_NOISE = 0.05  # a standard deviation


def augment(images: Tensor, kind: Augment) -> Tensor:
    """`images` is N×C×H×W, from 0 to 1."""
    if kind == "none":
        return images
    if kind == "shift":
        return _shift(images)
    ranges = _RANGES[kind]

    def either_way(most: float) -> Tensor:
        return (torch.rand(len(images), device=images.device) * 2 - 1) * most

    def between(low: float, high: float) -> Tensor:
        return (low + high) / 2 + either_way((high - low) / 2)

    def factor(low: float, high: float) -> Tensor:
        return between(low, high).exp().view(-1, 1, 1, 1)

    angle, stretch = either_way(math.radians(ranges.degrees)), either_way(ranges.stretch / 2).exp()
    zoom = between(*ranges.zoom)
    across, down = zoom * stretch, zoom / stretch
    if ranges.flip:
        across = across.copysign(either_way(1))
    top = torch.stack([across * angle.cos(), -down * angle.sin(), either_way(2 * ranges.shift)], dim=1)
    bottom = torch.stack([across * angle.sin(), down * angle.cos(), either_way(2 * ranges.shift)], dim=1)
    grid = functional.affine_grid(torch.stack([top, bottom], dim=1), list(images.shape), align_corners=False)
    images = functional.grid_sample(images, grid, align_corners=False)
    images = images ** factor(-ranges.gamma, ranges.gamma)
    mean = images.mean(dim=(1, 2, 3), keepdim=True)
    images = (images - mean) * factor(*ranges.contrast) + mean
    return _other_sensor((images * factor(*ranges.exposure) if ranges.exposure else images).clamp(0, 1))


def _other_sensor(images: Tensor) -> Tensor:
    """Softer or sharper, and noisier. Without this, a little grain turns a chest model's diagnoses."""
    count, channels, height, width = images.shape
    softness, grain = torch.rand(2, count, 1, 1, 1, device=images.device)
    box = images.new_full((channels, 1, 3, 3), 1 / 9)
    soft = functional.conv2d(functional.pad(images, (1, 1, 1, 1), mode="replicate"), box, groups=channels)
    noise = torch.randn(count, 1, height, width, device=images.device) * (_MOST_NOISE * grain**2)
    return torch.clamp(images.lerp(soft, 2 * softness - 1) + noise, 0, 1)


def _shift(images: Tensor) -> Tensor:
    """Move by up to one whole pixel each way. Interpolation would blur what detail a tiny image has."""
    count, _, height, width = images.shape
    views = functional.pad(images, (1, 1, 1, 1), mode="replicate").unfold(2, height, 1).unfold(3, width, 1)
    down, across = torch.randint(3, (2, count), device=images.device)
    return views[torch.arange(count, device=images.device), :, down, across]
