"""ONNX Runtime sessions, on the CPU or CUDA. The only module that imports onnxruntime."""

import functools
import importlib
import io
import logging
import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from ..errors import DeviceError, ModelError, SettingError, needs_extra
from ..system.gpu import Device, find_gpu
from ..system.memory import release_freed_memory

# ONNX Runtime reads this when it is first imported, whoever imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Array = NDArray[Any]

# The CPU running a graph as it is written, so that an INT8 one meets none of the integer kernels.
REFERENCE = "reference"
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
PROVIDERS[REFERENCE] = PROVIDERS["cpu"]
# CUDA plans every convolution again for each new shape, so its batches are padded to these sizes.
CUDA_BATCHES = (1, 8, 32)
# TF32, the default, moves probabilities far more than a medical device can allow.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
# With this, ONNX Runtime 1.21 rounds an INT8 model's float layers to a full 8 bits, which saturate on AVX2.
_UNWANTED = {"WeightBiasQuantization"}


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
        ort.InferenceSession(graph, options, [PROVIDERS["cpu"]])
        return Path(options.optimized_model_filepath).read_bytes()


def _options(threads: int) -> Any:
    options = runtime().SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures arrive as exceptions
    # Threads must not spin while the host app waits for its next frame.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


class Session:
    """One graph, ready to run from any number of threads. `name` is how errors refer to it."""

    def __init__(self, graph: bytes, name: str, device: str = "cpu", threads: int = 1) -> None:
        ort = runtime()
        options = _options(threads)
        if device == REFERENCE:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        provider = (PROVIDERS[device], _CUDA_OPTIONS if device == "cuda" else {})
        self._name = name
        self._error = DeviceError if device == "cuda" else ModelError
        # One batch at a time, so that a GPU needs no more memory than the warm-up has shown it has.
        self._turn = threading.Lock() if device == "cuda" else nullcontext()
        self.batch_sizes: Sequence[int] = CUDA_BATCHES if device == "cuda" else ()
        try:
            self._session = ort.InferenceSession(
                graph, options, [provider], enable_fallback=False, disabled_optimizers=_UNWANTED
            )
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise self._failure("load", error) from error
        self._session.disable_fallback()
        release_freed_memory()  # loading goes through several copies of the weights
        if PROVIDERS[device] not in self._session.get_providers():
            raise DeviceError(f"NVIDIA's libraries did not load; {needs_extra('CUDA', 'cuda')}")
        self._inputs = [argument.name for argument in self._session.get_inputs()]

    def run(self, inputs: Sequence[Array], outputs: Sequence[str]) -> Mapping[str, Array]:
        """The named outputs for a batch. Every input and output has the batch as its first axis."""
        count = len(inputs[0])
        padded = next((size for size in self.batch_sizes if size >= count), count)
        if padded > count:
            inputs = [np.resize(array, (padded, *array.shape[1:])) for array in inputs]
        try:
            with self._turn:
                results = self._session.run(outputs, dict(zip(self._inputs, inputs, strict=True)))
        except Exception as error:
            raise self._failure("run", error) from error
        return {name: result[:count] for name, result in zip(outputs, results, strict=True)}

    def _failure(self, verb: str, error: Exception) -> Exception:
        cause = " ".join(str(error).split())
        return self._error(f"{self._name}: ONNX Runtime {runtime_version()} cannot {verb} it ({cause})")


def choose_device(device: str, try_cuda: Callable[[], object]) -> str:
    """Either cpu or cuda. `try_cuda` runs the model on CUDA and raises DeviceError if that fails."""
    if device not in get_args(Device):
        raise SettingError(f"device must be one of {', '.join(get_args(Device))}, not {device!r}")
    if device == "cpu":
        return "cpu"
    gpu = find_gpu()
    problem = gpu.problem or _cuda_problem(try_cuda)
    if problem is None:
        return "cuda"
    if device == "cuda":
        raise DeviceError(f"cannot run on CUDA: {problem}. Mend that, or use --device cpu")
    if gpu.present:
        _warn_once(f"running on the CPU although there is an NVIDIA GPU: {problem}")
    return "cpu"


def _cuda_problem(try_cuda: Callable[[], object]) -> str | None:
    ort = runtime()
    if PROVIDERS["cuda"] not in ort.get_available_providers():
        return "this ONNX Runtime is built without CUDA; install onnxruntime-gpu in its place"
    if hasattr(ort, "preload_dlls"):  # from 1.21, which can use NVIDIA's libraries from pip
        with redirect_stdout(io.StringIO()):  # it prints what it lacks, where the results go
            ort.preload_dlls()
    try:
        try_cuda()
    except DeviceError as error:
        return str(error)
    return None


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger("cel_edge").warning("%s", message)
