"""Where PyTorch trains, and with what process-wide state."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cel_edge.errors import DeviceError
from cel_edge.progress import Progress
from cel_edge.system.gpu import Gpu, find_gpu
from cel_edge.system.parallel import thread_count


def choose_device(device: str, progress: Progress) -> torch.device:
    if device == "cpu":
        return torch.device("cpu")
    gpu = find_gpu()
    wanted = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    problem = gpu.problem or _problem(gpu, wanted)
    if problem is None:
        return wanted
    # Under torchrun, a rank that fell back alone would wait for the others for ever.
    among_ranks = gpu.present and int(os.environ.get("WORLD_SIZE", 1)) > 1
    if device == "cuda" or among_ranks:
        raise DeviceError(f"cannot train on CUDA: {problem}. Mend that, or pass `device=` cpu")
    if gpu.present:
        progress.note(f"Training on the CPU although there is an NVIDIA GPU: {problem}")
    return torch.device("cpu")


def _problem(gpu: Gpu, device: torch.device) -> str | None:
    """Why PyTorch cannot train there. It lists a GPU that is too old for its kernels, so this runs some."""
    if torch.version.cuda is None:
        return f"PyTorch {torch.__version__} is built without CUDA; install a CUDA build from pytorch.org"
    if old_driver := gpu.too_old_for(f"PyTorch {torch.__version__}", torch.version.cuda):
        return old_driver
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they say at length what the error says
            ones = torch.ones(1, 1, 3, 3, device=device)
            torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0][:200]
        return f"PyTorch {torch.__version__} cannot use it ({cause}); install a build for this GPU and driver"
    return None


def computes_in_bfloat16(device: torch.device) -> bool:
    """Whether this is a processor that has bfloat16. That is far faster there, and far slower elsewhere."""
    if device.type != "cpu" or not hasattr(torch.cpu, "get_capabilities"):  # an older PyTorch lacks it
        return False
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def own_torch_state(device: torch.device, seed: int, threads: int | None) -> Iterator[None]:
    """Seed PyTorch and set its threads, and give the caller's back afterwards."""
    before = torch.get_num_threads()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        torch.set_num_threads(threads or min(before, thread_count(None)))
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise DeviceError(
                "the GPU has too little memory; use a smaller `batch=`, `size=` or backbone, "
                "or pass `device=` cpu",
                "no_memory",
            ) from error
        finally:
            torch.set_num_threads(before)
