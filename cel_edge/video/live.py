"""The newest frame of a camera, a stream or a pipe, however slowly frames are asked for."""

import threading
from collections.abc import Generator
from contextlib import suppress
from time import perf_counter
from typing import cast

import cv2

from ..errors import DataError, VideoError
from ..images import Pixels
from ..progress import Progress
from .sources import Frame, VideoSource, frame_rate

TIMEOUT = 10.0  # seconds without a frame

_CAMERA_START = 3  # times the timeout, for the first frame of a camera that has opened
_GRACE = 1.0  # seconds that the reader gets to let go of the source
_RETRY = 0.5  # seconds between attempts to reconnect
# FFmpeg's own timeout frees the reader. It looks like the source's end, so it must come after ours.
_FFMPEG_LATER = 5.0


def newest_frames(
    source: VideoSource, threads: int, timeout: float, progress: Progress
) -> Generator[Frame, None, None]:
    """Only a pipe ends without an error: OpenCV cannot tell a stream that is over from one that broke."""
    reader = _Reader(source, threads, timeout)
    first_timeout = timeout
    if source.kind == "camera":
        # macOS asks for permission only on the main thread, and Windows can take longer than the timeout.
        reader.open()
        first_timeout *= _CAMERA_START
    reader.start()
    try:
        last = reader.take(first_timeout)
        if last is None and reader.ended:
            raise reader.failure or source.unreadable()
        if last is None:
            raise DataError(f"{source.name}: no frame in {first_timeout:g} s; check it, or raise `timeout=`")
        yield last
        noted = 0
        while frame := reader.take(timeout):
            if reader.reconnections > noted:
                noted = reader.reconnections
                progress.note(f"{source.name}: reconnected after {reader.last_gap:.1f} s without a frame")
            last = frame
            yield frame
        if not reader.ended and not reader.broken:
            raise VideoError(f"{source.name}: stalled, with no frame in {timeout:g} s; check its connection")
        if reader.failure or source.kind != "pipe":
            raise VideoError(
                f"{source.name}: went away after {last.time:.2f} s; check its connection"
            ) from reader.failure
    finally:
        reader.unwanted.set()
        reader.join(_GRACE)


class _Reader(threading.Thread):
    """Reads without pause, since sources queue frames. A daemon, since a read cannot be interrupted."""

    def __init__(self, source: VideoSource, threads: int, timeout: float) -> None:
        super().__init__(name="cel-edge-reader", daemon=True)
        self._source = source
        self._threads = threads
        self._timeout = timeout
        self._capture: cv2.VideoCapture | None = None
        self._change = threading.Condition()
        self._newest: Frame | None = None
        self._count = 0
        self._first_time = 0.0
        self._last_time = 0.0
        self.unwanted = threading.Event()
        self.ended = False
        self.failure: Exception | None = None
        self.broken = False  # from the loss of a connection until the next frame
        self.reconnections = 0
        self.last_gap = 0.0  # seconds

    def open(self) -> cv2.VideoCapture:
        if self._capture is None:
            longest = self._timeout + _FFMPEG_LATER
            # A connection can die without a word, so a silent stream gets half of its time to reconnect in.
            silence = self._timeout / 2 if self._source.kind == "stream" else longest
            self._capture = self._source.open(self._threads, longest, silence)
        return self._capture

    def take(self, timeout: float) -> Frame | None:
        """The newest frame not yet taken, or None if the source has ended or stalled."""
        with self._change:
            self._change.wait_for(lambda: self._newest or self.ended, timeout)
            frame = self._newest
            self._newest = None
            return frame

    def run(self) -> None:
        try:
            may_return = self._read()
            while may_return and not self.unwanted.wait(_RETRY) and self._silence() < self._timeout:
                with suppress(DataError):
                    may_return = self._read()
        except Exception as error:
            self.failure = error
        with self._change:
            self.ended = True
            self._change.notify()

    def _silence(self) -> float:
        return perf_counter() - self._last_time

    def _read(self) -> bool:
        """Read one connection to its end, and say whether another may carry on from it."""
        capture = self.open()
        try:
            rate = frame_rate(capture)
            # A recording behind an address has a length, and would only start again from its beginning.
            endless = self._source.kind == "stream" and capture.get(cv2.CAP_PROP_FRAME_COUNT) <= 0
            while not self.unwanted.is_set() and (read := capture.read())[0]:
                self._offer(cast(Pixels, read[1]), rate)
        except cv2.error:  # its text may quote the address
            raise self._source.unreadable() from None
        finally:
            self._capture = None
            capture.release()
        self.broken = True
        return endless and self._count > 0

    def _offer(self, pixels: Pixels, rate: float) -> None:
        now = perf_counter()
        if self._count == 0:
            self._first_time = now
        with self._change:
            if self.broken:
                self.broken = False
                self.last_gap = now - self._last_time
                self.reconnections += 1
            self._newest = Frame(self._count, now - self._first_time, pixels, rate)
            self._change.notify()
        self._count += 1
        self._last_time = now
