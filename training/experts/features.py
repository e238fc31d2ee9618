"""Run an expert's frozen backbone over the images, once, and keep the result for a resumed run."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from cel_edge.arrays import Indices
from cel_edge.images import Pixels
from cel_edge.progress import Progress

from ..loop.device import computes_in_bfloat16
from ..loop.workspace import Workspace
from ..networks.backbones import to_images
from ..networks.expert import Encoder

Features = NDArray[np.float32]  # images × the encoder's width

_PART = 64  # images between two saves
_CPU_BATCH = 4  # more would outgrow the processor's cache
_GPU_BATCH = 16


def extract(encoder: Encoder, pixels: Pixels, device: torch.device) -> Features:
    """The features of N×H×W×C pixels. `encoder` is on `device`."""
    parts = []
    for batch in torch.split(torch.from_numpy(pixels), _CPU_BATCH if device.type == "cpu" else _GPU_BATCH):
        with torch.no_grad():
            with torch.autocast("cpu", torch.bfloat16, enabled=computes_in_bfloat16(device)):
                maps = encoder.maps(to_images(batch.to(device)))
            parts.append(encoder.pool([each.float() for each in maps]))
    return torch.cat(parts).cpu().numpy()


def cached_features(
    encoder: Encoder,
    member: int,
    rows: Indices,
    pixels: Callable[[Indices], Pixels],
    device: torch.device,
    workspace: Workspace,
    progress: Progress,
) -> Features:
    """The features of `rows`. Each part is saved as it is made, and a resumed run finds it again."""
    parts = np.array_split(rows, math.ceil(len(rows) / _PART))
    features = []
    encoder.to(device)
    for number, part in enumerate(progress.track(parts, f"Expert {encoder.name}", len(parts))):
        saved = workspace.load_features(member, number)
        # A run that moved between a CPU and a GPU may have chosen other images.
        if saved is None or saved["rows"] != part.tolist():
            saved = {
                "rows": part.tolist(),
                "features": torch.from_numpy(extract(encoder, pixels(part), device)),
            }
            workspace.save_features(member, number, saved)
        features.append(saved["features"].numpy())
    encoder.cpu()
    return np.concatenate(features)
