"""Give a network the cached images, or their cached trunk features, on the training device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cel_edge.arrays import Indices
from cel_edge.model.manifest import PixelInput

from ..networks.backbones import Network, to_images
from ..networks.trunk import Trunk, intercept
from .cache import PixelCache
from .features import Features

_SCORING_PIXELS = 16 * 224 * 224


@dataclass(frozen=True)
class Feed:
    cache: PixelCache
    trunk: Trunk
    device: torch.device
    features: Features | None = None

    @contextmanager
    def batch(self, network: Network, spec: PixelInput, rows: Indices) -> Iterator[Tensor]:
        """What to call `network` with, for the logits of `rows`."""
        if (features := self.features) is None:
            yield self.images(spec, rows)
        else:
            # A backbone cannot be entered halfway, so its trunk runs on one image and is overruled.
            with intercept(network, self.trunk.end, lambda _: self.on_device(features[rows])):
                yield self.images(spec, rows[:1])

    def images(self, spec: PixelInput, rows: Indices) -> Tensor:
        return to_images(self.on_device(self.cache.read(spec, rows)))

    def on_device(self, array: np.ndarray) -> Tensor:
        """From pinned memory, so that the CPU gathers the next batch while the GPU works on this one."""
        tensor = torch.from_numpy(array)
        if self.device.type == "cuda":
            tensor = tensor.pin_memory()
        return tensor.to(self.device, non_blocking=True)


def scoring_batches(spec: PixelInput, rows: Indices) -> list[Indices]:
    step = max(1, min(256, _SCORING_PIXELS // spec.size**2))
    return [rows[start : start + step] for start in range(0, len(rows), step)]
