"""cel-edge benchmark"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

from .. import benchmarking
from ..inference.classifier import Classifier
from .options import cascade_options, device_options, json_option, read_options
from .terminal import TerminalProgress, show, show_json, show_table

_EXAMPLE = """\b
Example:
  cel-edge benchmark fashion-mnist samples
"""


@click.command(short_help="Measure a model's speed and memory on this device.", epilog=_EXAMPLE)
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@json_option
@cascade_options
@read_options
@device_options
def benchmark(model: str, inputs: Sequence[str], as_json: bool, **options: Any) -> None:
    """Measure a model's speed and memory on this device, with your images.

    MODEL is a model folder or the name of a shipped model. Each INPUT is an image or a folder of images, and
    the first 1,000 images are used.
    """
    reading = {name: options.pop(name) for name in ("bits", "crop")}
    result = benchmarking.benchmark(
        Classifier.load(model, **options), inputs, progress=TerminalProgress(), **reading
    )
    if as_json:
        show_json(asdict(result))
        return
    show(
        f"{result.images:,} images ({result.unreadable:,} unreadable left out) on {result.provider}, "
        f"with {result.threads} threads",
        f"{result.images_per_second:,.0f} images per second",
        "",
    )
    kinds = (("Easy: the primary alone", result.easy), ("Hard: every member", result.hard))
    show_table(
        ["One image at a time", "Images", "Median ms", "99th percentile"],
        ([name, f"{t.images:,}", f"{t.median_ms:.2f}", f"{t.p99_ms:.2f}"] for name, t in kinds if t),
    )
    show("")
    show_table(
        ["Stage, on one core", "Mean ms"], ([stage, f"{ms:.2f}"] for stage, ms in result.stage_ms.items())
    )
    if result.peak_memory_mb:
        show("", f"Peak memory: {result.peak_memory_mb:,.0f} MB")
