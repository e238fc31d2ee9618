"""The one bounded queue in front of a classifier, for the ways in that take images as they come."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

from ..errors import Cause, CelEdgeError, SettingError
from ..images import Crop, Source
from ..progress import LOGGED
from .classifier import Classifier
from .drift import WINDOW, DriftMonitor
from .prediction import Prediction

Result = TypeVar("Result")

MOST_JOBS = 64
MOST_BYTES = 512 << 20


class QueueFullError(CelEdgeError):
    """The queue has no room now. The same job may be submitted again later."""

    cause: Cause = "in_use"


class QueueClosedError(CelEdgeError):
    """The queue takes no more jobs."""

    cause: Cause = "interrupted"


class PredictionQueue:
    """Worker threads over one classifier, one for each of its `threads`. Safe to share between threads.

    It holds at most `most_jobs` jobs, waiting or running, and `most_bytes` of their images. An empty queue
    takes a job of any size. Leaving a `with` block closes it.

    `drift` watches every answer, and its message goes to the `cel_edge` logger when a drift begins.
    """

    def __init__(
        self, classifier: Classifier, *, most_jobs: int = MOST_JOBS, most_bytes: int = MOST_BYTES
    ) -> None:
        if most_jobs < 1 or most_bytes < 1:
            raise SettingError("a queue must have room for at least one job and one byte")
        self.classifier = classifier
        self.most_jobs = most_jobs
        self.most_bytes = most_bytes
        self.drift = DriftMonitor(classifier)
        self._watching = threading.Lock()
        self._images_since_drift = WINDOW
        self._one_core = classifier.on_one_core()
        self._workers = ThreadPoolExecutor(classifier.threads, thread_name_prefix="cel-edge-queue")
        self._room = threading.Condition()
        self._jobs = 0
        self._bytes = 0
        self._closed = False

    def __enter__(self) -> "PredictionQueue":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def jobs(self) -> int:
        """How many jobs are waiting or running."""
        return self._jobs

    def submit(
        self,
        image: Source,
        *,
        wait: bool = False,
        bits: int | None = None,
        crop: Crop | None = None,
        heatmap: bool = False,
        uid: bool = False,
    ) -> Future[Prediction]:
        """Queue `answer` for an image. See `call` for `wait` and for what is raised."""
        work = partial(self.answer, image, bits=bits, crop=crop, heatmap=heatmap, uid=uid)
        return self.call(work, size=_bytes_held(image), wait=wait)

    def call(self, work: Callable[[], Result], *, size: int = 0, wait: bool = False) -> Future[Result]:
        """Queue a job that holds `size` bytes, such as one that calls `answer` and then draws the heatmap.

        A full queue raises QueueFullError, or with `wait` blocks until there is room. A closed one raises
        QueueClosedError. Cancelling the future of a job that has not started gives its place back.
        """
        with self._room:
            if wait:
                self._room.wait_for(lambda: self._closed or self.has_room(size))
            if self._closed:
                raise QueueClosedError("no more images are taken, because the program is stopping")
            if not self.has_room(size):
                raise QueueFullError("too many images are waiting; send this one again shortly")
            self._jobs += 1
            self._bytes += size
            future = self._workers.submit(self._run, work, size)
        future.add_done_callback(partial(self._release_if_cancelled, size))
        return future

    def has_room(self, size: int = 0) -> bool:
        """Whether a job of `size` bytes would be taken at this moment."""
        return self._jobs == 0 or (self._jobs < self.most_jobs and self._bytes + size <= self.most_bytes)

    def answer(
        self,
        image: Source,
        *,
        bits: int | None = None,
        crop: Crop | None = None,
        heatmap: bool = False,
        uid: bool = False,
    ) -> Prediction:
        """For use in a job: the one answer for a file, however many frames it has.

        A bad image gives an error row, and is not raised.
        """
        # A job that is alone gets every core. Several go fastest with a core for each.
        classifier = self.classifier if self._jobs == 1 else self._one_core
        prediction = classifier.answer(image, bits=bits, crop=crop, heatmap=heatmap, uid=uid)
        self._watch(prediction)
        return prediction

    def rows(
        self,
        image: Source,
        *,
        bits: int | None = None,
        crop: Crop | None = None,
        heatmap: bool = False,
        uid: bool = False,
    ) -> list[Prediction]:
        """For use in a job: a row for each frame of a file, as `predict_many` gives them."""
        rows = list(self._one_core.predict_many([image], bits=bits, crop=crop, heatmap=heatmap, uid=uid))
        for prediction in rows:
            self._watch(prediction)
        return rows

    def close(self, *, drain: bool = True) -> None:
        """Take no more jobs, and wait for those that were taken. Without `drain`, cancel those not begun."""
        with self._room:
            self._closed = True
            self._room.notify_all()
        self._workers.shutdown(cancel_futures=not drain)

    def _watch(self, prediction: Prediction) -> None:
        """A run that hovers at the limit is one drift, and is reported once."""
        with self._watching:
            self.drift.add(prediction)
            if not self.drift.drifted:
                self._images_since_drift += 1
                return
            if self._images_since_drift >= WINDOW:
                LOGGED.note(self.drift.message)
            self._images_since_drift = 0

    def _run(self, work: Callable[[], Result], size: int) -> Result:
        try:
            return work()
        finally:
            self._release(size)  # before the result is seen, so that its reader finds the room

    def _release_if_cancelled(self, size: int, future: Future[Result]) -> None:
        if future.cancelled():
            self._release(size)

    def _release(self, size: int) -> None:
        with self._room:
            self._jobs -= 1
            self._bytes -= size
            self._room.notify_all()


def _bytes_held(image: Source) -> int:
    if isinstance(image, np.ndarray | memoryview):
        return image.nbytes
    if isinstance(image, bytes | bytearray):
        return len(image)
    return 0  # a path is read only by the worker
