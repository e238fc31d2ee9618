"""Preprocessed training images on disk, so that each is decoded once and a set may outgrow memory."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from cel_edge.datasets import Sample
from cel_edge.errors import writing
from cel_edge.images import Pixels, ReadOptions
from cel_edge.inference.preprocess import preprocess
from cel_edge.model.manifest import PixelInput
from cel_edge.progress import Progress
from cel_edge.system.parallel import ordered_map

Cache = dict[PixelInput, Pixels]  # images × size × size × channels

_CHUNK = 32


def write_pixels(
    samples: Sequence[Sample],
    inputs: Iterable[PixelInput],
    folder: Path,
    read: ReadOptions,
    threads: int | None,
    progress: Progress,
) -> None:
    """Store the samples exactly as the runtime would feed them to each input."""
    paths = {spec: _path(folder, spec) for spec in inputs}
    size, grey = max(spec.size for spec in paths), all(spec.channels == 1 for spec in paths)

    def prepare(sample: Sample) -> list[Pixels]:
        pixels = sample.pixels(size, grey, read)
        return [preprocess(pixels, spec) for spec in paths]

    chunks = (samples[start : start + _CHUNK] for start in range(0, len(samples), _CHUNK))
    prepared = (
        each for chunk in ordered_map(lambda c: list(map(prepare, c)), chunks, threads) for each in chunk
    )
    # Plain writes, because a full disk under a writable map kills the process without a word.
    with writing(folder), ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths.values()]
        for arrays in progress.track(prepared, "Preparing images", len(samples)):
            for file, array in zip(files, arrays, strict=True):
                file.write(array.tobytes())


def map_pixels(inputs: Iterable[PixelInput], folder: Path) -> Cache:
    return {
        spec: np.memmap(_path(folder, spec), np.uint8, "r").reshape(-1, spec.size, spec.size, spec.channels)
        for spec in inputs
    }


def _path(folder: Path, spec: PixelInput) -> Path:
    return folder / f"pixels-{spec.size}"
