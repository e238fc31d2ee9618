"""What kind of source a name stands for, what to call it, and how OpenCV opens it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import cv2

from ..errors import DataError
from ..images import Pixels
from ..system.files import StrPath

Kind = Literal["file", "pipe", "camera", "stream"]

_USUAL_RATE = 30.0  # frames a second, for a source that gives no believable rate
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
# No match if an @ comes after the host, since it may be part of a password that has a / in it.
_HOST = re.compile(r"(?:[^/?#]*@)?((?:[\w.-]+|\[[0-9A-Fa-f:]+\])(?::\d+)?)(?:[/?#][^@]*)?")


class Frame(NamedTuple):
    number: int  # from 0, dropped frames included
    time: float  # seconds since the first frame
    pixels: Pixels  # H×W×3 BGR
    rate: float  # the source's frames a second


@dataclass(frozen=True)
class VideoSource:
    kind: Kind
    name: str  # safe to show
    target: int | str = field(repr=False)  # may hold a password
    backend: int

    def open(self, threads: int, timeout: float | None = None) -> cv2.VideoCapture:
        settings = []
        if self.backend == cv2.CAP_FFMPEG:  # the others refuse to open with settings that they do not know
            settings = [cv2.CAP_PROP_N_THREADS, threads]
            if timeout:
                wait = round(1000 * timeout)
                settings += [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, wait, cv2.CAP_PROP_READ_TIMEOUT_MSEC, wait]
        capture = cv2.VideoCapture(self.target, self.backend, settings)
        if not capture.isOpened():
            raise self.unreadable()
        return capture

    def unreadable(self) -> DataError:
        advice = {
            "file": "it is no video, is cut off, or has a codec that OpenCV lacks; copy or export it again",
            "pipe": "send a format that needs no seeking, such as MPEG-TS or Matroska",
            "camera": "check that it is plugged in, that you may use it, and that no other program does",
            "stream": "check the address, the password and the network",
        }
        return DataError(f"{self.name}: gives no frames; {advice[self.kind]}")


def locate(source: int | StrPath) -> VideoSource:
    """A camera's index or device, a stream's address, a GStreamer pipeline, a pipe, - or a file."""
    text = str(source) if isinstance(source, int) else os.fspath(source)
    if re.fullmatch("[0-9]{1,4}", text):
        return VideoSource("camera", f"camera {text}", int(text), cv2.CAP_ANY)
    if text == "-":
        return VideoSource("pipe", "standard input", "pipe:0", cv2.CAP_FFMPEG)
    # The backend is always named: OpenCV would try each in turn, and some print the address as they fail.
    if os.path.exists(text):  # noqa: PTH110 (Path.exists raises on a long address, and quotes it)
        path = Path(text)
        if path.is_char_device():
            return VideoSource("camera", text, opencv_path(path), cv2.CAP_V4L2)
        return VideoSource("pipe" if path.is_fifo() else "file", text, opencv_path(path), cv2.CAP_FFMPEG)
    if scheme := _SCHEME.match(text):
        # The path and the query go too, as cameras take passwords and keys there.
        host = _HOST.fullmatch(text, scheme.end())
        return VideoSource("stream", scheme[0] + (host[1] if host else "..."), _utf8(text), cv2.CAP_FFMPEG)
    if " ! " in text:
        return VideoSource("stream", "GStreamer pipeline", _utf8(text), cv2.CAP_GSTREAMER)
    name = "the source" if re.search("[@?=]|:/", text) else text  # it may be a mistyped address
    raise DataError(
        f"{name}: no such file; give a video file, a camera's index or an address like rtsp://..."
    )


def opencv_path(path: Path) -> str:
    """Absolute, so that FFmpeg never takes the start of a name with a colon for a protocol."""
    return _utf8(str(path.absolute()))


def _utf8(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):  # these crash OpenCV's bindings
        raise DataError("OpenCV cannot open a name that is not valid UTF-8; rename the video or its folder")
    return text


def frame_rate(capture: cv2.VideoCapture) -> float:
    rate = capture.get(cv2.CAP_PROP_FPS)
    return rate if 0.01 <= rate <= 1000 else _USUAL_RATE
