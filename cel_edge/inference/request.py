"""One call of the classifier: from its sources, through the decoder, to a prediction for each frame."""

import itertools
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import ImageError
from ..images import Channels, Picture, ReadOptions, Source, frames
from ..system.batches import batches
from ..system.parallel import ordered_map
from .answering import Answerer, check_kind
from .members import Members
from .prediction import Prediction


class _Decoded(NamedTuple):
    path: str | None
    picture: Picture


class _Clip(NamedTuple):
    """A file of several frames. It is opened again in its turn, so that those waiting hold no memory."""

    source: Source


_Item = Source | _Decoded | Prediction  # an image, or what decoding it gave


@dataclass(frozen=True)
class Request:
    answerer: Answerer
    members: Members  # on one core each
    threads: int
    channels: Channels | None
    read: ReadOptions
    heatmap: bool
    uid: bool

    def one(self, source: Source, members: Members) -> Iterable[Prediction]:
        """The predictions of one source. If it has a single frame, `members` classifies it."""
        (result,) = self._classify([source], members)
        return self._frames_of(result.source) if isinstance(result, _Clip) else [result]

    def each(self, sources: Iterable[Source]) -> Generator[Iterable[Prediction], None, None]:
        """The predictions of each source, with a core for each batch. Those of a clip come lazily."""
        with closing(self._spread(map(self._detached, sources))) as results:
            for result in results:
                if isinstance(result, _Clip):
                    with closing(self._frames_of(result.source)) as predictions:
                        yield predictions
                else:
                    yield [result]

    def _spread(self, items: Iterable[_Item]) -> Generator[Prediction | _Clip, None, None]:
        grouped = batches(items, self.members.batch, self.threads)
        with closing(ordered_map(self._classify, grouped, self.threads)) as results:
            yield from itertools.chain.from_iterable(results)

    def _detached(self, source: Source) -> _Item:
        """A camera may refill its buffer before a worker reads it. Reducing costs less than copying."""
        if isinstance(source, np.ndarray):
            return self._first_frame(source)
        return bytes(source) if isinstance(source, bytearray | memoryview) else source

    def _frames_of(self, source: Source) -> Generator[Prediction, None, None]:
        with closing(self._decode(source)) as decoded, closing(self._spread(decoded)) as results:
            for number, result in enumerate(results):
                assert isinstance(result, Prediction)
                yield replace(result, frame=number) if result.status == "error" else result

    def _classify(self, items: Sequence[_Item], members: Members | None = None) -> list[Prediction | _Clip]:
        opened = [self._open(item) for item in items]
        readable = [item for item in opened if isinstance(item, _Decoded)]
        answers: Iterator[Prediction] = iter(())
        if readable:
            answers = iter(self.answerer.answer(members or self.members, readable, self.heatmap, self.uid))
        return [next(answers) if isinstance(item, _Decoded) else item for item in opened]

    def _open(self, item: _Item) -> _Decoded | Prediction | _Clip:
        if isinstance(item, _Decoded | Prediction):
            return item
        first = self._first_frame(item)
        return _Clip(item) if isinstance(first, _Decoded) and first.picture.frame is not None else first

    def _first_frame(self, source: Source) -> _Decoded | Prediction:
        with closing(self._decode(source)) as decoded:
            return next(decoded)

    def _decode(self, source: Source) -> Generator[_Decoded | Prediction, None, None]:
        """Each frame in turn. One that cannot be read gives an error result, and is the last."""
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        size = self.members.size
        try:
            for picture in frames(
                source, size=size, grey=self.members.grey, channels=self.channels, options=self.read
            ):
                check_kind(picture, self.answerer.manifest.reading)
                yield _Decoded(path, picture)
            return
        except ImageError as error:
            failure = Prediction.failed(path, error, self.answerer.model_hash)
        yield failure  # outside the handler, whose traceback holds the file's bytes
