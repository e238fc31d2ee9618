"""Classify files on the user's Dask cluster. The only module that imports Dask.

The client reads every file and sends its bytes. Workers never see a path, so none can open another file.
"""

import itertools
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

from ..errors import CelEdgeError, DeviceError, ImageError, MissingExtraError, SettingError, needs_extra
from ..images import Crop, Source, read_bytes
from ..inference.classifier import Classifier
from ..inference.prediction import Prediction
from ..model import Model
from ..system.batches import batches
from ..system.gpu import Device

try:
    import distributed
except ImportError as missing:
    raise MissingExtraError(needs_extra("`scheduler=`", "cluster")) from missing

CONNECT_SECONDS = 10.0
WORKER_SECONDS = 60.0  # how long a cluster may be without workers, as while it starts or replaces them

_PACKAGE = "cel-edge"
_BATCH = 32
_AHEAD = 3  # batches in flight for each of the workers' threads
_AHEAD_BYTES = 256 << 20
_POLL_SECONDS = 2

_loading = threading.Lock()


class _ModelPlugin(distributed.WorkerPlugin):
    """The scheduler gives a plugin to every worker, also to those that start later."""

    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self._settings = settings
        self._version = version(_PACKAGE)
        self._classifier: Classifier | None = None

    def classifier(self, worker: str) -> Classifier:
        """Loaded by the first task, since `setup` would block the worker's event loop."""
        with _loading:
            if self._classifier is None:
                _check_version(f"worker {worker}", version(_PACKAGE), self._version)
                classifier = Classifier(self._model, threads=1, **self._settings)
                if self._model.manifest.self_test:
                    classifier.self_test()
                self._classifier = classifier
            return self._classifier


def _classify(plugin: str, contents: Sequence[Source], reading: dict[str, Any]) -> list[list[Prediction]]:
    """The predictions of each file."""
    worker: Any = distributed.get_worker()
    classifier: Classifier = worker.plugins[plugin].classifier(worker.address)
    return [list(predictions) for predictions in classifier.predict_each(contents, **reading)]


def _check_version(machine: str, found: object, wanted: str) -> None:
    if found != wanted:
        has = f"cel-edge {found}" if isinstance(found, str) else "no cel-edge"
        raise DeviceError(f"{machine} has {has}, and this is {wanted}; install that version there")


def _content(path: str) -> bytes:
    try:
        return read_bytes(path)
    except ImageError:
        return b""  # keeps its place, and comes back as an error


class Cluster:
    """A context in which every worker holds `classifier`'s model and settings, on its own `device`."""

    def __init__(self, address: str, classifier: Classifier, device: Device = "auto") -> None:
        if not address.strip():
            raise SettingError("`scheduler=` needs an address, such as tcp://HOST:8786")
        self._address = address
        self._local = classifier
        self._device = device
        self._plugin = f"{_PACKAGE}-{uuid.uuid4().hex}"

    def __enter__(self) -> "Cluster":
        with ExitStack() as stack:
            connect: Any = distributed.Client
            try:
                self._client = stack.enter_context(
                    connect(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError, TypeError, RuntimeError) as error:
                raise DeviceError(
                    f"{self._address}: no Dask scheduler answers ({error}); check the address"
                ) from error
            with self._explained():
                self._threads = self._count_threads()
                self._check_versions()
                alpha = self._local.cascade.alpha
                settings = {"alpha": alpha, "full": alpha is None, "device": self._device}
                settings["keep_unfamiliar"] = self._local.keep_unfamiliar
                stack.callback(self._unload)
                self._client.register_plugin(_ModelPlugin(self._local.model, settings), name=self._plugin)
            self._open = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()

    def predict_each(
        self,
        paths: Iterable[str],
        *,
        bits: int | None = None,
        crop: Crop | None = None,
        heatmap: bool = False,
        uid: bool = False,
    ) -> Generator[Iterable[Prediction], None, None]:
        """`Classifier.predict_each` for files. One worker classifies all the frames of a file."""
        reading: dict[str, Any] = {"bits": bits, "crop": crop, "heatmap": heatmap, "uid": uid}
        to_send, to_name = itertools.tee(paths)
        for results, path in zip(self._results(map(_content, to_send), reading), to_name, strict=True):
            if (
                results[-1].status == "error"
            ):  # the cause may be the worker's alone, such as a missing decoder
                yield from self._local.predict_each([path], **reading)
            else:
                yield [replace(result, path=path) for result in results]

    def _results(self, contents: Iterable[bytes], reading: dict[str, Any]) -> Iterator[list[Prediction]]:
        pending: deque[tuple[Any, int]] = deque()
        for batch in batches(contents, _BATCH, self._threads):
            # Inside a task, and not scattered, the bytes stay with the scheduler and outlive a worker.
            task = partial(_classify, self._plugin, batch, reading)
            with self._explained(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                future = self._client.submit(task, key=f"classify-{uuid.uuid4().hex}")
            pending.append((future, sum(len(each) for each in batch if isinstance(each, bytes))))
            while pending and (
                pending[0][0].done()
                or len(pending) >= _AHEAD * self._threads
                or sum(size for _, size in pending) >= _AHEAD_BYTES
            ):
                yield from self._wait(pending.popleft()[0])
        while pending:
            yield from self._wait(pending.popleft()[0])

    def _wait(self, future: Any) -> list[list[Prediction]]:
        with self._explained():
            while not future.done():
                self._threads = self._count_threads()
                with suppress(distributed.TimeoutError):
                    future.exception(timeout=_POLL_SECONDS)
            results: list[list[Prediction]] = future.result()
        return results

    def _count_threads(self) -> int:
        while not (threads := sum(self._client.nthreads().values())):
            try:
                self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
            except distributed.TimeoutError:
                raise DeviceError(f"no workers for {WORKER_SECONDS:g} s; start some") from None
        return int(threads)

    def _check_versions(self) -> None:
        """With a function of the standard library, which runs even where cel-edge is missing."""
        wanted = version(_PACKAGE)
        found = None
        with suppress(ImportError):
            found = self._client.run_on_scheduler(version, _PACKAGE)
        _check_version("the scheduler", found, wanted)
        for worker, found in self._client.run(version, _PACKAGE, on_error="return").items():
            if not isinstance(found, OSError):  # that worker has just left
                _check_version(f"worker {worker}", found, wanted)

    def _unload(self) -> None:
        with suppress(Exception):  # a cluster that has gone holds nothing, and the rows are written
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._plugin)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except CelEdgeError as error:
            raise type(error)(f"{self._address}: {error}", error.cause) from error
        except Exception as error:  # Dask passes on whatever a worker or a socket raised
            raise DeviceError(
                f"{self._address}: the cluster failed ({type(error).__name__}: {error}); "
                "mend it, and carry on with `resume=`"
            ) from error
