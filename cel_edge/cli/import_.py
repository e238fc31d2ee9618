"""cel-edge import"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from ..errors import SettingError
from ..importing import Network, import_networks
from ..importing.description import ChannelOrder, Fit, Interpolation, Layout, OutputKind
from ..importing.run import PRIMARY_WEIGHT
from .options import model_output, numbers
from .terminal import show


def _classes(text: str) -> list[str]:
    if not text.startswith("@"):
        return [name.strip() for name in text.split(",")]
    try:
        return [name.strip() for name in Path(text[1:]).read_text("utf-8-sig").rstrip().splitlines()]
    except (OSError, UnicodeError) as error:
        raise click.BadParameter(f"{text[1:]} cannot be read ({error})") from None


def _per_file(name: str, metavar: str, parse: Callable[[str], Any], help: str) -> Callable[[Any], Any]:
    def value(text: str) -> Any:
        return None if text == "-" else parse(text)

    return click.option(name, type=value, multiple=True, metavar=metavar, help=help)


def _choice(name: str, kind: Any, help: str) -> Callable[[Any], Any]:
    return _per_file(name, "|".join(get_args(kind)), click.Choice(get_args(kind), case_sensitive=False), help)


_EXAMPLES = """\b
Examples:
  cel-edge import best.onnx -o my-model      (from Ultralytics, whose files say the rest)
  cel-edge import net.onnx -o my-model --classes NORMAL,PNEUMONIA --outputs logits \\
      --channels rgb --scale 1 --mean 0.5 --std 0.5 --fit stretch --interpolation bilinear
"""


@click.command("import", short_help="Make a model from your own ONNX networks.", epilog=_EXAMPLES)
@click.argument("files", metavar="FILE.onnx...", nargs=-1, required=True)
@model_output
@_per_file(
    "--classes",
    "A,B,..|@FILE",
    _classes,
    "The classes or findings, in the order of the outputs. A FILE has one on each line. "
    "For a single score, give the class of a low score and then that of a high one.",
)
@_choice(
    "--outputs",
    OutputKind,
    "What the network gives, unless it ends in a Softmax or a Sigmoid. The first two are for classes. "
    "The others are for findings: a probability for each, or a logit that is meant for a sigmoid.",
)
@_choice("--channels", ChannelOrder, "The order of the channels. timm, torchvision and Keras use rgb.")
@_per_file("--scale", "1|255", click.INT, "White, before --mean and --std. timm and torchvision use 1.")
@_per_file("--mean", "M,M,M", numbers, "Subtracted from each channel; 0 for none.")
@_per_file("--std", "S,S,S", numbers, "What each channel is then divided by; 1 for none.")
@_choice("--fit", Fit, "Stretch each picture to a square, or crop its centre square.")
@_choice(
    "--interpolation",
    Interpolation,
    "The filter that resized the pictures in training. Keras uses nearest, or bilinear-plain, "
    "which has no antialiasing.",
)
@click.option(
    "--intended-use", metavar="TEXT", help="A sentence on what the model is for, kept in the model."
)
@_per_file(
    "--crop-pct", "SHARE", click.FLOAT, "After --fit, keep this middle share of each side.  [default: all]"
)
@_per_file("--size", "PX", click.INT, "The side of the network's input, if the file leaves it free.")
@_choice("--layout", Layout, "The order of the input's axes, if its shape does not show it.")
@_per_file("--output-name", "NAME", str, "The output with the scores, if there are several.")
@click.option("--ignore-metadata", is_flag=True, help="Take nothing from the files' metadata.")
@click.option(
    "--beta",
    type=numbers,
    metavar="B,B,..",
    help=f"The networks' weights in the answer.  [default: {PRIMARY_WEIGHT} for the first]",
)
def import_(
    files: Sequence[str],
    output: str,
    overwrite: bool,
    intended_use: str | None,
    ignore_metadata: bool,
    beta: Sequence[float] | None,
    **options: Sequence[Any],
) -> None:
    """Make a model from your own ONNX classifiers. It says `uncertain` to everything until you tune it.

    The first FILE sees every image, so put the fastest first. The others are asked when it is in doubt.

    Give an option that describes a network once for all files, or once for each file, in their order.
    There, - leaves the value to that file.
    """
    for name, values in options.items():
        if len(values) not in (0, 1, len(files)):
            raise SettingError(f"give `{name}=` once, or once for each file")
    networks = [
        Network(file, **{name: values[index % len(values)] for name, values in options.items() if values})
        for index, file in enumerate(files)
    ]
    result = import_networks(
        networks,
        output,
        beta=beta,
        intended_use=intended_use,
        ignore_metadata=ignore_metadata,
        overwrite=overwrite,
    )
    show(*result.lines, f"Wrote model {result.model} to {output}")
