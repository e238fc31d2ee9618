"""The tables of a model of findings, with a row for each finding."""

from collections.abc import Sequence

from ..results import FindingFigures
from .cells import Table, decimal, percent, plain_percent
from .classes import BY_STATUS, status_rows


def by_finding(findings: Sequence[FindingFigures]) -> Table:
    rows = [
        (
            each.name,
            f"{each.positive_images:,} of {each.images:,}",
            decimal(each.auc),
            percent(each.sensitivity),
            percent(each.specificity),
        )
        for each in findings
    ]
    return Table(
        "By finding",
        ("Finding", "Present", "AUC", "Sensitivity", "Specificity"),
        rows,
        "Each finding is measured where the labels say that it is present or absent. Sensitivity is the "
        "share of present ones that are found, and specificity the share of absent ones that are called "
        "absent, whatever their status.",
    )


def ok_by_finding(findings: Sequence[FindingFigures]) -> Table:
    rows = []
    for each in findings:
        absent, present = each.classes
        shares = (each.ok_rate, present.ok_accuracy, absent.ok_accuracy, each.ok_balanced_accuracy)
        rows.append((each.name, *map(percent, shares)))
    return Table(
        "Status ok by finding",
        ("Finding", "Status ok", "Right if present", "Right if absent", "Right, weighted equally"),
        rows,
        "The last three columns are among ok results. A rare finding can be called absent every time and "
        "still be nearly always right, so the promise weighs present and absent equally.",
    )


def predictive_values(findings: Sequence[FindingFigures]) -> Table:
    rows = [
        (
            each.name,
            plain_percent(each.prevalence or 0.0),
            *map(percent, (each.ppv, each.npv, each.ok_ppv, each.ok_npv)),
        )
        for each in findings
    ]
    return Table(
        "Predictive values",
        ("Finding", "At prevalence", "PPV", "NPV", "PPV when ok", "NPV when ok"),
        rows,
        "PPV and NPV are the chances that the answers present and absent are right.",
    )


def findings_by_status(findings: Sequence[FindingFigures]) -> Table:
    rows = [
        row for each in findings for row in status_rows(each, (f"{each.name} absent", f"{each.name} present"))
    ]
    header = ("True ↓  Result →", "ok absent", "ok present", "uncertain", "unfamiliar")
    return Table("Confusion matrix by status", header, rows, BY_STATUS, matrix=True)
