"""cel-edge tune"""

from collections.abc import Sequence
from typing import Any

import click

from .. import tuning
from .options import data_options, model_output, rate
from .terminal import TerminalProgress, show


def _sensitivity(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    if not name:
        raise click.BadParameter(f"{text!r} is not CLASS=RATE, such as PNEUMONIA=0.98")
    return name.strip(), rate(share)


_EXAMPLE = """\b
Example:
  cel-edge tune chest-xray site-images/ -o site-model --sensitivity PNEUMONIA=0.95
"""


@click.command(short_help="Adapt a model to a site's own images.", epilog=_EXAMPLE)
@click.argument("model")
@click.argument("data")
@model_output
@click.option(
    "--sensitivity",
    type=_sensitivity,
    multiple=True,
    metavar="CLASS=RATE",
    help="Find at least this share of a class. Repeat it for several findings.",
)
@click.option(
    "--ok-accuracy",
    type=rate,
    metavar="RATE",
    help="The share of `ok` results that must be right.  [default: the model's]",
)
@click.option("--foreign", metavar="DIR", help="Unlabelled examples of what the model must not answer.")
@click.option("--intended-use", metavar="TEXT", help="A sentence on what the model is for.")
@click.option(
    "--may-differ",
    type=rate,
    metavar="RATE",
    help="Let the primary answer alone more often, while at most this share of labels changes.",
)
@data_options
def tune(
    model: str, data: str, output: str, sensitivity: Sequence[tuple[str, float]], **options: Any
) -> None:
    """Adapt a model to a site's own labelled images, without retraining it.

    MODEL is a model folder or the name of a shipped model. DATA is a folder with a folder for each class,
    or a sheet of paths and labels. The new model keeps the promise of `ok` on them, or withholds `ok`.
    """
    result = tuning.tune(
        model, data, output, sensitivity=dict(sensitivity), progress=TerminalProgress(), **options
    )
    show(*result.lines, f"Wrote model {result.model} to {output}")
