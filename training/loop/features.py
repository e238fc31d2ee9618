"""The output of a frozen trunk for every image, on disk, so that tails train without running it again."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cel_edge.model.manifest import PixelInput
from cel_edge.system.files import whole_file

from ..networks.backbones import Network
from ..networks.trunk import Trunk, intercept

Features = NDArray[np.float32]  # images × the trunk's shape

_FILE = "features"


class _Stored(Exception):
    """Ends a forward pass at the trunk."""


def tail_runs_alone(network: Network, trunk: Trunk, spec: PixelInput) -> bool:
    """Whether the tail takes a batch although the trunk saw one image. A few transformers' do not."""
    try:
        with torch.no_grad(), intercept(network.eval(), trunk.end, lambda _: torch.zeros(3, *trunk.shape)):
            return len(network(torch.zeros(1, spec.channels, spec.size, spec.size))) == 3
    except RuntimeError:
        return False


def has_features(folder: Path) -> bool:
    return (folder / _FILE).exists()


def write_features(network: Network, trunk: Trunk, batches: Iterable[Tensor], folder: Path) -> None:
    def store(features: Tensor) -> Tensor:
        file.write(features.cpu().numpy().tobytes())
        raise _Stored

    with whole_file(folder / _FILE) as file, torch.no_grad(), intercept(network.eval(), trunk.end, store):
        for images in batches:
            with suppress(_Stored):
                network(images)


def map_features(trunk: Trunk, folder: Path) -> Features:
    return np.memmap(folder / _FILE, np.float32, "r").reshape(-1, *trunk.shape)
