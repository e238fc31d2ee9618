"""Each frame of a source with its prediction, in the way that suits the kind of source."""

import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, cast

import cv2

from ..errors import DataError, ImageError, VideoError
from ..images import Pixels, ReadOptions, frames
from ..inference.classifier import Classifier
from ..inference.prediction import Prediction
from ..progress import Progress
from .live import newest_frames
from .recorded import every_frame
from .sources import Frame, VideoSource, believable

Classified = Generator[tuple[Frame, Prediction], None, None]


@dataclass(frozen=True)
class Job:
    classifier: Classifier
    read: ReadOptions
    drawn: bool  # whether the frames go into a video
    most: int | None  # frames

    @property
    def options(self) -> dict[str, Any]:
        heatmap = self.drawn and bool(self.classifier.model.manifest.heatmaps)
        return {"channels": "bgr", "bits": self.read.bits, "crop": self.read.crop, "heatmap": heatmap}


def classified_frames(source: VideoSource, job: Job, timeout: float, progress: Progress) -> Classified:
    """Raises VideoError for a source that fails part of the way, after the frames before that."""
    if source.kind == "clip":
        yield from _clip(source.name, job)
    elif source.kind == "file":
        with closing(every_frame(source, job.classifier.threads, progress)) as recorded:
            yield from _side_by_side(itertools.islice(recorded, job.most), job)
    else:
        with closing(newest_frames(source, job.classifier.threads, timeout, progress)) as newest:
            # With all cores on one frame, and none taken ahead to grow old in a queue.
            for frame in itertools.islice(newest, job.most):
                yield frame, job.classifier.answer(frame.pixels, **job.options)


def _side_by_side(recorded: Iterable[Frame], job: Job) -> Classified:
    """With a core for each frame. `predict_many` raises a source's error only after the frames before it."""
    waiting: deque[Frame] = deque()

    def pictures() -> Iterator[Pixels]:
        for frame in recorded:
            waiting.append(frame)
            yield frame.pixels

    with closing(job.classifier.predict_many(pictures(), **job.options)) as results:
        for prediction in results:
            yield waiting.popleft(), prediction


def _clip(path: str, job: Job) -> Classified:
    """The classifier reads the file itself, as it does for `predict`. It is read again only to be drawn."""
    with (
        closing(frames(path, options=ReadOptions(job.read.bits))) as pictures,
        closing(job.classifier.predict_many([path], **job.options)) as results,
    ):
        for number, prediction in enumerate(itertools.islice(results, job.most)):
            try:
                if prediction.error is not None:
                    raise ImageError(prediction.error, prediction.cause)
                if number == 0 or job.drawn:
                    picture = next(pictures)
                    pixels = _as_bgr(picture.pixels)
            except ImageError as error:
                if number == 0:
                    raise DataError(f"{path}: {error}", error.cause) from None
                raise VideoError(f"{path}: ends early, at frame {number}: {error}", error.cause) from None
            if picture.frame is None:
                raise DataError(f"{path}: is a single image, not a video; use `cel-edge predict`")
            rate = believable(1 / picture.seconds if picture.seconds else 0)
            yield Frame(number, number / rate, pixels, rate), prediction


def _as_bgr(pixels: Pixels) -> Pixels:
    return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.ndim == 3 else cv2.COLOR_GRAY2BGR))
