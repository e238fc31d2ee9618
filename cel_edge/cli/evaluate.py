"""cel-edge evaluate"""

import sys
from typing import Any, get_args

import click

from .. import evaluation
from ..evaluation import tables
from ..evaluation.measures.against import TOLERANCE
from ..inference.exam import Per
from .options import cascade_options, data_options, json_option
from .terminal import SOME_FAILED, TerminalProgress, show, show_json, show_table


def _share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a share, such as 0.05 or 5%") from None


@click.command(short_help="Measure a model on labelled images.")
@click.argument("model")
@click.argument("data")
@click.option("--report", metavar="FILE.html", help="Also write a page of tables, plots and images.")
@click.option(
    "-o", "--output", metavar="ROWS.csv", help="Also write a row for each image, with its true label."
)
@json_option
@click.option(
    "--by", multiple=True, metavar="COLUMN", help="Also measure each subgroup of a column. Repeatable."
)
@click.option(
    "--positive", metavar="CLASS", help="The class or finding to detect.  [default: from the names]"
)
@click.option("--prevalence", type=_share, metavar="RATE", help="Give predictive values at this prevalence.")
@click.option("--against", metavar="MODEL", help="Say whether MODEL is no worse than this older model.")
@click.option(
    "--tolerance",
    type=_share,
    default=str(TOLERANCE),
    show_default=True,
    metavar="SHARE",
    help="The largest loss that --against counts as no worse.",
)
@click.option(
    "--per", type=click.Choice(get_args(Per)), help="Score whole exams, as predict --per gives them."
)
@click.option("--no-images", is_flag=True, help="Keep patients' images and file names out of the report.")
@click.option("--overwrite", is_flag=True, help="Replace a report or rows that are already there.")
@cascade_options
@data_options
def evaluate(model: str, data: str, as_json: bool, no_images: bool, **options: Any) -> None:
    """Measure a model on labelled images that it was not fitted on.

    MODEL is a model folder, or the name of a shipped model. DATA is a folder with a folder for each class,
    or a sheet of paths and labels. If DATA has a test split, only that is scored.

    \b
    Examples:
      cel-edge evaluate chest-xray xrays/ --report report.html
      cel-edge evaluate new-model labels.csv --by age --against old-model
    """
    progress = TerminalProgress()
    result = evaluation.evaluate(model, data, report_images=not no_images, progress=progress, **options)
    if as_json:
        for note in result.notes:
            progress.note(note)
        show_json(result.as_dict())
    else:
        _show(result)
    if result.unreadable:
        sys.exit(SOME_FAILED)


def _show(result: evaluation.Evaluation) -> None:
    show(f"Intended use: {result.intended_use}")
    show(*result.notes, tables.headline(result))
    for table in tables.outline(result):
        show("", table.title, *table.remarks)
        show_table(table.header, ([str(cell) for cell in row] for row in table.rows), left=table.text)
    show("", *(f"{term:<11}{value}" for term, value in tables.trace(result)))
