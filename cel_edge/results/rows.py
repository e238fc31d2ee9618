"""Predictions as lines of a table, of CSV or of JSON Lines."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..inference.prediction import Prediction
from ..text import printable, spreadsheet_cell

Format = Literal["table", "csv", "jsonl"]

FIELDS = (
    "path",
    "status",
    "label",
    "confidence",
    "primary_margin",
    "members_run",
    "probabilities",
    "error",
    "model",
    "distance",
)


def as_row(prediction: Prediction) -> dict[str, Any]:
    return {name: getattr(prediction, name) for name in FIELDS}


@dataclass(frozen=True)
class Rows:
    """Writes rows that have FIELDS and the text fields named in `extra`."""

    format: Format
    classes: Sequence[str]
    extra: Sequence[str] = ()

    def header(self) -> str:
        if self.format == "csv":
            return self._csv(
                {name: name for name in (*FIELDS, *self.extra)}, [f"p({name})" for name in self.classes]
            )
        return self._table("status", "label", "confidence", ["path"]) if self.format == "table" else ""

    def line(self, row: Mapping[str, Any]) -> str:
        if self.format == "jsonl":
            return json.dumps(row) + "\n"  # ASCII, so that any name survives and no terminal acts on it
        if self.format == "csv":
            probabilities = row["probabilities"] or dict.fromkeys(self.classes)
            return self._csv(row, probabilities.values())
        confidence = "-" if row["confidence"] is None else f"{row['confidence']:.3f}"
        rest = [row[name] for name in ("path", *self.extra, "error") if row[name] is not None]
        return self._table(row["status"], row["label"] or "-", confidence, rest)

    def _table(self, status: str, label: str, confidence: str, rest: Sequence[str]) -> str:
        width = max(map(len, ["label", *self.classes]))
        return printable(f"{status:<10}  {label:<{width}}  {confidence:>10}  {'  '.join(rest)}") + "\n"

    def _csv(self, row: Mapping[str, Any], probabilities: Iterable[object]) -> str:
        cells = [*(value for name, value in row.items() if name != "probabilities"), *probabilities]
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(
            spreadsheet_cell(printable(cell)) if isinstance(cell, str) else cell for cell in cells
        )
        return line.getvalue()
