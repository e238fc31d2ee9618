"""cel-edge train"""

import os
from collections.abc import Callable
from typing import Any, get_args

import click

from cel_edge.cli.options import Command, data_options, model_output, numbers, rate
from cel_edge.cli.terminal import TerminalProgress, show, show_table, with_flags
from cel_edge.model.heads import OK_ACCURACY
from cel_edge.model.manifest import Method
from cel_edge.system.memory import keep_freed_memory

from . import train as train_model
from .settings import (
    DEFAULT_BACKBONE,
    DEFAULT_COMPLEMENTS,
    DEFAULT_EXPERTS,
    DEFAULT_THRESHOLD,
    NO_EXPERT,
    RANDOM_WEIGHTS,
    SMALL_CNN,
    Augment,
    Freeze,
    Layers,
    Recipe,
    Settings,
)

# The first option under each heading of the help.
_HEADINGS = {
    "output": "Common options",
    "ok_accuracy": "What the model promises",
    "group": "Reading the images",
    "device": "The machine",
    "epochs": "Training",
    "backbone": "The members",
    "help": "Help",
}


class _Grouped(click.Command):
    """Lists its many options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: list[tuple[str, list[tuple[str, str]]]] = [("Options", [])]
        for parameter in self.get_params(ctx):
            if parameter.name in _HEADINGS:
                sections.append((_HEADINGS[parameter.name], []))
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[-1][1].append(record)
        for heading, records in sections:
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _choice(flag: str, kind: Any, text: str, **more: Any) -> Callable[[Command], Command]:
    return click.option(flag, type=click.Choice(get_args(kind)), help=text, **more)


@click.command(
    cls=_Grouped,
    short_help="Train a model on labelled images.",
    context_settings={"show_default": True},
)
@click.argument("data", nargs=-1, required=True)
@model_output
@click.option("--resume", is_flag=True, help="Carry on an interrupted run.")
@click.option(
    "--test-share",
    type=rate,
    metavar="SHARE",
    help="Set this share of the patients aside, such as 0.2, and end with the figures for them.",
)
@click.option("--from", "start_from", metavar="MODEL", help="Start from this model's weights.")
@click.option(
    "--expert",
    multiple=True,
    metavar=f"NAME|{NO_EXPERT}",
    help="A timm backbone that runs, frozen, on hard images only. Repeat it for several, or give "
    f"`{NO_EXPERT}` for a small, fast model.  [default: {' and '.join(DEFAULT_EXPERTS)}]",
)
@click.option(
    "--ok-accuracy",
    type=rate,
    metavar="RATE",
    help=f"The share of `ok` results that must be right.  [default: {OK_ACCURACY}]",
)
@click.option("--foreign", metavar="DIR", help="Images that look like yours, but that must never be `ok`.")
@click.option("--intended-use", metavar="TEXT", help="What the model is for. It is kept in the model.")
@data_options
@click.option("--epochs", type=int, metavar="N", help="For each member.  [default: by the size of the set]")
@click.option("--batch", type=int, metavar="N", help="Images in each step.  [default: up to 32 or 64]")
@_choice("--augment", Augment, "Random changes to the images.  [default: chosen from the images]")
@_choice("--recipe", Recipe, "`paper` is the literal Algorithm 1.", default=Settings.recipe)
@_choice("--freeze", Freeze, "The first layers, which no member trains.  [default: stem, if pretrained]")
@click.option("--seed", type=int, metavar="N", default=Settings.seed, help="For the split and for training.")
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
@_choice(
    "--method",
    Method,
    "`average` and `stacked` train each member on its own, and always run them all.  "
    "[default: complementary]",
)
@click.option(
    "--complements",
    type=int,
    metavar="N",
    help=f"Networks that are trained after the primary.  [default: {DEFAULT_COMPLEMENTS}]",
)
@_choice("--layers", Layers, "What a complement fine-tunes.  [default: all]")
@click.option("--size", type=int, metavar="PX", help="The primary's input.  [default: by the backbone]")
@click.option(
    "--complement-size", type=int, metavar="PX", help="The complements' input.  [default: by the backbone]"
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
    help="The members' weights, the primary's first.  [default: chosen on validation data]",
)
def train(data: tuple[str, ...], output: str, expert: tuple[str, ...], **options: Any) -> None:
    """Train a model on labelled images: a fast primary, and members that it asks when it is unsure.

    DATA is a folder with a subfolder for each class, or a sheet of paths with their labels or findings.
    Give several to train on the images of several sites together.

    \b
    Examples:
      cel-edge train scans -o my-model --test-share 0.2
      cel-edge train scans second-site -o second-model --from my-model
    """
    keep_freed_memory()
    summary = train_model(data, output, expert=expert or None, progress=TerminalProgress(), **options)
    if os.environ.get("RANK", "0") != "0":  # under torchrun, the first rank speaks for all
        return
    for header, *rows in (summary.subset_table(), *summary.result_tables()):
        show_table(header, rows)
        show("")
    show(*map(with_flags, summary.sentences()))
    if summary.doubtful_labels:
        show(f"The labels that are most likely to be wrong come first in {summary.doubtful_labels}")
    show(summary.cost(), f"Wrote model {summary.model} to {output}")
