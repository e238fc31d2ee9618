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


def rate(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a rate such as 0.95 or 95%") from None


def _crop(text: str) -> Crop:
    if text.lower() == "square":
        return "square"
    if text.lower() == "none":
        return "none"
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not X,Y,W,H in pixels, `square` or `none`") from None
    return x, y, width, height


device_options = together(
    click.option(
        "--device",
        type=click.Choice(get_args(Device)),
        default="auto",
        show_default=True,
        help="Where the networks run. `auto` takes an NVIDIA GPU that works, or else the CPU.",
    ),
    click.option("--threads", type=click.IntRange(min=1), metavar="N", help="Cores to use.  [default: all]"),
)
crop_option = click.option(
    "--crop",
    type=_crop,
    metavar="X,Y,W,H|square|none",
    help="Use only this part of each image. It replaces the part that the model remembers.",
)
read_options = together(
    click.option(
        "--bits",
        type=int,
        metavar="N",
        help="The depth of the data in 16-bit images, such as 12. A model remembers its own.",
    ),
    crop_option,
)
# The fields of DataSettings.
data_options = together(
    click.option(
        "--group",
        metavar="REGEX",
        help="A pattern whose match in an image's path names the patient.  "
        "[default: found from a sheet, the paths or DICOM tags]",
    ),
    click.option("--path-column", metavar="NAME", help="The sheet's column that names each image's file."),
    click.option(
        "--label-column",
        metavar="NAME",
        help="The sheet's column that holds the label, or its columns of findings with commas between them.",
    ),
    click.option("--group-column", metavar="NAME", help="The sheet's column that names the patient."),
    click.option("--split-column", metavar="NAME", help="The sheet's column that says train, val or test."),
    read_options,
    device_options,
)
cascade_options = together(
    click.option(
        "--alpha",
        type=float,
        metavar="A",
        help="Let the primary answer alone from this margin (0 to 1), in place of the model's.",
    ),
    click.option("--full", is_flag=True, help="Ask the complements about every image, with no early exit."),
)
model_output = together(
    click.option("-o", "--output", required=True, metavar="MODEL", help="The model folder to write."),
    click.option("--overwrite", is_flag=True, help="Replace a model that is already there."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
