"""Train a Complementary Ensemble in PyTorch and export it as a model folder."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cel_edge.errors import require
from cel_edge.progress import LOGGED, Progress
from cel_edge.system.files import StrPath

from .publish.summary import Summary
from .settings import Settings, TrainKeywords

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Settings", "Summary", "train"]


def train(
    data: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = LOGGED,
    **settings: "Unpack[TrainKeywords]",
) -> Summary:
    """Train on the labelled set `data`, or on several together, and write the model folder `output`.

    `settings` are the fields of `Settings`, which are also the options of `cel-edge train`.
    """
    require("training", "train", "torch", "timm", "onnx", "onnxscript", "sklearn")
    checked = Settings(**settings)
    from .run import run  # only here, so that the command line lists `train` without PyTorch

    sets = [data] if isinstance(data, str | os.PathLike) else data
    return run(sets, output, checked, resume=resume, overwrite=overwrite, progress=progress)
