"""This process's memory, on Linux. Elsewhere these do nothing."""

import ctypes
import sys
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _allocator(function: str, *arguments: int) -> None:
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), function):
        getattr(libc, function)(*arguments)


def release_freed_memory() -> None:
    """Hand back what glibc would otherwise hold for good."""
    _allocator("malloc_trim", 0)


def keep_freed_memory() -> None:
    """For training, whose large tensors glibc would hand back after each step, and slowly fault in again.

    It is process-wide, so only a program may call it.
    """
    for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        _allocator("mallopt", setting, 1 << 30)


def peak_memory_mb() -> float | None:
    """Not from getrusage, which counts the memory of the parent process too."""
    if sys.platform != "linux":
        return None
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
