"""What the NVIDIA driver says about this machine, apart from any framework."""

import ctypes
import sys
from typing import Literal, NamedTuple

Device = Literal["auto", "cpu", "cuda"]

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
# The first series of drivers for each generation of CUDA. A driver runs every release of its generation.
_DRIVER_SERIES = {11: 450, 12: 525, 13: 580}


class Gpu(NamedTuple):
    present: bool
    problem: str | None
    cuda: tuple[int, int] | None = None  # the newest release of CUDA that the driver supports

    def too_old_for(self, program: str, built_with: str | None) -> str | None:
        """Why the driver cannot run `program`, which was built with a release of CUDA such as "13.0"."""
        if not built_with or self.cuda is None:
            return None
        needed = int(built_with.split(".")[0])
        if self.cuda[0] >= needed:
            return None
        series = f" to version {_DRIVER_SERIES[needed]} or later" if needed in _DRIVER_SERIES else ""
        return (
            f"{program} needs CUDA {needed}, but the NVIDIA driver supports only CUDA "
            f"{self.cuda[0]}.{self.cuda[1]}; update the driver{series}"
        )


def find_gpu() -> Gpu:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Gpu(False, "no NVIDIA driver is installed")
    status = driver.cuInit(0)
    if status == _NO_DEVICE:
        return Gpu(False, "the NVIDIA driver sees no GPU")
    if status:
        return Gpu(True, f"the NVIDIA driver does not start (CUDA error {status})")
    version = ctypes.c_int()  # 12020 is CUDA 12.2
    driver.cuDriverGetVersion(ctypes.byref(version))
    return Gpu(True, None, (version.value // 1000, version.value % 1000 // 10))
