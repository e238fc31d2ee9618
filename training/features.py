"""The output of a frozen trunk for every image, on disk, so that tails train without running it again."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cel_edge.errors import writing

from .networks import Network
from .trunk import Trunk, intercept

Features = NDArray[np.float32]  # images × the trunk's shape

_FILE = "features"


def write_features(network: Network, trunk: Trunk, batches: Iterable[Tensor], folder: Path) -> None:
    with writing(folder), (folder / _FILE).open("wb") as file, torch.no_grad():

        def store(features: Tensor) -> Tensor:
            file.write(features.cpu().numpy().tobytes())
            return features[:1]  # nobody wants what the tail makes of it

        with intercept(network.eval(), trunk.end, store):
            for images in batches:
                network.last_map(images)


def map_features(trunk: Trunk, folder: Path) -> Features:
    return np.memmap(folder / _FILE, np.float32, "r").reshape(-1, *trunk.shape)
