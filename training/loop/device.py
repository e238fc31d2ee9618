"""Where PyTorch trains, and with what process-wide state."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cel_edge.errors import DeviceError
from cel_edge.progress import Progress
from cel_edge.system.gpu import find_gpu
from cel_edge.system.parallel import thread_count


def choose_device(device: str, progress: Progress) -> torch.device:
    if device != "cpu":
        gpu = find_gpu()
        if gpu.problem is None and torch.cuda.is_available():
            return torch.device("cuda")
        problem = gpu.problem or f"PyTorch {torch.__version__} cannot use it; install a build for this driver"
        if device == "cuda":
            raise DeviceError(f"cannot train on CUDA: {problem}. Mend that, or use --device cpu")
        if gpu.present:
            progress.note(f"training on the CPU although there is an NVIDIA GPU: {problem}")
    return torch.device("cpu")


@contextmanager
def own_torch_state(device: torch.device, seed: int, threads: int | None) -> Iterator[None]:
    """Seed PyTorch and set its threads, and give the caller's back afterwards."""
    before = torch.get_num_threads()
    with torch.random.fork_rng([torch.cuda.current_device()] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        torch.set_num_threads(threads or min(before, thread_count(None)))
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise DeviceError("the GPU has too little memory; use a smaller --size or backbone") from error
        finally:
            torch.set_num_threads(before)
