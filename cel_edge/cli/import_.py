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


@click.command("import")
@click.argument("files", metavar="FILE.onnx...", nargs=-1, required=True)
@model_output
@_per_file("--classes", "A,B,..|@FILE", _classes, "In the order of the outputs. A FILE has one on each line.")
@_per_file("--size", "PX", click.INT, "The side of the network's input, if the file leaves it free.")
@_choice("--layout", Layout, "The order of the input's axes, if its shape does not show it.")
@_choice("--channels", ChannelOrder, "The order of the channels. timm and torchvision use rgb.")
@_per_file("--scale", "1|255", click.INT, "White, before --mean and --std. timm and torchvision use 1.")
@_per_file("--mean", "M,M,M", numbers, "Subtracted from each channel; 0 for none.")
@_per_file("--std", "S,S,S", numbers, "What each channel is then divided by; 1 for none.")
@_choice("--fit", Fit, "Stretch each picture to a square, or crop its centre square.")
@_choice("--interpolation", Interpolation, "The filter that resized the pictures in training.")
@_per_file("--crop-pct", "SHARE", click.FLOAT, "Then keep this middle share of each side.  [default: all]")
@_choice("--outputs", OutputKind, "What the network gives, unless it ends in a Softmax.")
@_per_file("--output-name", "NAME", str, "The output with the scores, if there are several.")
@click.option("--ignore-metadata", is_flag=True, help="Take nothing from the files' metadata.")
@click.option(
    "--beta", type=numbers, metavar="B,B,..", help=f"The members' weights.  [default: {PRIMARY_WEIGHT} first]"
)
def import_(
    files: Sequence[str],
    output: str,
    overwrite: bool,
    ignore_metadata: bool,
    beta: Sequence[float] | None,
    **options: Sequence[Any],
) -> None:
    """Make a model from your own ONNX classifiers. The first is the primary.

    Give each of the options from --classes to --output-name once for all files, or once for each file, in
    their order. There, - leaves the value to that file.
    """
    for name, values in options.items():
        if len(values) not in (0, 1, len(files)):
            raise SettingError(f"give --{name.replace('_', '-')} once, or once for each file")
    networks = [
        Network(file, **{name: values[index % len(values)] for name, values in options.items() if values})
        for index, file in enumerate(files)
    ]
    result = import_networks(
        networks, output, beta=beta, ignore_metadata=ignore_metadata, overwrite=overwrite
    )
    show(*result.lines, f"Wrote model {result.model} to {output}")
