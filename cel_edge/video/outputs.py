"""Where a stream's rows and its drawn video go."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from ..errors import OutputError, SettingError, writing
from ..images import Pixels
from ..results.guards import refuse_image_or_model
from .sources import Frame, VideoSource, opencv_path

# The encoders that every OpenCV wheel has. H.264 is not among them.
_CODECS = {".mp4": "mp4v", ".avi": "MJPG"}


def check_outputs(source: VideoSource, rows: Path | None, video: Path | None, overwrite: bool) -> None:
    """Refuse outputs that cannot be written or would destroy something, and change no file."""
    if video and video.suffix.lower() not in _CODECS:
        raise SettingError(f"{video}: the video's name must end in {' or '.join(_CODECS)}")
    if video and video.is_fifo():
        raise OutputError(f"{video}: a video cannot be written to a pipe; name a file")
    taken = [Path(source.name)] if source.kind == "file" else []
    for path in filter(None, (rows, video)):
        with writing(path):
            if any(_same(path, other) for other in taken):
                raise OutputError(f"{path}: is the source or the other output too; name another file")
            refuse_image_or_model(path)
            if path.is_file() and not overwrite:
                raise OutputError(f"{path}: already exists; name another file, or pass --overwrite")
            if not path.exists():
                tempfile.TemporaryFile(dir=next(filter(Path.exists, path.absolute().parents))).close()
            elif not path.is_fifo():  # closing a pipe would send its reader away
                path.open("ab").close()
        taken.append(path)


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


@contextmanager
def line_writer(path: Path | None) -> Iterator[Callable[[str], None]]:
    """Writes to `path`, or else to standard output, and flushes each line."""
    name, file = path or "standard output", sys.stdout
    if path:
        with writing(name):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("w", encoding="ascii", newline="")

    def write(line: str) -> None:
        with writing(name):
            file.write(line)
            file.flush()

    try:
        yield write
    finally:
        if path:
            with writing(name):
                file.close()


@contextmanager
def video_writer(path: Path, first: Frame) -> Iterator[Callable[[Pixels], None]]:
    """Writes BGR frames at the size and rate of `first`. The video plays however the block is left."""
    size, name, written = (first.pixels.shape[1], first.pixels.shape[0]), opencv_path(path), 0
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    codec = cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()])
    # MPEG-4 holds the rate as a fraction of 16-bit numbers.
    writer = cv2.VideoWriter(
        name, cv2.CAP_FFMPEG, codec, round(first.rate, 2 if first.rate < 600 else 0), size
    )
    if not writer.isOpened():
        raise OutputError(f"{path}: OpenCV cannot write this video; check the disk, or try the other format")

    def write(pixels: Pixels) -> None:
        nonlocal written
        # A stream may change its size, and OpenCV would skip such frames without a word.
        writer.write(pixels if pixels.shape == first.pixels.shape else cv2.resize(pixels, size))
        written += 1

    try:
        yield write
    finally:
        writer.release()
        # OpenCV 4 does not report a write that failed.
        if written and not _has_frame(name, written - 1):
            raise OutputError(f"{path}: was not written to its end; check the space on the disk")


def _has_frame(name: str, number: int) -> bool:
    capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG)
    try:
        counted = capture.get(cv2.CAP_PROP_FRAME_COUNT) > number
        return counted and capture.set(cv2.CAP_PROP_POS_FRAMES, number) and capture.grab()
    finally:
        capture.release()
