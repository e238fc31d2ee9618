"""cel-edge predict"""

import codecs
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import click

from ..errors import DataError
from ..inference.classifier import Classifier
from ..model import read_model
from ..predict_files import predict_files
from ..results.rows import Format
from .options import LOADING, cascade_options, device_options, read_options
from .terminal import TerminalProgress, finish


@click.command()
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--format", type=click.Choice(get_args(Format)), help="[default: by the extension of -o, or table]"
)
@click.option("-o", "--output", metavar="FILE", help="Write the rows here, not to standard output.")
@click.option("--resume", is_flag=True, help="Carry on an interrupted run with the same -o.")
@click.option("--overwrite", is_flag=True, help="Replace results that are already there.")
@click.option("--heatmaps", metavar="DIR", help="Write each image under its heatmap into this folder.")
@click.option("--keep-unfamiliar", is_flag=True, help="Answer even for images unlike the training images.")
@click.option("--uid", is_flag=True, help="Add each DICOM file's SOPInstanceUID to its row.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the model on this Dask cluster's workers.")
@cascade_options
@read_options
@device_options
def predict(model: str, inputs: Sequence[str], **options: Any) -> None:
    """Classify images: files, folders, or - for a list of paths on standard input."""
    loading = {name: options.pop(name) for name in LOADING}
    if options["scheduler"] is not None:
        options["worker_device"], loading["device"] = loading["device"], "cpu"
    classifier = Classifier(read_model(model), **loading)
    counts = predict_files(classifier, _expand(inputs), progress=TerminalProgress(), **options)
    finish(counts, "image")


def _expand(inputs: Sequence[str]) -> Iterator[str]:
    for name in inputs:
        if name == "-":
            for line in filter(bytes.strip, sys.stdin.buffer):
                if b"\0" in line or line.startswith(b"\x89PNG"):
                    raise DataError("standard input must be a list of paths in UTF-8, one on each line")
                yield os.fsdecode(line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n"))
        else:
            yield name
