"""Preprocessed training images on disk, so that each is decoded once and a set may outgrow memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cel_edge.arrays import Indices
from cel_edge.datasets import Sample
from cel_edge.errors import writing
from cel_edge.images import Pixels, ReadOptions
from cel_edge.inference.borders import trim_borders
from cel_edge.inference.preprocess import decoding_for, preprocess
from cel_edge.model.manifest import PixelInput
from cel_edge.progress import Progress
from cel_edge.system.parallel import ordered_map

_CHUNK = 32


@dataclass(frozen=True, kw_only=True)
class PixelCache:
    """The samples exactly as the runtime would feed them to each member."""

    samples: Sequence[Sample]
    inputs: Sequence[PixelInput]  # of every member, since they decide how a file is decoded
    options: ReadOptions
    trim_borders: bool
    threads: int | None
    folder: Path
    _mapped: dict[PixelInput, Pixels] = field(default_factory=dict, init=False)

    def write(self, specs: Iterable[PixelInput], progress: Progress) -> None:
        distinct = list(dict.fromkeys(specs))
        prepared = self._prepare(distinct, self.samples)
        # Plain writes, because a full disk under a writable map kills the process without a word.
        with writing(self.folder), ExitStack() as stack:
            files = [stack.enter_context(self._path(spec).open("wb")) for spec in distinct]
            for arrays in progress.track(prepared, "Preparing images", len(self.samples)):
                for file, array in zip(files, arrays, strict=True):
                    file.write(array.tobytes())

    def open(self, specs: Iterable[PixelInput]) -> None:
        for spec in specs:
            pixels = np.memmap(self._path(spec), np.uint8, "r")
            self._mapped[spec] = pixels.reshape(-1, spec.size, spec.size, spec.channels)

    def read(self, spec: PixelInput, rows: Indices) -> Pixels:
        """Rows × size × size × channels. An input that is not cached, as an expert's may be, is decoded."""
        if spec in self._mapped:
            return self._mapped[spec][rows]
        return np.stack([arrays[0] for arrays in self._prepare([spec], [self.samples[row] for row in rows])])

    def _prepare(self, specs: Sequence[PixelInput], samples: Sequence[Sample]) -> Iterator[list[Pixels]]:
        size, grey = decoding_for(self.inputs)

        def prepare(sample: Sample) -> list[Pixels]:
            pixels = sample.pixels(size, grey, self.options)
            if self.trim_borders:
                pixels = trim_borders(pixels)
            return [preprocess(pixels, spec) for spec in specs]

        chunks = (samples[start : start + _CHUNK] for start in range(0, len(samples), _CHUNK))
        for prepared in ordered_map(
            lambda chunk: [prepare(sample) for sample in chunk], chunks, self.threads
        ):
            yield from prepared

    def _path(self, spec: PixelInput) -> Path:
        return self.folder / f"pixels-{spec.size}-{spec.channels}"
