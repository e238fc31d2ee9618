"""Where a graph can run. Each of ONNX Runtime's execution providers is a row of `PROVIDERS`."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from typing import Any

from ..errors import DeviceError, needs_extra
from ..system.gpu import Gpu, find_gpu

# The CPU running a graph as it is written, so that an INT8 one meets none of the integer kernels.
REFERENCE = "reference"


class ProviderNotLoadedError(DeviceError):
    """ONNX Runtime opened a session without the provider, and would have run it on the CPU."""


@dataclass(frozen=True)
class Accelerator:
    """What is particular to a provider that does not compute on the CPU."""

    title: str  # as in "cannot run on CUDA"
    hardware: str  # as in "there is an NVIDIA GPU"
    find: Callable[[], Gpu]
    # Encloses a model's first run. It takes the onnxruntime module and what `find` gave, readies the
    # provider's libraries, and raises DeviceError in plain words.
    first_run: Callable[[Any, Gpu], AbstractContextManager[None]]
    suits_int8: bool


@dataclass(frozen=True)
class Provider:
    name: str  # ONNX Runtime's
    options: Mapping[str, str] = field(default_factory=dict)
    # If any, rising: batches are padded to these sizes, and each size has a session of its own.
    batch_sizes: tuple[int, ...] = ()
    serial: bool = False  # a session runs one batch at a time
    optimised: bool = True
    accelerator: Accelerator | None = None


@contextmanager
def _first_run_on_cuda(ort: Any, gpu: Gpu) -> Iterator[None]:
    if PROVIDERS["cuda"].name not in ort.get_available_providers():
        raise DeviceError("this ONNX Runtime is built without CUDA; install onnxruntime-gpu in its place")
    program = f"ONNX Runtime {ort.__version__}"
    if problem := gpu.too_old_for(program, getattr(ort, "cuda_version", None)):
        raise DeviceError(problem)
    printed = io.StringIO()
    if hasattr(ort, "preload_dlls"):  # from 1.21, which can use NVIDIA's libraries from pip
        with redirect_stdout(printed):  # it prints what it lacks, where the results go
            ort.preload_dlls()
    try:
        yield
    except ProviderNotLoadedError:
        if not hasattr(ort, "preload_dlls") or "Failed to load" in printed.getvalue():
            raise DeviceError(f"NVIDIA's libraries did not load; {needs_extra('CUDA', 'cuda')}") from None
        raise DeviceError(
            f"NVIDIA's libraries are installed, but {program} cannot use them with this driver; "
            f"update the driver to one that supports CUDA {ort.cuda_version}"
        ) from None


# `device="auto"` tries the accelerators in this order.
PROVIDERS: Mapping[str, Provider] = {
    "cuda": Provider(
        "CUDAExecutionProvider",
        options={
            "use_tf32": "0",  # the default moves probabilities far more than a medical device can allow
            "cudnn_conv_algo_search": "HEURISTIC",
            "arena_extend_strategy": "kSameAsRequested",  # one shape needs no room to grow
        },
        # A session remembers only its last shape, and plans every convolution again when that changes.
        batch_sizes=(1, 8, 32),
        # So that a GPU needs no more memory than the self-test has shown it has.
        serial=True,
        accelerator=Accelerator("CUDA", "an NVIDIA GPU", find_gpu, _first_run_on_cuda, suits_int8=False),
    ),
    "cpu": Provider("CPUExecutionProvider"),
    REFERENCE: Provider("CPUExecutionProvider", optimised=False),
}
