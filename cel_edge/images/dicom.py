"""Read the frames of a DICOM file as a viewer would first show them. No message may quote a tag value."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels.processing import apply_color_lut

from ..errors import ImageError
from .causes import discreetly
from .depth import Span, measure, stretch
from .dicom_display import Display, measured_levels, read_display, show, source_of, stated_levels
from .dicom_layout import GREY, PALETTE, StoredFrame
from .dicom_pixels import READABLE_SYNTAXES, StoredFrames
from .dicom_shutter import apply_shutter
from .dicom_tags import item, number, optional, read_any_tags, read_image_tags, text, unique_id
from .files import Content
from .geometry import Region, extract, reduce_values
from .limits import check_length
from .memory import room_for
from .picture import Picture, Pixels, Samples
from .request import Frames, Request

__all__ = ["READABLE_SYNTAXES", "read_dicom", "read_tags"]

# Averaging before the window is far cheaper, but lets values that the window clips bleed into their
# neighbours. So it is done only if the values span at most this many windows.
_MOST_WINDOWS = 3
# A lossy codec overshoots the stored bits, but not this far in this share of a frame.
_OVERSHOOT = 1.25
_STRAY_SHARE = 0.01


def read_tags(data: bytes) -> Dataset:
    """The tags before the pixels of any DICOM object, or an `ImageError`. Use them under `quietly`."""
    return discreetly("DICOM", lambda: read_any_tags(Content(data))[0])


def read_dicom(content: Content, request: Request) -> Frames:
    dataset, element = read_image_tags(content)
    stored = StoredFrames(dataset, element)
    if stored.count == 1:
        check_length(content.length)
    kind = "u"
    if element.keyword != "PixelData":
        kind = "f"
    elif stored.layout.signed:
        kind = "i"
    return Frames(stored.count, _Reader(dataset, stored, kind, request).pictures(content))


class _Reader:
    def __init__(self, dataset: Dataset, stored: StoredFrames, kind: str, request: Request) -> None:
        self._dataset = dataset
        self._stored = stored
        self._kind = kind  # numpy's letter for the stored values
        self._request = request
        self._span: Span | None = None

    def pictures(self, content: Content) -> Iterator[Picture]:
        dataset = self._dataset
        layout = self._stored.layout
        several = self._stored.count > 1
        picture_of = _picture_maker(dataset, several)
        profile = optional(dataset, "ICCProfile") or b""
        palette = _palette(dataset, layout.allocated) if layout.photometric == PALETTE else None
        start = self._request.start
        if start:
            self._span = content.remembered(("span", self._request.options.bits), self._measure_file)
        elif several:
            self._span = self._measure_file()
        for index, frame in enumerate(self._stored.walk(start), start):
            groups = self._groups(index)
            region = self._request.region(frame.width, frame.height)
            with room_for(layout.decoded_bytes):
                if palette is None:
                    pixels = self._shown(frame, self._display(frame, groups), region)
                else:
                    pixels = extract(palette.take(frame.whole(), axis=0, mode="clip"), region, 1)
                shutter = source_of("FrameDisplayShutterSequence", groups, dataset)
                pixels = apply_shutter(pixels, shutter, frame.width, frame.height, region)
                pixels = self._request.recolour(pixels, "rgb", profile)
            yield picture_of(pixels, frame=index if several else None)

    def _groups(self, index: int) -> list[Dataset]:
        """A frame's own functional groups, and then those that it shares."""
        own = item(self._dataset, "PerFrameFunctionalGroupsSequence", index)
        shared = item(self._dataset, "SharedFunctionalGroupsSequence")
        return [group for group in (own, shared) if group]

    def _display(self, frame: StoredFrame, groups: list[Dataset]) -> Display:
        if self._stored.layout.photometric not in GREY:
            return Display()
        return read_display(self._dataset, groups, frame.depth, floats=self._kind == "f")

    def _stated_levels(self, frame: StoredFrame, display: Display) -> tuple[float, float] | None:
        if display.names_levels:
            return 0, 1  # They are not used.
        return stated_levels(frame.depth, self._kind, self._request.options.bits)

    def _measure_file(self) -> Span | None:
        """Frames without a window share one scale, or a dark frame would be shown as bright as the others."""
        span = None
        windows_differ = "PerFrameFunctionalGroupsSequence" in self._dataset
        for index, frame in enumerate(self._stored.walk()):
            if stated_levels(frame.depth, self._kind, self._request.options.bits):
                break
            display = self._display(frame, self._groups(index))
            if not display.names_levels:
                with room_for(self._stored.layout.decoded_bytes):
                    span = measure(display.without_padding(_finite(frame.whole()))).joined(span)
            elif not windows_differ:
                break
        return span

    def _outgrows_tags(self, values: Samples, frame: StoredFrame, display: Display) -> bool:
        """Whether a stream plainly holds more bits than Bits Stored says, which would be shown as white."""
        if display.names_levels or self._request.options.bits or self._kind != "u" or frame.depth >= 16:
            return False
        if values.dtype == np.uint8 and frame.depth == 8:
            return False
        rows = display.without_padding(values[::8])
        return bool(np.count_nonzero(rows > _OVERSHOOT * 2**frame.depth) > _STRAY_SHARE * rows.size)

    def _shown(self, frame: StoredFrame, display: Display, region: Region) -> Pixels:
        levels = self._stated_levels(frame, display)
        if levels and frame.reduced and region.factor > 1 and (width := display.shown_width(levels)):
            reduced = frame.reduced(region)
            if (
                reduced is not None
                and _spans_at_most(reduced, _MOST_WINDOWS * width)
                and not self._outgrows_tags(reduced, frame, display)
            ):
                return show(reduced, display, levels)
        values = _finite(frame.whole())
        if self._outgrows_tags(values, frame, display):
            levels = (0, 2 ** measure(display.without_padding(values)).bits - 1)
        elif levels is None:
            span = self._span or measure(display.without_padding(values))
            levels = measured_levels(span, frame.depth, self._kind, self._request.options.bits)
        if region.factor > 1 and (width := display.shown_width(levels)):
            reduced = reduce_values(values, region)
            if _spans_at_most(reduced, _MOST_WINDOWS * width):
                return show(reduced, display, levels)
        return extract(show(values, display, levels), region, 1)


