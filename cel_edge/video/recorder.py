"""Write a video that plays however the run ends.

An ordinary MP4 has its index at the end, so it is worthless after `kill -9` or a full disk. So frames
are recorded in a form that needs no index, and repacked as an ordinary file, with no loss, at the end.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..errors import OutputError, SettingError, writing
from ..images import Pixels
from ..system.files import PARTIAL
from .sources import Frame, opencv_path


class _Format(NamedTuple):
    codec: str
    recording_suffix: str  # OpenCV chooses the container by the name alone


# These encoders are in every OpenCV wheel, and H.264 is not. FFmpeg writes .ismv as an MP4 in fragments.
_FORMATS = {".mp4": _Format("mp4v", ".ismv"), ".avi": _Format("MJPG", ".avi")}


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise SettingError(f"{path}: the video's name must end in {' or '.join(_FORMATS)}")
    if path.exists() and not path.is_file() and not path.is_dir():
        raise OutputError(f"{path}: a video cannot be written to a pipe or a device; name a file")


@contextmanager
def recording(path: Path, first: Frame) -> Iterator[Callable[[Pixels], None]]:
    """Writes BGR frames at the size and rate of `first`."""
    form = _FORMATS[path.suffix.lower()]
    codec = cv2.VideoWriter.fourcc(*form.codec)
    rate = round(first.rate, 2 if first.rate < 600 else 0)  # MPEG-4 holds a fraction of 16-bit numbers
    size = (first.pixels.shape[1], first.pixels.shape[0])
    target = path.resolve()
    recorded = target.with_name(f".{target.name}.recording{form.recording_suffix}")
    repacked = target.with_name(f".{target.name}{PARTIAL}{path.suffix}")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        repacked.unlink(missing_ok=True)  # a killed run may have left it
    writer = cv2.VideoWriter(_unbuffered(recorded), cv2.CAP_FFMPEG, codec, rate, size)
    if not writer.isOpened():
        raise OutputError(f"{path}: OpenCV cannot write this video; check the disk, or try the other format")
    with suppress(PermissionError):  # Windows renames a file only once it is closed
        recorded.replace(target)
    written = 0

    def write(pixels: Pixels) -> None:
        nonlocal written
        # A stream may change its size, and OpenCV would skip such frames without a word.
        writer.write(pixels if pixels.shape == first.pixels.shape else cv2.resize(pixels, size))
        written += 1

    try:
        yield write
    finally:
        writer.release()
        with writing(path):
            if recorded.exists():
                recorded.replace(target)
            copied = _repack(target, repacked, codec, rate, size)
            if copied and _has_frame(repacked, copied - 1):
                repacked.replace(target)
            repacked.unlink(missing_ok=True)
        if copied < written:  # OpenCV 4 does not report a write that failed
            raise OutputError(f"{path}: was not written to its end; check the space on the disk")


def _unbuffered(path: Path) -> str:
    """FFmpeg holds back 256 kB of a file, but passes on each frame at once through its `tee` protocol."""
    return "tee:" + re.sub(r"[\\'|\s]", r"\\\g<0>", opencv_path(path))


def _repack(source: Path, target: Path, codec: int, rate: float, size: tuple[int, int]) -> int:
    """Copy the encoded frames into a new file, and count them."""
    capture = cv2.VideoCapture(opencv_path(source), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
    if not capture.isOpened():
        return 0
    # OpenCV marks a key frame at each interval, by default every frame, besides those that it is told of.
    raw = [cv2.VIDEOWRITER_PROP_RAW_VIDEO, 1, cv2.VIDEOWRITER_PROP_KEY_INTERVAL, 2**31 - 1]
    writer = cv2.VideoWriter(opencv_path(target), cv2.CAP_FFMPEG, codec, rate, size, raw)
    count = 0
    try:
        _, codec_header = capture.retrieve(flag=int(capture.get(cv2.CAP_PROP_CODEC_EXTRADATA_INDEX)))
        while (read := capture.read())[0]:
            packet = read[1]
            if count == 0 and codec_header is not None:
                packet = np.hstack([codec_header, packet])
            writer.set(cv2.VIDEOWRITER_PROP_KEY_FLAG, capture.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME))
            writer.write(packet)
            count += 1
    finally:
        writer.release()
        capture.release()
    return count


def _has_frame(path: Path, number: int) -> bool:
    capture = cv2.VideoCapture(opencv_path(path), cv2.CAP_FFMPEG)
    try:
        counted = capture.get(cv2.CAP_PROP_FRAME_COUNT) > number
        return counted and capture.set(cv2.CAP_PROP_POS_FRAMES, number) and capture.grab()
    finally:
        capture.release()
