"""How a network is fed and read: settled from the user's word and the file's, and never guessed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from ..datasets.classes import folded
from ..errors import SettingError
from ..model.manifest import MAX_SIZE, PixelInput
from ..system.files import StrPath
from ..text import listed

ChannelOrder = Literal["rgb", "bgr", "grey"]
Layout = Literal["nchw", "nhwc"]
Fit = Literal["stretch", "crop"]
Interpolation = Literal["area", "bilinear", "bicubic", "bilinear-plain", "nearest"]
OutputKind = Literal["logits", "probabilities", "sigmoid", "sigmoid-logits"]


@dataclass(frozen=True)
class Network:
    """An ONNX file, and what it does not say about itself.

    The network gets (pixel × scale / 255 − mean) / std, with `mean` and `std` in the order of `channels`.
    """

    file: StrPath
    classes: Sequence[str] | None = None  # or findings, in the order of the network's outputs
    size: int | None = None
    layout: Layout | None = None
    channels: ChannelOrder | None = None
    scale: Literal[1, 255] | None = None  # the value of white
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    fit: Fit | None = None
    interpolation: Interpolation | None = None
    crop_pct: float | None = None  # the middle share of each side that is kept after `fit`; all by default
    outputs: OutputKind | None = None
    output_name: str | None = None  # if the file has several outputs


class Description(msgspec.Struct, frozen=True):
    """The same, complete and checked."""

    classes: Annotated[tuple[Annotated[str, Meta(pattern=r"\S")], ...], Meta(min_length=1)]
    size: Annotated[int, Meta(ge=1, le=MAX_SIZE)]
    layout: Layout
    channels: ChannelOrder
    scale: Literal[1, 255]
    mean: tuple[Annotated[float, Meta(ge=0, le=255)], ...]
    std: tuple[Annotated[float, Meta(gt=0, le=255)], ...]
    fit: Fit
    interpolation: Interpolation
    outputs: OutputKind
    crop_pct: Annotated[float, Meta(ge=0.1, le=1)] = 1.0

    def __post_init__(self) -> None:
        if len(set(map(folded, self.classes))) != len(self.classes):
            raise ValueError("a class is named twice")
        if not {len(self.mean), len(self.std)} <= {1, self.pixels.channels}:
            raise ValueError(f"`mean=` and `std=` take one value, or one for each channel of {self.channels}")
        if self.scale == 1 and max(self.mean + self.std) > 1:
            raise ValueError("`mean=` and `std=` are for pixels up to 255, but `scale=` is 1")
        if self.scale == 255 and any(0 < value < 1 for value in self.mean + self.std):
            raise ValueError("`mean=` and `std=` are for pixels up to 1, but `scale=` is 255")

    @property
    def pixels(self) -> PixelInput:
        channels: Literal[1, 3] = 1 if self.channels == "grey" else 3
        return PixelInput(self.size, channels, self.fit, self.interpolation, self.crop_pct)

    def __str__(self) -> str:
        resizing = f"{self.fit} to {self.pixels.resized}×{self.pixels.resized}, {self.interpolation}"
        if self.crop_pct < 1:
            resizing += f", then the middle {self.size}×{self.size}"
        return (
            f"{resizing}; {self.channels}, {self.layout}, from 0 to {self.scale}, less {_text(self.mean)}, "
            f"divided by {_text(self.std)}"
        )


def describe(network: Network, stated: Mapping[str, Any]) -> Description:
    """Join what the user and the file say. A gap or a contradiction is a SettingError."""
    values = dict(stated)
    missing = []
    for field in msgspec.structs.fields(Description):
        name = field.name
        setting = f"`{name}=`"
        given = np.asarray(getattr(network, name)).tolist()  # so that arrays, tuples and lists are alike
        if given is None:
            if field.required and name not in stated:
                missing.append(setting)
        elif name not in stated:
            values[name] = given
        elif not _agrees(name, given, stated[name]):
            raise SettingError(
                f"{network.file}: {setting} is {_text(given)}, but the file says {_text(stated[name])}. "
                "Leave it out for this file. If the file's metadata is wrong, pass `ignore_metadata=`"
            )
    if missing:
        raise SettingError(
            f"{network.file}: does not say how it was trained, and a guess could give wrong answers; "
            f"give {', '.join(missing)}"
        )
    try:
        return msgspec.convert(values, Description)
    except msgspec.ValidationError as error:
        raise SettingError(f"{network.file}: {str(error).replace('$.', '')}") from None


def class_order(network: Network, own: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where each of the classes `wanted` is among the network's `own`."""
    places = {folded(name): place for place, name in enumerate(own)}
    if places.keys() != set(map(folded, wanted)):
        raise SettingError(
            f"{network.file}: has the classes {listed(own, 10)}, but the primary has {listed(wanted, 10)}; "
            "every member needs the same ones"
        )
    return [places[folded(name)] for name in wanted]


def _agrees(name: str, given: Any, stated: Any) -> bool:
    if name in ("mean", "std"):  # one value stands for every channel
        return set(np.ravel(given)) == set(stated)
    if name == "outputs" and stated == "sigmoid":
        return given in ("sigmoid", "probabilities")
    return bool(given == stated)


def _text(value: Any) -> str:
    return listed(list(map(str, value)), 10) if isinstance(value, list | tuple) else str(value)
