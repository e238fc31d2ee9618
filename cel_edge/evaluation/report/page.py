"""The report as one HTML page. Importing this needs the report extra."""

import base64
from datetime import date

import jinja2

from ...text import printable
from .. import tables
from ..graded import Graded, Workings
from ..results import Evaluation
from .gallery import Gallery
from .plots import draw_plots
from .subjects import subjects_of


def render_page(
    name: str,
    result: Evaluation,
    graded: Graded,
    workings: Workings | None,
    gallery: Gallery | None,
    *,
    private: bool,
) -> str:
    """`name` is the model's. Only a `private` page has file names, and only a gallery has images."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cel_edge.evaluation.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Exactly str: what a macro returns is markup already, with line breaks of its own.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("page.html.jinja").render(
        name=name,
        result=result,
        private=private,
        kinds="findings" if result.findings else "classes",
        subjects=len(subjects_of(result, graded)),
        gallery=gallery,
        plots=draw_plots(result, graded, workings),
        tables=tables,
        today=date.today().isoformat(),
    )
