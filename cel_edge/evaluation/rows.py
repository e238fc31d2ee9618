"""A CSV file with a row for each image: its true label, the model's result, and the columns asked for."""

import csv
import io
from collections.abc import Sequence

import numpy as np

from ..datasets import Sample, targets
from ..text import printable, spreadsheet_cell
from .columns import Division
from .graded import Graded
from .measures.figures import Question
from .rival import Rival
from .units import Units

_Row = dict[str, object]


def as_csv(
    units: Units,
    graded: Graded,
    question: Question,
    divisions: Sequence[Division],
    rival: Rival | None,
    unreadable: Sequence[tuple[Sample, str]],
) -> bytes:
    """Unlike `predict`, it gives the label of an unfamiliar image, since the figures count that."""
    rows: list[_Row] = [{"path": name} for name in units.names]
    if any(frame is not None for frame in units.frames):
        for row, frame in zip(rows, units.frames, strict=True):
            row["frame"] = frame
    _add_answers(rows, graded, question)
    if rival:
        _add_rival(rows, rival, question)
    header = [*dict.fromkeys(column for row in rows for column in row), "error"]
    if "status" not in header:
        header.insert(1, "status")
    failed = [_failed_row(sample, cause, question) for sample, cause in unreadable]
    for division in divisions:
        heading = f"sheet:{division.column}" if division.column in header else division.column
        header.append(heading)
        for row, cell in zip(rows, division.cells, strict=True):
            row[heading] = cell
        for row, (sample, _) in zip(failed, unreadable, strict=True):
            row[heading] = sample.columns.get(division.column)
    rows = [rows[number] for number in np.unique(graded.rows)] + failed

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows([_cell(row.get(column)) for column in header] for row in rows)
    return text.getvalue().encode()


def _add_answers(rows: list[_Row], graded: Graded, question: Question) -> None:
    statuses = graded.statuses.tolist()
    probabilities = graded.probabilities.tolist()
    for at, row in enumerate(rows[number] for number in graded.rows):
        finding = question.finding(graded.heads[at])
        row[_column("true_label", finding)] = question.classes[graded.labels[at]]
        row[_column("status", finding)] = statuses[at]
        row[_column("label", finding)] = question.classes[graded.said[at]]
        if finding is None:
            row["confidence"] = max(probabilities[at])
            row.update(zip((f"p({name})" for name in question.classes), probabilities[at], strict=True))
        else:
            row[f"p({finding})"] = probabilities[at][1]


def _failed_row(sample: Sample, cause: str, question: Question) -> _Row:
    row: _Row = {"path": sample.name, "status": "error", "error": cause}
    (truths,) = targets([sample], question.findings or question.classes, question.findings is not None)
    for head, truth in enumerate(truths):
        if truth >= 0:
            row[_column("true_label", question.finding(head))] = question.classes[truth]
    return row


def _add_rival(rows: list[_Row], rival: Rival, question: Question) -> None:
    old = rival.graded
    for number, head, status, said in zip(old.rows, old.heads, old.statuses.tolist(), old.said, strict=True):
        finding = question.finding(head)
        rows[number][_column("old_status", finding)] = status
        rows[number][_column("old_label", finding)] = rival.classes[said]


def _column(name: str, finding: str | None) -> str:
    return name if finding is None else f"{name}({finding})"


def _cell(value: object) -> object:
    return spreadsheet_cell(printable(value)) if isinstance(value, str) else value
