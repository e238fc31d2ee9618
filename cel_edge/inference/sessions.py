"""ONNX Runtime sessions. The only module that imports onnxruntime."""

import ctypes
import functools
import importlib
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DeviceError, ModelError
from ..system.memory import release_freed_memory
from .providers import PROVIDERS, ProviderNotLoadedError

# ONNX Runtime reads this when it is first imported, whoever imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Array = NDArray[Any]

# With this, ONNX Runtime 1.21 rounds an INT8 model's float layers to a full 8 bits, which saturate on AVX2.
_UNWANTED = {"WeightBiasQuantization"}
# The cause, amid the C++ signatures and build paths of an error from one of NVIDIA's libraries.
_NVIDIA_FAILURE = re.compile(r"CU[A-Z_]+ failure \d+: [^;]*[^; ]")

# Those that a forked child must not go on with.
_in_use: "weakref.WeakSet[Session]" = weakref.WeakSet()


@functools.cache
def runtime() -> Any:
    """The onnxruntime module, with its telemetry off."""
    try:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # the older path, on Windows
    except (ImportError, AttributeError, OSError) as error:
        raise DeviceError(
            f"ONNX Runtime is missing or broken ({error}). The packages onnxruntime and onnxruntime-gpu "
            "share their files, so removing or mixing one breaks the other: uninstall both, then install one"
        ) from error
    return onnxruntime


def runtime_version() -> str:
    return str(runtime().__version__)


def quantization() -> Any:
    """The onnxruntime.quantization module, which needs the onnx package."""
    # Older quantisers overflow the bias of a channel whose weights are nearly zero.
    if tuple(map(int, runtime_version().split(".")[:2])) < (1, 21):
        raise DeviceError("making an INT8 model needs ONNX Runtime 1.21 or later; upgrade it on this machine")
    return importlib.import_module("onnxruntime.quantization")


def folded(graph: bytes) -> bytes:
    """A graph with constants and batch normalisation folded in. No step depends on this machine."""
    ort = runtime()
    options = _options(threads=1)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        ort.InferenceSession(graph, options, [PROVIDERS["cpu"].name])
        return Path(options.optimized_model_filepath).read_bytes()


def _options(threads: int) -> Any:
    options = runtime().SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures arrive as exceptions
    # Threads must not spin while the host app waits for its next frame.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


class Session:
    """One graph, which any number of threads may run. It is loaded when it first runs.

    `device` is a key of `PROVIDERS`, and `name` is how errors refer to the graph.
    """

    def __init__(self, graph: bytes, name: str, device: str = "cpu", threads: int = 1) -> None:
        self._graph = graph
        self.name = name
        self._provider = PROVIDERS[device]
        self._threads = threads
        # ONNX Runtime's sessions by the size of their batches. None is the size of one that takes any.
        self._opened: dict[int | None, Any] = {}
        self._inputs: list[str] = []
        self._opening = threading.Lock()
        self._turn = threading.Lock() if self._provider.serial else nullcontext()
        self._lost_in_fork = False

    def run(self, inputs: Sequence[Array], outputs: Sequence[str]) -> Mapping[str, Array]:
        """The named outputs for a batch. Every input and output has the batch as its first axis."""
        if not self._provider.batch_sizes:
            return dict(zip(outputs, self._call(None, inputs, outputs), strict=True))
        most = self._provider.batch_sizes[-1]
        parts = [
            self._call_padded([array[start : start + most] for array in inputs], outputs)
            for start in range(0, len(inputs[0]), most)
        ]
        return {name: np.concatenate([part[index] for part in parts]) for index, name in enumerate(outputs)}

    def _call_padded(self, inputs: Sequence[Array], outputs: Sequence[str]) -> list[Array]:
        count = len(inputs[0])
        size = next(size for size in self._provider.batch_sizes if size >= count)
        if size > count:
            inputs = [np.resize(array, (size, *array.shape[1:])) for array in inputs]
        return [result[:count] for result in self._call(size, inputs, outputs)]

    def _call(self, size: int | None, inputs: Sequence[Array], outputs: Sequence[str]) -> list[Array]:
        session = self._opened.get(size) or self._open(size)
        try:
            with self._turn:
                results: list[Array] = session.run(outputs, dict(zip(self._inputs, inputs, strict=True)))
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise self._failure("run", error) from error
        return results

    def _open(self, size: int | None) -> Any:
        if self._lost_in_fork:
            raise DeviceError(
                f"{self.name}: a forked process cannot use its parent's GPU; start workers with the "
                '"spawn" method and load the model in each, or set `device=` to cpu'
            )
        ort = runtime()
        _in_use.add(self)
        with self._opening:
            if size not in self._opened:
                session = self._load(ort)
                self._inputs = [argument.name for argument in session.get_inputs()]
                self._opened[size] = session
            return self._opened[size]

    def _load(self, ort: Any) -> Any:
        provider = self._provider
        options = _options(self._threads)
        if not provider.optimised:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            session = ort.InferenceSession(
                self._graph,
                options,
                [(provider.name, dict(provider.options))],
                enable_fallback=False,
                disabled_optimizers=_UNWANTED,
            )
        except Exception as error:
            raise self._failure("load", error) from error
        session.disable_fallback()
        release_freed_memory()  # loading goes through several copies of the weights
        if provider.name not in session.get_providers():
            raise ProviderNotLoadedError(f"{self.name}: ONNX Runtime could not load {provider.name}")
        return session

    def _failure(self, verb: str, error: Exception) -> Exception:
        cause = " ".join(str(error).split())
        if found := _NVIDIA_FAILURE.search(cause):
            cause = found[0]
        kind = DeviceError if self._provider.accelerator else ModelError
        return kind(f"{self.name}: ONNX Runtime {runtime_version()} cannot {verb} it ({cause})")

    def _abandon(self) -> None:
        """In a forked child, which has neither the threads nor the GPU that the parent's sessions use."""
        for session in self._opened.values():
            # Never freed, since freeing it would wait for ever for those threads to end.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
        self._opened = {}
        self._opening = threading.Lock()  # one of those threads may have held it
        self._lost_in_fork = self._provider.accelerator is not None


def _after_fork_in_child() -> None:
    for session in _in_use:
        session._abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
