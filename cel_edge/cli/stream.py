"""cel-edge stream"""

import os
import signal
import sys
from typing import Any

import click

from ..errors import VideoError
from ..inference.classifier import Classifier
from ..inference.steadier import WINDOW
from ..video import stream_video
from ..video.live import TIMEOUT
from .options import LOADING, cascade_options, crop_option, device_options
from .terminal import INTERRUPTED, SOME_FAILED, TerminalProgress, finish, say


@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.argument("source")
@click.option("-o", "--output", metavar="FILE", help="Write the rows here, not to standard output.")
@click.option("--video", metavar="FILE", help="Write an .mp4 or .avi with the label and heatmap drawn in.")
@click.option("--overwrite", is_flag=True, help="Replace files that are already there.")
@crop_option
@click.option("--window", default=WINDOW, metavar="SECONDS", help="Steady the label over this long.")
@click.option("--timeout", default=TIMEOUT, metavar="SECONDS", help="Give up on a silent live source.")
@click.option("--frames", type=int, metavar="N", help="Stop after classifying this many frames.")
@click.option("--keep-unfamiliar", is_flag=True, help="Give unfamiliar frames their own label all the same.")
@cascade_options
@device_options
def stream(model: str, source: str, **options: Any) -> None:
    """Classify video: a file, a camera's index, a stream's address, or - for standard input."""
    if "://" in source:  # FFmpeg's own messages may quote the address, password and all
        os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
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
