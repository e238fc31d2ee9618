"""What the NVIDIA driver says about this machine, apart from any framework."""

import ctypes
import sys
from typing import Literal, NamedTuple

Device = Literal["auto", "cpu", "cuda"]

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE


class Gpu(NamedTuple):
    present: bool
    problem: str | None


def find_gpu() -> Gpu:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Gpu(False, "no NVIDIA driver is installed")
    status = driver.cuInit(0)
    if status == _NO_DEVICE:
        return Gpu(False, "the NVIDIA driver sees no GPU")
    return Gpu(True, f"the NVIDIA driver does not start (CUDA error {status})" if status else None)
