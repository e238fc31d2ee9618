"""What all of speed.py's contenders share: the job that they are given, and two small steps."""

import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

Run = Callable[[], list[float] | None]  # may return each image's seconds

_SCALED = {
    1: cv2.IMREAD_GRAYSCALE,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}


class Job:
    def __init__(self, path: Path) -> None:
        job = json.loads(path.read_text())
        self.files: list[str] = job["files"]
        self.threads: int = job["threads"]
        self.model = Path(job["model"])
        self.work = path.parent
        self.scales: list[int] = job["scales"]
        self.hard: list[bool] = job["hard"]
        self.members = json.loads((self.model / "manifest.json").read_text())["members"]
        self.size: int = self.members[0]["input"]["size"]
        self.primary = self.model / self.members[0]["file"]

    def repeat(self, times: int) -> None:
        self.files *= times
        self.scales *= times
        self.hard *= times

    def sessions(self, count: int | None) -> list[Any]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        cpu = ["CPUExecutionProvider"]
        return [
            onnxruntime.InferenceSession(self.model / m["file"], options, cpu) for m in self.members[:count]
        ]

    def scaled(self, index: int) -> Any:
        return cv2.imdecode(np.fromfile(self.files[index], np.uint8), _SCALED[self.scales[index]])


def network_input(image: Any, size: int, interpolation: int = cv2.INTER_LINEAR, channels: int = 1) -> Any:
    small = cv2.resize(image, (size, size), interpolation=interpolation)
    if small.ndim == 3:
        small = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY if channels == 1 else cv2.COLOR_BGR2RGB)
    return small.reshape(1, size, size, channels)


def timed_each(work: Callable[[str], object], files: Iterable[str]) -> list[float]:
    times = []
    for file in files:
        start = time.perf_counter()
        work(file)
        times.append(time.perf_counter() - start)
    return times
