"""Which tables an evaluation has, in their order, and those of the whole set."""

from collections.abc import Iterator
from itertools import groupby

from ...text import counted
from ..results import Evaluation, Figures
from . import classes, comparisons, findings
from .cells import Row, Table, decimal, percent


def unit_of(result: Evaluation) -> str:
    return "exam" if result.per else "image"


def headline(result: Evaluation) -> str:
    unit = unit_of(result)
    images = counted(result.images, unit) + (f", one for each {result.per}" if result.per else "")
    if result.patients == result.images:
        return f"{images}. Intervals are 95%, and take each {unit} to be of a different patient."
    return f"{images}, of {counted(result.patients, 'patient')}. Intervals are 95%, by patient."


def outline(result: Evaluation) -> Iterator[Table]:
    """What a clinician asks comes first, and what the model's maker asks comes last."""
    unit = unit_of(result)
    lead, name = _lead(result)
    if name:
        yield classes.screening(lead, name, unit)
    yield _overall(result)
    yield _statuses(result)
    if result.against:
        yield comparisons.against(result.against, unit)
        if result.against.changed:
            yield comparisons.changed(result.against)
    if result.findings is None:
        if by_status := classes.confusion_by_status(result):
            yield by_status
        yield classes.ok_by_class(result)
        yield classes.by_class(result, unit)
        yield classes.confusion(result)
    else:
        yield findings.by_finding(result.findings)
        yield findings.ok_by_finding(result.findings)
        yield findings.predictive_values(result.findings)
        yield findings.findings_by_status(result.findings)
    for _, groups in groupby(result.subgroups, key=lambda group: group.column):
        yield comparisons.subgroups(list(groups), result.lead_finding, unit)
    if name and lead.operating_points:
        yield classes.operating_points(lead, name)
    if result.comparison:
        yield comparisons.members(result)


def _lead(result: Evaluation) -> tuple[Figures, str | None]:
    """The figures of the headline, and the name of their positive class or finding if there is one."""
    if result.findings is None:
        return result, result.positive
    for finding in result.findings:
        if finding.name == result.lead_finding:
            return finding, finding.name
    return result, None


def _overall(result: Evaluation) -> Table:
    rows: list[Row] = [
        ("Accuracy", percent(result.accuracy)),
        ("Balanced accuracy", percent(result.balanced_accuracy)),
        ("Mean AUC" if result.findings else "AUC", decimal(result.auc)),
        ("Calibration error", percent(result.calibration_error)),
    ]
    answers = "The most probable class of every readable image, whatever its status. "
    weighted = "Balanced accuracy and AUC count each class equally. "
    if result.findings:
        rows.insert(0, rows.pop(2))  # accuracy says little where most findings are absent
        answers = "Every answer whose truth is known, whatever its status. "
        weighted = "AUC and balanced accuracy count each finding equally. "
    rest = "Calibration error is the mean gap between confidence and accuracy; lower is better."
    return Table("Overall", ("Figure", "Value"), rows, answers + weighted + rest, cards=True)


def _statuses(result: Evaluation) -> Table:
    rows: list[Row] = [
        ("Status ok", percent(result.ok_rate)),
        ("Uncertain", percent(result.uncertain_rate)),
        ("Unfamiliar", percent(result.unfamiliar_rate) if result.unfamiliar_rate else "not checked"),
        ("Right when ok", percent(result.ok_accuracy)),
        ("The same, classes weighted equally", percent(result.ok_balanced_accuracy)),
    ]
    if result.findings:
        rows.append(("Every finding ok", percent(result.all_ok_rate)))
    return Table(
        "What ok is worth",
        ("Figure", "Value"),
        rows,
        "Only a result with status ok is meant to be acted on. An uncertain one is for a person to decide, "
        "and an unfamiliar image is unlike the training images and gets no answer.",
        remarks=result.promise,
        cards=True,
    )


def trace(result: Evaluation) -> list[tuple[str, str]]:
    """What is needed to repeat the evaluation."""
    facts = [("Model", result.model), ("Data", result.fingerprint)]
    if result.bits:
        facts.append(("Bits", str(result.bits)))
    if result.crop:
        facts.append(
            ("Crop", result.crop if isinstance(result.crop, str) else ",".join(map(str, result.crop)))
        )
    if result.alpha is None:
        facts.append(("α", "none: every member runs"))
    else:
        facts.append(("α", f"{result.alpha:.4g}, {'exact' if result.exact else 'not exact'}"))
    if result.uncertain_below:
        facts.append(("Uncertain", f"below a margin of {result.uncertain_below:.3f}"))
    facts.append(("Provider", result.provider))
    facts.append(("Versions", ", ".join(f"{name} {version}" for name, version in result.versions.items())))
    return facts
