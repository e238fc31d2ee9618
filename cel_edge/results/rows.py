"""Predictions as lines of a table, of CSV or of JSON Lines."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, get_args

from ..inference.prediction import FIELDS, Status
from ..text import counted, printable, spreadsheet_cell
from .formats import Format

Row = Mapping[str, Any]  # `Prediction.as_dict`, and whatever a command adds

_STATUS_WIDTH = max(map(len, get_args(Status)))
# The start of a CSV column's name, for each field that holds findings and each field of a finding.
_FINDINGS_PREFIXES = {"findings": "", "steady_findings": "steady_"}
_FINDING_COLUMNS = {"status": "status", "present": "present", "probability": "p", "heatmap": "heatmap"}


@dataclass(frozen=True)
class Rows:
    """Writes the rows of one model. `extra` and `last` name the fields that a command adds.

    In CSV, `extra` comes before the columns of the classes, and `last` after them.
    """

    format: Format
    model: str  # its hash
    classes: Sequence[str]
    findings: bool = False  # whether the classes are findings
    extra: Sequence[str] = ()
    last: Sequence[str] = ()

    def header(self) -> str:
        if self.format == "csv":
            return _csv(self._columns)
        if self.format == "jsonl":
            return ""
        if self.findings:
            return _table_line("status", ["path", "findings"])
        return self._one_label_line("status", "label", "confidence", ["path"])

    def line(self, row: Row) -> str:
        if self.format == "jsonl":
            return json.dumps(row) + "\n"  # ASCII, so that any name survives and no terminal acts on it
        if self.format == "csv":
            return _csv(map(_cells(row).get, self._columns))
        place = [text for text in (row["path"], row.get("study"), describe_frames(row)) if text]
        added = [row[name] for name in (*self.extra, "error") if row[name] is not None]
        if self.findings:
            return _table_line(row["status"], [*place, describe_answer(row) or "-", *added])
        confidence = "-" if row["confidence"] is None else f"{row['confidence']:.3f}"
        return self._one_label_line(row["status"], row["label"] or "-", confidence, [*place, *added])

    def could_have_written(self, line: str) -> bool:
        if self.format == "table":  # which leaves out the model
            return line.startswith(tuple(f"{status:<{_STATUS_WIDTH}}  " for status in get_args(Status)))
        return self.model in line

    def _one_label_line(self, status: str, label: str, confidence: str, rest: Sequence[str]) -> str:
        return _table_line(status, [f"{label:<{self._label_width}}", f"{confidence:>10}", *rest])

    @cached_property
    def _label_width(self) -> int:
        return max(map(len, ["label", *self.classes]))

    @cached_property
    def _columns(self) -> list[str]:
        columns = [name for name in (*FIELDS, *self.extra) if name != "probabilities"]
        kinds = ["status", "present", "p"] if self.findings else ["p"]
        own_kinds = [*kinds, "heatmap"] if self.findings and "heatmap" in self.extra else kinds
        columns += [f"{kind}({name})" for name in self.classes for kind in own_kinds]
        for field in self.last:
            if field in _FINDINGS_PREFIXES:
                prefix = _FINDINGS_PREFIXES[field]
                columns += [f"{prefix}{kind}({name})" for name in self.classes for kind in kinds]
            else:
                columns.append(field)
        return columns


def describe_answer(row: Row) -> str:
    """Such as `wax 0.97`, or `Mass 0.93; uncertain: Edema 0.41`, with no finding that is surely absent."""
    if row["label"] is not None:
        return f"{row['label']} {row['confidence']:.2f}"
    answered = {name: each for name, each in row.get("findings", {}).items() if each["present"] is not None}
    present = []
    uncertain = []
    for name, finding in answered.items():
        if finding["status"] != "ok":
            uncertain.append(f"{name} {finding['probability']:.2f}")
        elif finding["present"]:
            present.append(f"{name} {finding['probability']:.2f}")
    parts = []
    if present:
        parts.append(", ".join(present))
    if uncertain:
        parts.append("uncertain: " + ", ".join(uncertain))
    return "; ".join(parts) or ("no finding" if answered else "")


def describe_frames(row: Row) -> str:
    """Such as `frame 3` for the row of a frame, or `30 frames, best: frame 3` for that of an exam."""
    frame = "" if row.get("frame") is None else f"frame {row['frame']}"
    if row.get("frames") is None:
        return frame
    best = f"{row.get('best') or ''} {frame}".strip()
    if row["status"] == "error":
        return best
    return counted(row["frames"], "frame") + (f", best: {best}" if best else "")


def _table_line(status: str, rest: Sequence[str]) -> str:
    return printable("  ".join([status.ljust(_STATUS_WIDTH), *rest])) + "\n"


def _cells(row: Row) -> dict[str, Any]:
    """A row with a cell for each class and finding."""
    cells = dict(row)
    for name, probability in (row["probabilities"] or {}).items():
        cells[f"p({name})"] = probability
    for field, prefix in _FINDINGS_PREFIXES.items():
        for name, finding in (row.get(field) or {}).items():
            for key, value in finding.items():
                cell = int(value) if isinstance(value, bool) else value
                cells[f"{prefix}{_FINDING_COLUMNS[key]}({name})"] = cell
    return cells


def _csv(cells: Iterable[object]) -> str:
    line = io.StringIO()
    safe = [_text_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    csv.writer(line, lineterminator="\n").writerow(safe)
    return line.getvalue()


@lru_cache(maxsize=256)  # statuses, labels and the model's hash recur in every row
def _text_cell(text: str) -> str:
    return spreadsheet_cell(printable(text))
