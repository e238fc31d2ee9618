"""cel-edge stream"""

import os
import signal
import sys
from typing import Any

import click
import cv2

from ..errors import VideoError
from ..inference.classifier import Classifier
from ..inference.steadier import WINDOW
from ..video import stream_video
from ..video.live import TIMEOUT
from .options import LOADING, cascade_options, device_options, read_options
from .terminal import INTERRUPTED, SOME_FAILED, TerminalProgress, finish, say

_OPENCV_ERRORS_ONLY = 2
_EXAMPLES = """\b
Examples:
  cel-edge stream otoscope 0 --crop square
  cel-edge stream otoscope exam.mp4 -o exam.jsonl --video exam-labelled.mp4
  cel-edge stream otoscope exam.mp4 --per file
"""


@click.command(
    short_help="Classify a video, a camera or a stream.",
    epilog=_EXAMPLES,
    context_settings={"show_default": True},
)
@click.argument("model")
@click.argument("source")
@click.option("-o", "--output", metavar="FILE", help="Write the rows to this .jsonl or .csv file.")
@read_options
@click.option("--video", metavar="FILE", help="Write an .mp4 or .avi with the label and heatmap drawn in.")
@click.option("--per", type=click.Choice(["file"]), help="Give one row, for the whole exam.")
@click.option("--overwrite", is_flag=True, help="Replace files that are already there.")
@click.option("--window", default=WINDOW, metavar="SECONDS", help="Steady the label over this long.")
@click.option(
    "--timeout",
    default=TIMEOUT,
    metavar="SECONDS",
    help="Give up on a live source after this long a silence.",
)
@click.option("--frames", type=int, metavar="N", help="Stop after classifying this many frames.")
@click.option("--keep-unfamiliar", is_flag=True, help="Give unfamiliar frames their own label all the same.")
@cascade_options
@device_options
def stream(model: str, source: str, **options: Any) -> None:
    """Classify each frame of a video, and steady the label over time.

    MODEL is a model's folder, or the name of a shipped model. SOURCE is a video file, a DICOM clip, a
    camera's index such as 0, a stream's address such as rtsp://..., or - for standard input.

    Each frame gets a row of JSON. Act on its `steady_label` only when its `steady_status` is `ok`. The
    closing message gives the answer for the whole exam.
    """
    if "://" in source:  # FFmpeg's own messages may quote the address, password and all
        os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    # OpenCV warns at each attempt to reconnect. Version 5 has moved this setting.
    logging: Any = getattr(cv2.utils, "logging", cv2)
    logging.setLogLevel(_OPENCV_ERRORS_ONLY)
    # A service is stopped with SIGTERM, and its video must be closed as for Ctrl-C.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    loading = {name: options.pop(name) for name in LOADING}
    try:
        counts = stream_video(
            Classifier.load(model, **loading), source, progress=TerminalProgress(), **options
        )
    except VideoError as error:
        say(f"Error: {error}")
        sys.exit(SOME_FAILED)
    except KeyboardInterrupt:
        say("Stopped.")
        sys.exit(INTERRUPTED)
    finally:
        signal.signal(signal.SIGTERM, before)
    finish(counts, "frame")