def _picture_maker(dataset: Dataset, several: bool) -> Callable[..., Picture]:
    """`Picture`, with what all the frames of this file share."""
    sop_class = unique_id(dataset, "SOPClassUID")
    for_processing = text(dataset, "PresentationIntentType") == "FOR PROCESSING"
    if sop_class and "for processing" in uid.UID(sop_class).name.lower():
        for_processing = True
    return partial(
        Picture,
        instance_uid=unique_id(dataset, "SOPInstanceUID"),
        patient=text(dataset, "PatientID") or None,
        study_uid=unique_id(dataset, "StudyInstanceUID"),
        sop_class_uid=sop_class,
        for_processing=for_processing,
        seconds=_seconds_between_frames(dataset) if several else None,
    )


def _spans_at_most(values: Samples, width: float) -> bool:
    return float(values.max()) - float(values.min()) <= width


def _finite(values: Samples) -> Samples:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ImageError("some pixels are not finite numbers; export the image with whole numbers")
    return values


def _palette(dataset: Dataset, allocated: int) -> Pixels:
    """The RGB colour of every stored value."""
    every = np.arange(2**8, dtype=np.uint8) if allocated <= 8 else np.arange(2**16, dtype=np.uint16)
    colours = apply_color_lut(every[None], dataset)[..., :3]
    return stretch(colours, 0, 0xFFFF if colours.max() > 255 else 255).reshape(-1, 3)


def _seconds_between_frames(dataset: Dataset) -> float | None:
    milliseconds = number(dataset, "FrameTime") or 0
    if milliseconds > 0:
        return milliseconds / 1000
    rate = number(dataset, "CineRate") or number(dataset, "RecommendedDisplayFrameRate") or 0
    return 1 / rate if rate > 0 else None
