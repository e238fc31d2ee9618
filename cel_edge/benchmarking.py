"""A model's speed and memory on this device."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from .errors import DataError
from .images import Crop, Frame, ReadOptions, decode, find_images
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


class _Image(NamedTuple):
    source: str | Frame
    hard: bool  # whether it asks the complements


def benchmark(
    classifier: Classifier,
    inputs: Iterable[StrPath],
    *,
    seconds: float = 2.0,
    bits: int | None = None,
    crop: Crop | None = None,
    progress: Progress = LOGGED,
) -> Benchmark:
    """Time the first thousand images under `inputs`. Each measurement repeats them for at least `seconds`.

    Each frame of a clip counts as an image.
    """
    read = classifier.model.read_options(bits, crop)
    images, unreadable = _warm_up(classifier, inputs, read, progress)
    rate = _rate(classifier, images, read, seconds)
    easy, hard = _latencies(classifier, images, read, seconds)
    return Benchmark(
        model=classifier.model.hash,
        provider=classifier.provider,
        threads=classifier.threads,
        images=len(images),
        unreadable=unreadable,
        images_per_second=rate,
        easy=easy,
        hard=hard,
        stage_ms=_stages(classifier.members, images, read),
        peak_memory_mb=peak_memory_mb(),
    )


def _warm_up(
    classifier: Classifier, inputs: Iterable[StrPath], read: ReadOptions, progress: Progress
) -> tuple[list[_Image], int]:
    """The readable images and the number of the others. This pass warms the sessions and the file cache."""
    found = list(itertools.islice(find_images(inputs), MOST_IMAGES))
    with closing(classifier.predict_many(found, bits=read.bits, crop=read.crop)) as results:
        first = list(progress.track(itertools.islice(results, MOST_IMAGES), "Warming up", len(found)))
    images = []
    for result in first:
        if result.path is not None and result.error is None:
            source = result.path if result.frame is None else Frame(result.path, result.frame)
            images.append(_Image(source, result.members_run > 1))
    if not images:
        raise DataError(f"no readable images among {len(found)} found")
    return images, len(first) - len(images)


def _rate(classifier: Classifier, images: Sequence[_Image], read: ReadOptions, seconds: float) -> float:
    """Clips are read as `predict` reads them, from their start, and not frame by frame."""
    paths = []
    for image in images:
        if isinstance(image.source, str):
            paths.append(image.source)
        elif image.source.number == 0:
            paths.append(image.source.path)
    start = time.perf_counter()
    count = sum(1 for _ in classifier.predict_many(_repeated(paths, seconds), bits=read.bits, crop=read.crop))
    return count / (time.perf_counter() - start)


def _latencies(
    classifier: Classifier, images: Sequence[_Image], read: ReadOptions, seconds: float
) -> list[Latency | None]:
    """Of the easy images, and of the hard ones."""
    times: dict[bool, list[float]] = {False: [], True: []}
    for image in _repeated(images, seconds):
        start = time.perf_counter()
        classifier.predict(image.source, bits=read.bits, crop=read.crop)
        times[image.hard].append(1000 * (time.perf_counter() - start))
    latencies = []
    for hard, taken in times.items():
        count = sum(image.hard == hard for image in images)
        latencies.append(Latency(count, *np.percentile(taken, [50, 99]).tolist()) if count else None)
    return latencies


def _repeated(items: Sequence[Result], seconds: float) -> Iterator[Result]:
    end = time.perf_counter() + seconds
    yield from items
    while time.perf_counter() < end:
        yield from items


def _stages(members: Members, images: Sequence[_Image], read: ReadOptions) -> dict[str, float]:
    total = dict.fromkeys(["decode", "resize", "primary", "complements"], 0.0)

    def timed(stage: str, work: Callable[..., Result], *arguments: object, **options: object) -> Result:
        start = time.perf_counter()
        result = work(*arguments, **options)
        total[stage] += 1000 * (time.perf_counter() - start) / len(images)
        return result

    for image in images:
        pixels = timed(
            "decode", decode, image.source, size=members.size, grey=members.grey, options=read
        ).pixels
        small = timed("resize", preprocess, pixels, members.primary_input)
        outputs = timed("primary", members.primary, [small if small.shape[2] == 3 else small[..., 0]])
        if image.hard:
            timed("complements", members.complements, [pixels], outputs)
    return total
