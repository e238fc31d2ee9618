"""Turn DICOM's stored grey values into what a viewer shows.

The order is the modality LUT or rescale, the VOI LUT or window, and the presentation LUT or inversion.
pydicom's helpers take several passes in float64, leave the output range open and refuse common LUTs.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from .depth import Span, stretch
from .dicom_layout import photometric_of
from .dicom_tags import item, number, numbers, optional, text
from .picture import Pixels, Samples

_NARROW = 10  # The width under which a window's half steps are a visible share of it.


class Table(NamedTuple):
    entries: Samples
    first: int  # the value that maps to the first entry
    white: int


class Window(NamedTuple):
    low: float
    high: float
    sigmoid: bool


@dataclass(frozen=True)
class Display:
    """What the tags say of how to show one frame."""

    slope: float = 1.0
    intercept: float = 0.0
    modality: Table | None = None
    voi: Table | None = None
    window: Window | None = None
    presentation: Table | None = None
    inverted: bool = False
    padding: tuple[float, float] | None = None  # the lowest and highest stored value that is no picture

    @property
    def names_levels(self) -> bool:
        """Whether the tags say which values are black and white."""
        return bool(self.modality or self.voi or self.window)

    def shown_width(self, levels: tuple[float, float]) -> float:
        """How many stored values lie between black and white, or 0 if averaging them may mislead."""
        if self.modality:
            return 0
        if self.padding and show(np.array([self.padding]), replace(self, padding=None), levels).any():
            return 0
        if self.voi:
            return len(self.voi.entries) / abs(self.slope)
        if self.window:
            return (self.window.high - self.window.low) / abs(self.slope)
        return levels[1] - levels[0]

    def without_padding(self, values: Samples) -> Samples:
        """`values` with their padding replaced by the lowest of the others."""
        if self.padding is None:
            return values
        padded = _within(values, self.padding)
        return values if padded.all() else np.where(padded, values[~padded].min(), values)


def read_display(dataset: Dataset, groups: list[Dataset], depth: int, floats: bool) -> Display:
    """`groups` are a frame's functional groups, in which enhanced DICOM keeps the rescale and the window.

    `depth` is the bits of its stored values.
    """
    rescale = source_of("PixelValueTransformationSequence", groups, dataset)
    voi = source_of("FrameVOILUTSequence", groups, dataset)
    little_endian = dataset.original_encoding[1] is not False
    signed = number(dataset, "PixelRepresentation") == 1
    modality = _table(item(rescale, "ModalityLUTSequence"), little_endian, signed)
    slope = 1.0 if modality else number(rescale, "RescaleSlope") or 1.0
    intercept = 0.0 if modality else number(rescale, "RescaleIntercept") or 0.0
    presentation = _table(item(dataset, "PresentationLUTSequence"), little_endian, signed=False)
    inverted = photometric_of(dataset) == "MONOCHROME1" or text(dataset, "PresentationLUTShape") == "INVERSE"
    if presentation and presentation.entries[0] > presentation.entries[-1]:
        inverted = False  # The table is the one inversion.
    padding = numbers(dataset, "PixelPaddingValue")
    if padding:
        padding += numbers(dataset, "PixelPaddingRangeLimit")
    if signed:
        padding = [_as_signed(int(value)) for value in padding]
    may_be_negative = not modality and (signed or intercept < 0)
    table = _table(item(voi, "VOILUTSequence"), little_endian, may_be_negative)
    window = _window(voi, fine_steps=floats or abs(slope) < 1)
    if not modality and _has_unreadable_rescale(rescale):
        table = window = None  # They are in units that are now unknown.
    if window and not (modality or floats):
        lowest = -(2 ** (depth - 1)) if signed else 0
        low, high = sorted(value * slope + intercept for value in (lowest, lowest + 2**depth - 1))
        if window.high < low or window.low > high:
            window = None  # It would show every possible picture in one colour.
    return Display(
        slope=slope,
        intercept=intercept,
        modality=modality,
        voi=table,
        window=window,
        presentation=presentation,
        inverted=inverted,
        padding=(min(padding), max(padding)) if padding else None,
    )


def _has_unreadable_rescale(source: Dataset) -> bool:
    return any(text(source, tag) and not numbers(source, tag) for tag in ("RescaleSlope", "RescaleIntercept"))


def source_of(sequence: str, groups: list[Dataset], dataset: Dataset) -> Dataset:
    """The item of `sequence` in the first of `groups` that has one, or else the whole dataset."""
    for group in groups:
        if found := item(group, sequence):
            return found
    return dataset


def stated_levels(depth: int, kind: str, bits: int | None) -> tuple[float, float] | None:
    """Black and white where no window names them, or None if they depend on the values.

    `kind` is numpy's letter for the values. A depth of 16 often says only how they are stored.
    """
    if kind != "u" or depth > 16:
        return None
    if depth > 8 and bits:
        return 0, 2**bits - 1
    return (0, 2**depth - 1) if depth < 16 else None


def measured_levels(span: Span, depth: int, kind: str, bits: int | None) -> tuple[float, float]:
    if kind == "f" or depth > 16 or span.low < 0:
        return span.low, span.high if span.high > span.low else span.low + 1
    if depth > 8 and bits:
        return 0, 2**bits - 1
    if depth == 16:
        return 0, 2**span.bits - 1
    return 0, 2 ** max(depth - 1, 1) - 1  # They are signed, and none is negative.


def show(values: Samples, display: Display, levels: tuple[float, float]) -> Pixels:
    """8-bit pixels. `levels` are the stored values for black and white, unless the tags name them."""
    shown, black, white = _grey_range(values, display, levels)
    if display.presentation:
        gain = (len(display.presentation.entries) - 1) / (white - black)
        shown = _look_up(display.presentation.entries, shown, gain, -black * gain)
        black, white = 0, display.presentation.white
    if display.inverted:
        black, white = white, black
    pixels = stretch(shown, black, white)
    if display.padding:
        pixels[_within(values, display.padding)] = 0
    return pixels


def _grey_range(
    values: Samples, display: Display, levels: tuple[float, float]
) -> tuple[Samples, float, float]:
    """Values, and which of them are black and white. A linear step moves those two, not every pixel."""
    slope = display.slope
    intercept = display.intercept
    if display.modality:
        values = _look_up(display.modality.entries, values, 1, -display.modality.first)
        levels = (0, display.modality.white)
    if display.voi:
        return (
            _look_up(display.voi.entries, values, slope, intercept - display.voi.first),
            0,
            display.voi.white,
        )
    if display.window is None:
        low, high = levels
        return (values, low, high) if slope > 0 else (values, high, low)
    low, high, sigmoid = display.window
    if sigmoid:
        from_centre = values.astype(np.float32) * slope + (intercept - (low + high) / 2)
        return np.tanh(from_centre * (2 / (high - low))), -1, 1
    return values, (low - intercept) / slope, (high - intercept) / slope


def _window(source: Dataset, fine_steps: bool) -> Window | None:
    centre = number(source, "WindowCenter")
    width = number(source, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = text(source, "VOILUTFunction")
    # The standard's linear window allows for steps of 1. Over far finer steps, that would close a narrow one.
    if function not in ("LINEAR_EXACT", "SIGMOID") and not (fine_steps and width < _NARROW):
        centre -= 0.5
        width = max(width - 1, 0.5)
    return Window(centre - width / 2, centre + width / 2, function == "SIGMOID")


def _table(source: Dataset | None, little_endian: bool, signed: bool) -> Table | None:
    """A LUT, or None if there is none or it is badly written."""
    if source is None:
        return None
    descriptor = numbers(source, "LUTDescriptor")
    data = optional(source, "LUTData")
    if len(descriptor) != 3 or not data:
        return None
    count, first, depth = map(int, descriptor)
    count = count % 2**16 or 2**16
    if isinstance(data, str):
        return None
    if not isinstance(data, bytes):
        entries = np.array(data, ndmin=1).astype(np.uint16)
    elif len(data) >= 2 * count:
        entries = np.frombuffer(data, "<u2" if little_endian else ">u2", count).astype(np.uint16)
    elif len(data) <= count + 1:
        entries = np.frombuffer(data, np.uint8).astype(np.uint16)
    else:
        return None
    entries = entries[:count]
    if len(entries) < count or entries.min() == entries.max():
        return None
    used = int(entries.max()).bit_length()
    depth = max(depth, used) if 0 < depth < 16 else max(8, used)
    return Table(entries, _as_signed(first) if signed else first, 2**depth - 1)


def _as_signed(value: int) -> int:
    """Writers often mark a signed tag of 16 bits as unsigned."""
    return value - 2**16 if value >= 2**15 else value


def _look_up(table: Samples, values: Samples, slope: float, offset: float) -> Samples:
    if slope != 1 or offset != 0 or values.dtype.kind == "f":
        values = np.rint(values.astype(np.float32) * slope + offset).clip(0, len(table)).astype(np.int32)
    return table.take(values, mode="clip")


def _within(values: Samples, bounds: tuple[float, float]) -> Samples:
    return (values >= int(bounds[0])) & (values <= int(bounds[1]))
