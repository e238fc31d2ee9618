"""cel-edge quantize"""

from typing import Any

import click

from .. import quantizing
from .options import data_options, model_output
from .terminal import TerminalProgress, show

_EXAMPLE = """\b
Example:
  cel-edge quantize my-model my-images/ -o my-model-int8
"""


@click.command(short_help="Make a smaller INT8 copy of a model.", epilog=_EXAMPLE)
@click.argument("model")
@click.argument("data")
@model_output
@click.option(
    "--force", is_flag=True, help="Write it even if it is worse, or there are too few images to tell."
)
@data_options
def quantize(model: str, data: str, output: str, **options: Any) -> None:
    """Make an INT8 copy of a model, and judge it beside the original.

    MODEL is a model folder or the name of a shipped model. DATA is a labelled set: some of its images set
    the ranges of the integers, and the others show whether labels and `ok` results are as good as before.
    """
    result = quantizing.quantize(model, data, output, progress=TerminalProgress(), **options)
    show(*result.lines, f"Wrote model {result.model} to {output}")
