"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from ..images import Crop
from ..system.gpu import Device

# The options that go to `Classifier.load`.
LOADING = ("device", "threads", "alpha", "full", "keep_unfamiliar")

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of numbers with commas between them") from None


def _crop(text: str) -> Crop:
    if text.lower() == "square":
        return "square"
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither X,Y,W,H in pixels nor `square`") from None
    return x, y, width, height


device_options = together(
    click.option(
        "--device",
        type=click.Choice(get_args(Device)),
        default="auto",
        show_default=True,
        help="Where the networks run.",
    ),
    click.option("--threads", type=click.IntRange(min=1), metavar="N", help="Cores to use.  [default: all]"),
)
crop_option = click.option(
    "--crop", type=_crop, metavar="X,Y,W,H|square", help="Use only this part of each image."
)
read_options = together(
    click.option("--bits", type=int, metavar="N", help="The depth of the data in 16-bit images."),
    crop_option,
)
# The fields of DataSettings.
data_options = together(
    click.option("--group", metavar="REGEX", help="Its match in an image's path names the patient."),
    *(
        click.option(f"--{name}-column", metavar="NAME", help=f"The CSV column that holds the {name}.")
        for name in ("path", "label", "group", "split")
    ),
    read_options,
    device_options,
)
cascade_options = together(
    click.option(
        "--alpha", type=float, metavar="A", help="Exit early from this margin, in place of the model's."
    ),
    click.option("--full", is_flag=True, help="Run every member on every image."),
)
model_output = together(
    click.option("-o", "--output", required=True, metavar="MODEL", help="The model folder to write."),
    click.option("--overwrite", is_flag=True, help="Replace a model that is already there."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
