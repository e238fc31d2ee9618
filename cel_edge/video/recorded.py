"""Every frame of a video file, and an error if the file does not hold them all."""

from collections.abc import Generator
from pathlib import Path
from typing import cast

import cv2

from ..errors import DataError, VideoError
from ..images import Pixels
from ..progress import Progress
from .containers import is_whole
from .sources import Frame, VideoSource, frame_rate

# These formats count their frames. The others give a length, which their sound may stretch by _SLACK.
_COUNTED = (".avi", ".m4v", ".mov", ".mp4")
_SLACK = 0.1  # seconds
_RETRIES = 100  # frames to try beyond one that cannot be read


def every_frame(source: VideoSource, threads: int, progress: Progress) -> Generator[Frame, None, None]:
    capture = source.open(threads)
    try:
        rate = frame_rate(capture)
        last = None
        step = 1 / rate
        while (read := capture.read())[0]:
            pixels = cast(Pixels, read[1])
            if last is None:
                last = Frame(0, 0.0, pixels, rate)
                continue
            yield last  # one frame behind, because the last frame of a cut-off file is partly made up
            time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if not time > last.time:  # raw streams have no times, and some files lack the last few
                time = last.time + 1 / rate
            step = time - last.time
            last = Frame(last.number + 1, time, pixels, rate)
        if last is None:
            raise source.unreadable()
        _check_end(source.name, capture, last, last.time + step, progress)
        yield last
    finally:
        capture.release()


def _check_end(name: str, capture: cv2.VideoCapture, last: Frame, seconds: float, progress: Progress) -> None:
    """Raise unless `last`, with which the picture has lasted `seconds`, is the file's true end."""
    count = last.number + 1
    promised = round(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    slack = 0.0 if Path(name).suffix.lower() in _COUNTED else _SLACK
    # With a varying rate the promised count is only the length times the rate, so the time counts too.
    reached = max(count, round((seconds + slack) * last.rate))
    short = reached < promised and not is_whole(Path(name), seconds)
    # OpenCV reports a frame that it cannot decode just as it reports the end.
    if short or any(capture.grab() for _ in range(_RETRIES)):
        length = f" of {promised / last.rate:.2f} s" if short else ""
        message = (
            f"{name}: ends early, at {last.time:.2f} s{length}; "
            "it seems cut off or damaged, so copy or re-encode it"
        )
        raise VideoError(message, "damaged") if last.number else DataError(message, "damaged")
    implied = min(promised, round(seconds * last.rate))
    if promised <= 0:
        progress.note(f"{name}: does not state its length, so a missing end would not show")
    elif count < implied - slack * last.rate:
        progress.note(
            f"{name}: has {count:,} frames where its rate implies {implied:,}; "
            "either the rate varies or frames are lost, so look for gaps in `time`"
        )
