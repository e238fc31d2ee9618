"""The node as a whole: a receiver, a worker and a sender around one spool."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

from ..errors import ModelError, SettingError
from ..images import Crop
from ..inference.classifier import Classifier
from ..inference.queue import PredictionQueue
from ..progress import LOGGED, Progress
from ..results.overlays import drawable_names
from ..system.files import StrPath
from ..text import counted
from .addresses import Address, checked_callers, checked_title, parse_destination
from .capture import CaptureWriter
from .codes import class_codes
from .defaults import AE_TITLE, HOST, PORT, SPOOL_SIZE
from .objects import Author
from .origin import key_of
from .receiver import Receiver
from .report import ReportWriter
from .sender import Sender
from .spool import Spool, open_spool
from .worker import Row, Worker, Writers, check_device

# In seconds.
_POLL = 0.1  # Windows delivers no signal to a thread that waits without a limit
_LONGEST_RECOVERY = 30  # after this the node listens anyway, since a full disk can hold up its work


class DicomNode:
    """Checks its settings when it is made, and touches neither the disk nor the network until `run`.

    `allow` lists the AE titles that may send, and may be empty only if `host` is a loopback address.
    `send_to` is AE@HOST:PORT; without it the node gives rows and makes no DICOM results. `codes` maps
    classes to SCHEME:VALUE[:MEANING]. `spool_size` is in gigabytes. `bits` and `crop` are as in `predict`.
    """

    def __init__(
        self,
        classifier: Classifier,
        spool: StrPath,
        *,
        host: str = HOST,
        port: int = PORT,
        ae_title: str = AE_TITLE,
        allow: Sequence[str] = (),
        send_to: str | None = None,
        heatmaps: bool = False,
        codes: Mapping[str, str] | None = None,
        spool_size: float = SPOOL_SIZE,
        bits: int | None = None,
        crop: Crop | None = None,
        progress: Progress = LOGGED,
    ) -> None:
        model = classifier.model
        if not 0 < spool_size < 1e6:
            raise SettingError(f"`spool_size=` needs a number of gigabytes above 0, not {spool_size}")
        if send_to is None and (heatmaps or codes):
            raise SettingError("heatmaps and codes go into the results for an archive; pass `send_to=` too")
        if heatmaps and not model.manifest.heatmaps:
            raise ModelError(f"{model.folder}: this model has no heatmaps; leave out `heatmaps=`")
        self._classifier = classifier
        self._folder = Path(spool)
        self._most_bytes = round(spool_size * 1e9)
        self._own = Address(checked_title(ae_title, "ae_title"), host, port)
        self._callers = checked_callers(allow, self._own)
        self._archive = None if send_to is None else parse_destination(send_to, self._own)
        self._read = model.read_options(bits, crop)
        self._progress = progress

        coded = class_codes(classifier.classes, codes or {})
        # An image that once got only a row gets its report when it is sent to a node that has an archive.
        settings = [self._read.bits, self._read.crop, sorted((codes or {}).items()), send_to is not None]
        author = Author(model.hash, key_of(*map(str, settings)))
        self._writers = Writers(
            author,
            ReportWriter(author, coded, model.manifest.intended_use) if self._archive else None,
            CaptureWriter(author, drawable_names(classifier.classes), self._read) if heatmaps else None,
        )

    def run(
        self,
        on_row: Callable[[Row], None],
        stop: threading.Event,
        on_ready: Callable[[int], None] = lambda port: None,
    ) -> None:
        """Serve until `stop` is set, or until the device or `on_row` fails, which sets it and is raised.

        `on_row` gets each image's row, from one thread at a time. `on_ready` gets the port once it is open.
        """
        if self._classifier.model.manifest.self_test is None:
            self._progress.note(
                "This model has no self-test, so nothing has shown that this device runs it rightly."
            )
        check_device(self._classifier)
        if self._writers.reports:
            self._writers.reports.warm_up()
        threads = self._classifier.threads
        with (
            open_spool(self._folder, self._most_bytes) as spool,
            PredictionQueue(self._classifier, most_jobs=2 * threads) as queue,
            ThreadPoolExecutor(2, thread_name_prefix="cel-edge-node") as pool,
        ):
            receiver = Receiver(spool, self._writers.author.result_key, self._progress)
            worker = Worker(spool, queue, self._writers, self._read, on_row, self._progress)
            self._note_backlog(spool)
            try:
                running = [pool.submit(worker.run, stop)]
                if self._archive:
                    sender = Sender(spool, self._own.title, self._archive, self._progress)
                    running.append(pool.submit(sender.run, stop))
                # An image that may crash the process again is tried before any sender is let in.
                deadline = time.monotonic() + _LONGEST_RECOVERY
                while time.monotonic() < deadline and not worker.has_recovered.is_set():
                    if _has_ended(running, stop):
                        break
                with receiver.listening(self._own, self._callers) as address:
                    self._introduce(address)
                    on_ready(address.port)
                    while not _has_ended(running, stop):
                        pass
            finally:
                stop.set()
            for loop in running:
                loop.result()
            queue.close()
            self._note_backlog(spool)

    def _introduce(self, address: Address) -> None:
        if intended_use := self._classifier.model.manifest.intended_use:
            self._progress.note(f"Intended use: {intended_use}")
        callers = ", ".join(self._callers) or "any AE title on this machine"
        results = (
            f"Results go to {self._archive}." if self._archive else "Without `send_to=`, it only writes rows."
        )
        self._progress.note(f"Listening as {address} for {callers}. {results}")

    def _note_backlog(self, spool: Spool) -> None:
        images, results = spool.counts
        if images or results:
            self._progress.note(
                f"{spool.folder}: holds {counted(images, 'image')} to answer "
                f"and {counted(results, 'result')} to deliver"
            )


def _has_ended(loops: Sequence[Future[None]], stop: threading.Event) -> bool:
    """Whether the node is to stop, or one of its loops has failed. It waits a moment for either."""
    return stop.is_set() or bool(wait(loops, _POLL, FIRST_COMPLETED).done)
