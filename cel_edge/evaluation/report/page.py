"""The report as one HTML page. Importing this needs the report extra."""

import base64
from datetime import date

import jinja2

from ...fitting.answers import Answers
from ...text import printable
from .. import tables
from ..results import Evaluation
from .gallery import Gallery
from .plots import draw_plots


def render_page(name: str, result: Evaluation, answers: Answers, gallery: Gallery | None) -> str:
    """`name` is the model's. Without a gallery the page has no patient's image and no file name."""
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
        answers=answers,
        gallery=gallery,
        plots=draw_plots(result, answers),
        tables=tables,
        today=date.today().isoformat(),
    )
