"""A model's speed and memory on this device."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .errors import DataError
from .images import Crop, ReadOptions, decode, find_images
from .inference.classifier import Classifier
from .inference.members import Members
from .inference.preprocess import preprocess
from .progress import LOGGED, Progress
from .system.files import StrPath
from .system.memory import peak_memory_mb

Result = TypeVar("Result")

MOST_IMAGES = 1000


@dataclass(frozen=True)
class Latency:
    images: int
    median_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Benchmark:
    model: str
    provider: str
    threads: int
    images: int
    unreadable: int
    images_per_second: float  # through `predict_many`
    easy: Latency | None  # through `predict`, for early exits
    hard: Latency | None  # and for the other images
    stage_ms: dict[str, float]  # per image, one at a time on one core
    peak_memory_mb: float | None  # of the whole process; on Linux only


def benchmark(
    classifier: Classifier,
    inputs: Iterable[StrPath],
    *,
    seconds: float = 2.0,
    bits: int | None = None,
    crop: Crop | None = None,
    progress: Progress = LOGGED,
) -> Benchmark:
    """Time the first thousand images under `inputs`. Each measurement repeats them for at least `seconds`."""
    found = list(itertools.islice(find_images(inputs), MOST_IMAGES))
    # This pass also warms the sessions and the file cache.
    results = list(
        progress.track(classifier.predict_many(found, bits=bits, crop=crop), "Warming up", len(found))
    )
    hard = {result.path: result.members_run > 1 for result in results if result.path and not result.error}
    if not hard:
        raise DataError(f"no readable images among {len(found)} found")
    paths = list(hard)

    start = time.perf_counter()
    count = sum(1 for _ in classifier.predict_many(_repeated(paths, seconds), bits=bits, crop=crop))
    rate = count / (time.perf_counter() - start)

    times: dict[bool, list[float]] = {False: [], True: []}
    for path in _repeated(paths, seconds):
        start = time.perf_counter()
        classifier.predict(path, bits=bits, crop=crop)
        times[hard[path]].append(1000 * (time.perf_counter() - start))
    counts = Counter(hard.values())
    latencies = [
        Latency(counts[kind], *np.percentile(times[kind], [50, 99]).tolist()) if counts[kind] else None
        for kind in (False, True)
    ]
    return Benchmark(
        model=classifier.model.hash,
        provider=classifier.provider,
        threads=classifier.threads,
        images=len(paths),
        unreadable=len(found) - len(paths),
        images_per_second=rate,
        easy=latencies[0],
        hard=latencies[1],
        stage_ms=_stages(classifier.members, hard, ReadOptions(bits, crop)),
        peak_memory_mb=peak_memory_mb(),
    )


def _repeated(paths: Sequence[str], seconds: float) -> Iterable[str]:
    end = time.perf_counter() + seconds
    yield from paths
    while time.perf_counter() < end:
        yield from paths


def _stages(members: Members, hard: dict[str, bool], read: ReadOptions) -> dict[str, float]:
    total = dict.fromkeys(["decode", "resize", "primary", "complements"], 0.0)

    def timed(stage: str, work: Callable[..., Result], *arguments: object, **options: object) -> Result:
        start = time.perf_counter()
        result = work(*arguments, **options)
        total[stage] += 1000 * (time.perf_counter() - start) / len(hard)
        return result

    for path, asks_complements in hard.items():
        pixels = timed("decode", decode, path, size=members.size, grey=members.grey, options=read).pixels
        small = timed("resize", preprocess, pixels, members.primary_input)
        outputs = timed("primary", members.primary, [small if small.shape[2] == 3 else small[..., 0]])
        if asks_complements:
            timed("complements", members.complements, [pixels], outputs)
    return total
