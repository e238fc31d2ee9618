"""Classify a camera, a stream or a video file into JSON Lines: `cel-edge stream` as a function."""

import itertools
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import ImageError, SettingError, VideoError
from ..images import Crop, Pixels, ReadOptions
from ..images.geometry import choose_region
from ..inference.classifier import Classifier
from ..inference.prediction import Prediction, Status
from ..inference.steadier import WINDOW, Steadier, Steady
from ..progress import LOGGED, Progress
from ..results.overlays import drawable_names
from ..results.rows import Rows, as_row
from ..system.files import StrPath
from .drawing import draw
from .live import TIMEOUT, newest_frames
from .outputs import check_outputs, line_writer, video_writer
from .recorded import every_frame
from .sources import Frame, locate

_LONGEST_TIMEOUT = 86_400  # seconds; OpenCV takes milliseconds in 32 bits

Classified = Generator[tuple[Frame, Prediction], None, None]


def stream_video(
    classifier: Classifier,
    source: int | StrPath,
    output: StrPath | None = None,
    *,
    video: StrPath | None = None,
    overwrite: bool = False,
    crop: Crop | None = None,
    window: float = WINDOW,
    timeout: float = TIMEOUT,
    frames: int | None = None,
    progress: Progress = LOGGED,
) -> Counter[Status]:
    """Write a JSON line for each classified frame, `frames` of them at most, and count their statuses.

    `video` is a file for the frames with label and heatmap drawn in. A source that fails part of the way
    gets a last row with the error, and raises VideoError.
    """
    if not 0 < timeout <= _LONGEST_TIMEOUT:
        raise SettingError(f"timeout must be over 0 and at most {_LONGEST_TIMEOUT} seconds, not {timeout}")
    if frames is not None and frames < 1:
        raise SettingError(f"frames must be 1 or more, not {frames}")
    steadier, crop, found = Steadier(classifier, window), ReadOptions(crop=crop).crop, locate(source)
    rows_path, video_path = (None if path is None else Path(path) for path in (output, video))
    check_outputs(found, rows_path, video_path, overwrite)
    rows, names = Rows("jsonl", classifier.classes), drawable_names(classifier.classes)
    heatmap = bool(video_path and classifier.model.manifest.heatmaps)
    if found.kind == "file":
        reading, classify = every_frame(found, classifier.threads, progress), _side_by_side
    else:
        reading, classify = newest_frames(found, classifier.threads, timeout), _one_by_one

    counts: Counter[Status] = Counter()
    dropped = 0
    with ExitStack() as stack:
        # No output is replaced until the source and the crop are known to work.
        first = next(stack.enter_context(closing(reading)))
        try:
            choose_region(first.pixels.shape[1], first.pixels.shape[0], 1, crop, None)
        except ImageError as error:
            raise SettingError(f"{found.name}: {error}") from None
        write_frame = stack.enter_context(video_writer(video_path, first)) if video_path else None
        write_line = stack.enter_context(line_writer(rows_path))
        wanted = itertools.islice(itertools.chain([first], reading), frames)
        classified = stack.enter_context(closing(classify(classifier, wanted, crop, heatmap)))
        try:
            for frame, prediction in (
                progress.track(classified, "Classifying", None) if output else classified
            ):
                steady = steadier.add(replace(prediction, path=found.name), frame.time)
                dropped = frame.number - counts.total()
                write_line(rows.line(_row(steady, frame, dropped)))
                counts[prediction.status] += 1
                if write_frame:
                    draw(frame.pixels, steady, names, crop)
                    write_frame(frame.pixels)
        except VideoError as error:
            # A program that reads only the rows must not take them for complete, nor keep the last label.
            failure = Prediction(
                path=found.name, status="error", error=str(error), model=classifier.model.hash
            )
            write_line(rows.line(_row(Steady("error", None, None, failure), None, dropped)))
            raise
        finally:
            if dropped:
                progress.note(f"Dropped {dropped:,} of {dropped + counts.total():,} frames to keep up")
    return counts


def _row(steady: Steady, frame: Frame | None, dropped: int) -> dict[str, Any]:
    return as_row(steady.prediction) | {
        "frame": frame.number if frame else None,
        "time": round(frame.time, 6) if frame else None,
        "dropped": dropped,
        "steady_status": steady.status,
        "steady_label": steady.label,
        "steady_confidence": steady.confidence,
    }


def _one_by_one(
    classifier: Classifier, frames: Iterable[Frame], crop: Crop | None, heatmap: bool
) -> Classified:
    """With all cores on one frame, and none taken ahead to grow old in a queue."""
    for frame in frames:
        try:
            prediction = classifier.predict(frame.pixels, channels="bgr", crop=crop, heatmap=heatmap)
        except ImageError as error:  # the stream has shrunk, and the crop no longer fits
            prediction = Prediction(path=None, status="error", error=str(error), model=classifier.model.hash)
        yield frame, prediction


def _side_by_side(
    classifier: Classifier, frames: Iterable[Frame], crop: Crop | None, heatmap: bool
) -> Classified:
    """With a core for each frame. `predict_many` raises a source's error only after the frames before it."""
    waiting: deque[Frame] = deque()

    def pictures() -> Iterator[Pixels]:
        for frame in frames:
            waiting.append(frame)
            yield frame.pixels

    with closing(classifier.predict_many(pictures(), channels="bgr", crop=crop, heatmap=heatmap)) as results:
        for prediction in results:
            yield waiting.popleft(), prediction
