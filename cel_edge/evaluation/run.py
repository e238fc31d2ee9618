"""Evaluate a model: choose the images, score them once, measure, and write what was asked for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..datasets import DataKeywords, DataSettings, read_for_model, targets
from ..errors import SettingError, require
from ..inference.classifier import Classifier
from ..inference.exam import Per, check_per
from ..model import read_model
from ..progress import LOGGED, Progress
from ..system.files import StrPath, whole_file
from .columns import divide, find_columns
from .grading import answer
from .measures.against import TOLERANCE, compare_models
from .measures.figures import Question
from .measures.members import with_members
from .measures.positive import Positive, find_positive, position_of
from .measures.subgroups import measure_subgroups
from .measures.summary import assemble
from .outputs import check_report_path, check_rows_path
from .pool import gather
from .report.gallery import Illustrator
from .report.subjects import subjects_of
from .results import Evaluation
from .rival import ask_rival, counterparts
from .rows import as_csv
from .selection import select
from .units import make_units

if TYPE_CHECKING:
    from typing import Unpack


def evaluate(
    model: StrPath,
    data: StrPath,
    *,
    by: str | Sequence[str] = (),
    positive: str | None = None,
    prevalence: float | None = None,
    against: StrPath | None = None,
    tolerance: float = TOLERANCE,
    per: Per | None = None,
    output: StrPath | None = None,
    report: StrPath | None = None,
    report_images: bool = True,
    overwrite: bool = False,
    alpha: float | None = None,
    full: bool = False,
    progress: Progress = LOGGED,
    **settings: "Unpack[DataKeywords]",
) -> Evaluation:
    """Measure `model` on the images of the labelled set `data` that it was not fitted on.

    `by` names columns of the set's sheet, whose subgroups are measured too. `positive` is the class or
    finding to lead with, and `prevalence` the share of it at which predictive values are given. `against` is
    an older model to compare with, and `tolerance` the largest loss that counts as no worse. `per` scores
    whole exams.

    `output` is a CSV file for a row for each image, and `report` an HTML file. The report holds patients'
    images and file names unless `report_images` is False. `alpha` and `full` are those of `Classifier.load`.
    Unreadable images are listed in the result.
    """
    options = DataSettings(**settings)
    _check_settings(prevalence, tolerance, per)
    if report is not None:
        require("`report=`", "report", "jinja2", "matplotlib")
        check_report_path(Path(report), overwrite)
    if output is not None:
        check_rows_path(Path(output), Path(data), overwrite)

    # An unfamiliar image keeps its answer, since the figures count it and the report may show it.
    load = partial(Classifier, device=options.device, threads=options.threads, keep_unfamiliar=True)
    classifier = load(read_model(model), alpha=alpha, full=full)
    new = classifier.model
    old = None if against is None else read_model(against)
    if old:
        counterparts(new, old)
    question = _question(classifier, positive, prevalence)
    findings = question.findings is not None
    everything = read_for_model(data, new.manifest.classes, findings, options, progress)
    columns = find_columns([by] if isinstance(by, str) else by, everything)

    selection = select(new, gather(everything, new, per, options, progress))
    read = selection.pool.read
    units = make_units(selection, targets(selection.samples, new.manifest.classes, findings), per, findings)
    divisions = [divide(column, units.cells(column)) for column in columns]

    graded, workings, failed = answer(classifier, units, read, progress)
    selection = replace(selection, unreadable=list(dict(selection.unreadable + failed).items()))
    for sample, cause in selection.unreadable:
        progress.note(f"Cannot read {sample.name}: {cause}")
    rival = None
    comparison = None
    if old:
        old_read = old.read_options(options.bits, options.crop)
        rival = ask_rival(new, load(old), old_read, selection, units, graded, progress)
        same = old.hash == new.hash and alpha is None and not full
        comparison = compare_models(graded, rival, question, units, tolerance, same=same)
    subgroups = tuple(
        group for division in divisions for group in measure_subgroups(graded, question, division)
    )
    result = assemble(classifier, question, selection, units, graded, subgroups, comparison)
    if workings:
        result = with_members(result, graded, workings, new)

    if output is not None:
        with whole_file(Path(output)) as file:
            file.write(as_csv(units, graded, question, divisions, rival, selection.unreadable))
    if report is not None:
        from .report.page import render_page  # needs the report extra

        gallery = None
        if report_images and workings:
            illustrator = Illustrator(classifier, read, selection.samples, question, graded, workings)
            gallery = illustrator.gallery(subjects_of(result, graded), progress)
        page = render_page(
            new.folder.resolve().name, result, graded, workings, gallery, private=report_images
        )
        with whole_file(Path(report)) as file:
            file.write(page.encode())
        if report_images:
            progress.note(
                f"{report} holds patients' images and file names, so share it as you would share them. "
                "`report_images=` can keep both out"
            )
    return result


def _check_settings(prevalence: float | None, tolerance: float, per: Per | None) -> None:
    if prevalence is not None and not 0 < prevalence < 1:
        raise SettingError(
            f"`prevalence=` is a share between 0 and 1, such as 0.05 for 5%, not {prevalence:g}"
        )
    if not 0 <= tolerance < 1:
        raise SettingError(f"`tolerance=` is a share below 1, such as 0.05 for 5 points, not {tolerance:g}")
    check_per(per)


def _question(classifier: Classifier, given: str | None, prevalence: float | None) -> Question:
    names = classifier.classes
    classes = classifier.heads[0].classes
    findings = names if classifier.model.manifest.findings else None
    positive = Positive(classes[1], (1,)) if findings else find_positive(classes, given)
    if prevalence is not None and positive is None:
        raise SettingError("`prevalence=` is that of the positive class; say which that is with `positive=`")
    return Question(
        classes=classes,
        findings=findings,
        lead_finding=names[position_of(given, names)] if findings and given is not None else None,
        positive=positive,
        prevalence=prevalence,
        checks_familiarity=classifier.familiarity is not None,
    )
