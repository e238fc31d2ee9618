"""cel-edge train"""

import os
from typing import Any, get_args

import click

from cel_edge.cli.options import data_options, model_output, numbers
from cel_edge.cli.terminal import TerminalProgress, show, show_table
from cel_edge.model.manifest import Method
from cel_edge.system.memory import keep_freed_memory

from . import train as train_model
from .settings import (
    DEFAULT_BACKBONE,
    DEFAULT_THRESHOLD,
    RANDOM_WEIGHTS,
    SMALL_CNN,
    Augment,
    Freeze,
    Layers,
    Recipe,
    Settings,
)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


@click.command(context_settings={"show_default": True})
@click.argument("data")
@model_output
@click.option("--resume", is_flag=True, help="Carry on an interrupted run.")
@click.option(
    "--backbone",
    metavar="NAME",
    help=f"A timm name, or {SMALL_CNN}.  [default: {DEFAULT_BACKBONE}, or {SMALL_CNN} for small images]",
)
@click.option(
    "--weights",
    metavar="FILE",
    help=f"The backbone's starting weights, or {RANDOM_WEIGHTS}.  [default: from Hugging Face]",
)
@click.option(
    "--primary", metavar="FILE", help="Your own timm checkpoint of --backbone, to add complements to."
)
@click.option("--classes", type=_names, metavar="A,B,..", help="That checkpoint's classes, in its order.")
@click.option(
    "--method",
    type=click.Choice(get_args(Method)),
    default=Settings.method,
    help="`average` and `stacked` train each member on its own, and always run them all.",
)
@click.option(
    "--recipe",
    type=click.Choice(get_args(Recipe)),
    default=Settings.recipe,
    help="`paper` is the literal Algorithm 1.",
)
@click.option(
    "--complements", type=int, metavar="N", default=Settings.complements, help="Members after the primary."
)
@click.option(
    "--layers",
    type=click.Choice(get_args(Layers)),
    default=Settings.layers,
    help="What a complement fine-tunes.",
)
@click.option(
    "--freeze",
    type=click.Choice(get_args(Freeze)),
    help="The first layers, which no member trains.  [default: stem, if they are pretrained]",
)
@click.option("--epochs", type=int, metavar="N", help="For each member.  [default: by the size of the set]")
@click.option("--size", type=int, metavar="PX", help="The primary's input.  [default: by the backbone]")
@click.option(
    "--complement-size", type=int, metavar="PX", help="The complements' input.  [default: by the backbone]"
)
@click.option(
    "--augment", type=click.Choice(get_args(Augment)), help="[default: standard, or shift for small images]"
)
@click.option(
    "--thresholds",
    type=numbers,
    metavar="A,A,..",
    help=f"The margins that pick each complement's images.  [default: {DEFAULT_THRESHOLD}]",
)
@click.option(
    "--beta",
    type=numbers,
    metavar="B,B,..",
    help="The members' weights.  [default: chosen on validation data]",
)
@click.option("--seed", type=int, metavar="N", default=Settings.seed, help="For the split and for training.")
@data_options
def train(data: str, output: str, **options: Any) -> None:
    """Train a primary and its complements on labelled images, and export them."""
    keep_freed_memory()
    summary = train_model(data, output, progress=TerminalProgress(), **options)
    if os.environ.get("RANK", "0") != "0":  # under torchrun, the first rank speaks for all
        return
    for header, *rows in (summary.subset_table(), summary.result_table()):
        show_table(header, rows)
        show("")
    show(*summary.sentences(), f"Wrote model {summary.model} to {output}")
