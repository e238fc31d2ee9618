"""Train a Complementary Ensemble in PyTorch and export it as a model folder."""

from importlib.util import find_spec
from typing import Any

from cel_edge.errors import MissingExtraError, needs_extra
from cel_edge.model import StrPath
from cel_edge.progress import QUIET, Progress

from .settings import Settings
from .summary import Summary

__all__ = ["Settings", "Summary", "train"]


def train(
    data: StrPath,
    output: StrPath,
    *,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = QUIET,
    **settings: Any,
) -> Summary:
    """Train on the labelled set `data` and write the model folder `output`.

    `settings` are the fields of `Settings`, which are also the options of `cel-edge train`.
    """
    if not all(map(find_spec, ("torch", "timm", "onnx", "onnxscript", "sklearn"))):
        raise MissingExtraError(needs_extra("training", "train"))
    from .pipeline import run  # only here, so that the command line lists `train` without PyTorch

    return run(data, output, Settings(**settings), resume=resume, overwrite=overwrite, progress=progress)
