"""Evaluate a model: choose the images, score them once, measure, and report."""

from pathlib import Path
from typing import Any

from ..datasets.settings import DataSettings
from ..errors import MissingExtraError, needs_extra
from ..fitting.answers import replay
from ..fitting.scoring import score
from ..inference.classifier import Classifier
from ..model import read_model
from ..progress import LOGGED, Progress
from ..system.files import StrPath
from .measuring import measure
from .report.file import check_report_path, write_report
from .report.gallery import make_gallery
from .results import Evaluation
from .selection import select


def evaluate(
    model: StrPath,
    data: StrPath,
    *,
    report: StrPath | None = None,
    report_images: bool = True,
    overwrite: bool = False,
    alpha: float | None = None,
    full: bool = False,
    progress: Progress = LOGGED,
    **settings: Any,
) -> Evaluation:
    """Measure `model` on the labelled set `data`. Unreadable images are listed in the result.

    `report` is an HTML file to write as well. It holds patients' images and file names unless `report_images`
    is False. `alpha` and `full` are those of `Classifier.load`; `settings` are the fields of `DataSettings`.
    """
    options = DataSettings(**settings)
    read = options.read_options
    if report is not None:
        try:
            from .report.page import render_page
        except ImportError as error:
            raise MissingExtraError(needs_extra("--report", "report")) from error
        check_report_path(Path(report), overwrite)
    classifier = Classifier(
        read_model(model),
        device=options.device,
        threads=options.threads,
        alpha=alpha,
        full=full,
        keep_unfamiliar=True,  # so that an unfamiliar error has a heatmap too
    )
    selection = select(classifier.model.manifest, data, options, progress)
    for sample, cause in selection.unreadable:
        progress.note(f"Cannot read {sample.name}: {cause}")
    scores = score(classifier, selection.samples, read, progress, summaries=bool(classifier.familiarity))
    answers = replay(classifier, scores, selection.labels, selection.patients)
    result = measure(classifier, selection, answers, read)
    if report is not None:
        gallery = None
        if report_images:
            gallery = make_gallery(classifier, selection.samples, answers, read, progress)
        page = render_page(classifier.model.folder.resolve().name, result, answers, gallery)
        write_report(Path(report), page, overwrite)
        if report_images:
            progress.note(
                f"{report} holds patients' images and file names, so share it as you would share them. "
                "--no-images writes a page without either"
            )
    return result
