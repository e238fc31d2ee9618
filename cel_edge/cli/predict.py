"""cel-edge predict"""

import io
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, cast, get_args

import click

from ..inference.classifier import Classifier
from ..inference.exam import Per
from ..model import read_model
from ..predict_files import predict_files
from ..predict_files.path_list import read_paths
from ..results.formats import Format
from .options import LOADING, cascade_options, device_options, read_options
from .terminal import TerminalProgress, finish

_EXAMPLES = """\b
Examples:
  cel-edge predict chest-xray scans/ -o results.csv
  cel-edge predict otoscope ears/ --per folder
  cel-edge predict chest-xray incoming/ --watch -o results.jsonl
"""


@click.command(short_help="Classify image files and folders.", epilog=_EXAMPLES)
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", help="Write the rows here, not to standard output.")
@click.option(
    "--format", type=click.Choice(get_args(Format)), help="[default: by the extension of -o, or table]"
)
@click.option(
    "--per",
    type=click.Choice(get_args(Per)),
    help="Give one row for all the frames of a file, the files of a folder or those of a DICOM study.",
)
@click.option("--heatmaps", metavar="DIR", help="Write each image under its heatmap into this folder.")
@click.option("--watch", is_flag=True, help="Keep running, and classify files as they arrive in the folders.")
@click.option("--resume", is_flag=True, help="Carry on an interrupted run with the same -o.")
@click.option("--overwrite", is_flag=True, help="Replace results that are already there.")
@read_options
@click.option("--uid", is_flag=True, help="Add each DICOM file's SOPInstanceUID to its row.")
@click.option("--keep-unfamiliar", is_flag=True, help="Answer even for images unlike the training images.")
@cascade_options
@device_options
@click.option("--scheduler", metavar="ADDRESS", help="Run the model on this Dask cluster's workers.")
def predict(model: str, inputs: Sequence[str], **options: Any) -> None:
    """Classify images, and write a row for each.

    MODEL is a model's folder, or the name of a shipped model. Each INPUT is a file, a folder to search, or -
    for a list of paths on standard input.

    Act only on a row whose status is `ok`. An `uncertain` answer must go to a person, an `unfamiliar` image
    is unlike the training images and gets no answer, and `error` means that the file could not be read.
    """
    loading = {name: options.pop(name) for name in LOADING}
    if options["scheduler"] is not None:
        options["worker_device"] = loading["device"]
        loading["device"] = "cpu"
    classifier = Classifier(read_model(model), **loading)
    stop = threading.Event()
    before = signal.getsignal(signal.SIGTERM)
    if options["watch"]:  # a service is stopped with SIGTERM, and finishes the files that it has begun
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        counts = predict_files(classifier, _expand(inputs), stop=stop, progress=TerminalProgress(), **options)
    finally:
        if options["watch"]:
            signal.signal(signal.SIGTERM, before)
    finish(counts, "exam" if options["per"] else "image")


def _expand(inputs: Sequence[str]) -> Iterator[str | None]:
    for name in inputs:
        if name == "-":
            yield from read_paths(cast(io.BufferedIOBase, sys.stdin.buffer))
        else:
            yield name
