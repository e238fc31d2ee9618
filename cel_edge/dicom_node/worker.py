"""Turn each image in the spool into its results and its row, once."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import CelEdgeError, ImageError, ModelError, OutputError
from ..images import ReadOptions, read_bytes
from ..images.privacy import quietly
from ..inference.classifier import Classifier
from ..inference.prediction import Prediction
from ..inference.queue import PredictionQueue
from ..progress import Progress
from .capture import CaptureWriter
from .objects import Author
from .origin import Origin, read_origin
from .report import ReportWriter, report_uid
from .spool import Spool
from .trouble import Trouble

Row = dict[str, Any]

# An image that was in work each time the process died, this many times, is taken for the cause.
MOST_TRIES = 3
_POLL = 0.2  # seconds between looks at whether to stop
_WAIT_FOR_ROOM = 1.0


@dataclass(frozen=True)
class _Outcome:
    row: Row
    key: str
    files: dict[str, bytes]


@dataclass(frozen=True)
class Writers:
    """What makes the results. A node with no archive has neither kind of writer."""

    author: Author
    reports: ReportWriter | None
    captures: CaptureWriter | None


class Worker:
    def __init__(
        self,
        spool: Spool,
        queue: PredictionQueue,
        writers: Writers,
        read: ReadOptions,
        on_row: Callable[[Row], None],
        progress: Progress,
    ) -> None:
        self._spool = spool
        self._queue = queue
        self._writers = writers
        self._read = read
        self._on_row = on_row
        self._one_row_at_a_time = threading.Lock()
        self._progress = progress
        self._no_room = Trouble(progress)
        self.has_recovered = threading.Event()  # set once the images that a crash interrupted are done

    def run(self, stop: threading.Event) -> None:
        """Feed the queue until `stop` is set. A fault that is the node's, and no image's, is raised."""
        running: set[Future[None]] = set()
        while not stop.is_set():
            running = _unfinished(running)
            key = self._spool.take_image(_POLL)
            if key is not None and self._spool.tries(key) > 0:
                # These come first and run alone, so that another crash is laid to the right image.
                self._queue.call(partial(self._process, key, stop)).result()
                continue
            self.has_recovered.set()
            if key is not None:
                running.add(self._queue.call(partial(self._process, key, stop), wait=True))

    def _process(self, key: str, stop: threading.Event) -> None:
        if stop.is_set():
            return
        earlier_tries = self._spool.tries(key)
        if not self._until_written(lambda: self._spool.set_tries(key, earlier_tries + 1), stop):
            return
        try:
            outcome = self._outcome(self._spool.image_path(key), earlier_tries)
        except CelEdgeError:  # the device or the model has failed, which must not count against the image
            self._spool.set_tries(key, earlier_tries)
            raise
        if outcome is None:
            self._progress.note(f"{self._spool.set_aside(key)}: no report can be made, so it is set aside")
            self._write_row(self._row(self._failure("no report can be made for the file"), None, None))
            return
        if earlier_tries:
            self._spool.set_tries(key, 1)  # the risky part is over, and a crash from here on is not its fault

        is_new = outcome.key not in self._spool.done
        if is_new and not self._until_written(
            lambda: self._spool.add_results(outcome.key, outcome.files), stop
        ):
            return
        self._no_room.over("the spool has room for results again")
        # After a crash the results may be there, though the row was never written.
        if is_new or earlier_tries:
            self._write_row(outcome.row)
        self._spool.remove_image(key)

    def _outcome(self, image: Path, earlier_tries: int) -> _Outcome | None:
        """The results for an image, or failing that a report of the error, or failing that None."""
        if earlier_tries > MOST_TRIES:  # the process died even while it wrote the report of the error
            return None
        try:
            origin = read_origin(read_bytes(image))
        except ImageError:
            return None
        if origin is None:
            return None
        author = self._writers.author

        if earlier_tries == MOST_TRIES:
            # Under the key of an answer, so that a second copy of the image is dropped and not tried.
            failure = self._failure(f"the node stopped {MOST_TRIES} times while it worked on this image")
            return self._results(failure, image, origin, author.result_key(origin))

        prediction = self._predict(image)
        if prediction.status != "error":
            if outcome := self._results(prediction, image, origin, author.result_key(origin)):
                return outcome
            prediction = self._failure("the results could not be written as DICOM")
        return self._results(prediction, image, origin, author.result_key(origin, failed=True))

    def _predict(self, image: Path) -> Prediction:
        """A fault that only this image brings out is its error, or it would stop the node at every start."""
        try:
            return self._queue.answer(
                image, bits=self._read.bits, crop=self._read.crop, heatmap=self._writers.captures is not None
            )
        except ModelError:  # such as a network that divides by the contrast of a blank image
            message = "the model gives no usable result for this image"
        except CelEdgeError:
            raise
        except Exception as error:
            message = f"an unexpected {type(error).__name__}"  # its text may quote a tag
        check_device(self._queue.classifier)
        return self._failure(message)

    def _results(self, prediction: Prediction, image: Path, origin: Origin, key: str) -> _Outcome | None:
        reports, captures = self._writers.reports, self._writers.captures
        files = {}
        with quietly():
            try:
                if reports:
                    files["report.dcm"] = reports.write(prediction, origin, key)
                if captures:
                    for number, content in enumerate(captures.write(prediction, image, origin, key), start=1):
                        files[f"heatmap-{number}.dcm"] = content
            except Exception as error:  # pydicom and highdicom raise every type on a tag that they dislike
                self._progress.note(f"a result could not be written ({type(error).__name__})")
                return None
        return _Outcome(self._row(prediction, origin, key), key, files)

    def _failure(self, message: str) -> Prediction:
        return Prediction.failed(None, ImageError(message), self._writers.author.model)

    def _row(self, prediction: Prediction, origin: Origin | None, key: str | None) -> Row:
        return replace(prediction, path=None).as_dict() | {
            "uid": origin.instance if origin else None,
            "study": origin.study if origin else None,
            "report": report_uid(key) if key and self._writers.reports else None,
        }

    def _write_row(self, row: Row) -> None:
        with self._one_row_at_a_time:
            self._on_row(row)

    def _until_written(self, write: Callable[[], None], stop: threading.Event) -> bool:
        """Try `write` until the spool has room for it. Gives False if the node is stopped first."""
        while True:
            try:
                write()
            except OutputError as error:
                self._no_room.note(f"{error}; images wait in the spool until there is room")
                if stop.wait(_WAIT_FOR_ROOM):
                    return False
            else:
                return True


def check_device(classifier: Classifier) -> None:
    """Raise if the model fails its self-test here. A model need not have one."""
    if classifier.model.manifest.self_test is not None:
        classifier.self_test()


def _unfinished(jobs: set[Future[None]]) -> set[Future[None]]:
    """Those of `jobs` that still run. What one of the others raised is raised here."""
    finished = {job for job in jobs if job.done()}
    for job in finished:
        job.result()
    return jobs - finished
