"""Classify a camera, a stream or a video file into rows: `cel-edge stream` as a function."""

import itertools
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal

from ..errors import SettingError, VideoError
from ..images import Crop
from ..inference.classifier import Classifier
from ..inference.prediction import Status
from ..inference.steadier import WINDOW, Steadier
from ..progress import LOGGED, Progress
from ..results.advice import Advice
from ..results.formats import choose_format
from ..results.overlays import drawable_names
from ..system.files import StrPath
from .classified import Job, classified_frames
from .drawing import draw
from .live import TIMEOUT
from .outputs import claimed, line_writer
from .recorder import recording
from .report import Report
from .sources import locate

_LONGEST_TIMEOUT = 86_400  # seconds; OpenCV takes milliseconds in 32 bits


def stream_video(
    classifier: Classifier,
    source: int | StrPath,
    output: StrPath | None = None,
    *,
    per: Literal["file"] | None = None,
    video: StrPath | None = None,
    overwrite: bool = False,
    bits: int | None = None,
    crop: Crop | None = None,
    window: float = WINDOW,
    timeout: float = TIMEOUT,
    frames: int | None = None,
    progress: Progress = LOGGED,
) -> Counter[Status]:
    """Write a row for each classified frame, `frames` of them at most, and count their statuses.

    The answer for the whole exam is a note, and with `per="file"` the only row. Rows are JSON Lines, unless
    `output` ends in .csv. `video` is a file for the frames with label and heatmap drawn in. A source that
    fails part of the way gets a last row with the error, and raises VideoError.
    """
    if not 0 < timeout <= _LONGEST_TIMEOUT:
        raise SettingError(f"timeout must be over 0 and at most {_LONGEST_TIMEOUT} seconds, not {timeout}")
    if frames is not None and frames < 1:
        raise SettingError(f"frames must be 1 or more, not {frames}")
    if per not in (None, "file"):
        raise SettingError(f"`per=` can only be file for a video, not {per!r}")
    steadier = Steadier(classifier, window)
    read = classifier.model.read_options(bits, crop)
    found = locate(source)
    recorded = found.kind in ("file", "clip")
    if recorded and per and frames:
        raise SettingError("`per=` answers for a whole file, so it does not go with `frames=`")
    rows_path = None if output is None else Path(output)
    video_path = None if video is None else Path(video)
    format = choose_format(output, None, "jsonl")
    names = drawable_names(classifier.classes)
    advice = Advice(classifier, progress)

    with ExitStack() as stack:
        stack.enter_context(claimed(found, rows_path, video_path, overwrite))
        job = Job(classifier, read, video_path is not None, frames)
        classified = stack.enter_context(closing(classified_frames(found, job, timeout, progress)))
        # No output is replaced until the source and the crop are known to work.
        first_frame, first_prediction = next(classified)
        if first_prediction.error is not None:
            raise SettingError(f"{found.name}: {first_prediction.error}")
        write_frame = stack.enter_context(recording(video_path, first_frame)) if video_path else None
        write_line = stack.enter_context(line_writer(rows_path))
        report = Report(classifier, found.name, format, per is not None, write_line, progress)
        every = itertools.chain([(first_frame, first_prediction)], classified)
        try:
            for frame, prediction in progress.track(every, "Classifying", None) if output else every:
                steady = steadier.add(prediction, frame.time)
                report.add(frame, steady)
                advice.add(prediction)
                if write_frame:
                    draw(frame.pixels, steady, names, read.crop)
                    write_frame(frame.pixels)
        except VideoError as error:
            report.fail(error)
            raise
        except KeyboardInterrupt:
            if recorded:
                report.abandon()
            else:  # this is how an exam with a camera ends
                report.finish()
            raise
        if advice.mostly_unfamiliar:
            advice.on_unfamiliar(first_frame.pixels.shape if read.crop in (None, "none") else None)
        if not (recorded and report.counts.total() == frames):  # the rest might change the exam's answer
            report.finish()
    return report.counts
