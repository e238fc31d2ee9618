"""Train a Complementary Ensemble in PyTorch and export it as a model folder."""

from importlib.util import find_spec
from typing import Any

from cel_edge.errors import MissingExtraError, needs_extra
from cel_edge.progress import LOGGED, Progress
from cel_edge.system.files import StrPath

from .publish.summary import Summary
from .settings import Settings

__all__ = ["Settings", "Summary", "train"]


def train(
    data: StrPath,
    output: StrPath,
    *,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = LOGGED,
    **settings: Any,
) -> Summary:
    """Train on the labelled set `data` and write the model folder `output`.

    `settings` are the fields of `Settings`, which are also the options of `cel-edge train`.
    """
    if not all(map(find_spec, ("torch", "timm", "onnx", "onnxscript", "sklearn"))):
        raise MissingExtraError(needs_extra("training", "train"))
    from .run import run  # only here, so that the command line lists `train` without PyTorch

    return run(data, output, Settings(**settings), resume=resume, overwrite=overwrite, progress=progress)
