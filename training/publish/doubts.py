"""Rank the labels that are most likely to be wrong, by the answers of experts that never learned them."""

import csv
import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cel_edge.arrays import Indices, Logits
from cel_edge.datasets import TrainingSet
from cel_edge.model.manifest import FINDING_CLASSES
from cel_edge.system.files import whole_file
from cel_edge.text import printable, spreadsheet_cell

from ..targets import targets_of


class Doubt(NamedTuple):
    path: str
    finding: str | None
    label: str
    suggested: str  # the experts' likeliest class, which is the label itself far down the list
    probability: float  # that they give the label


def rank_labels(data: TrainingSet, rows: Indices, logits: Logits) -> list[Doubt]:
    """A row for each image, the most doubtful first. `logits` is experts × `rows` of the survey × outputs.

    An image with several findings stands once, for the one that is most in doubt.
    """
    targets = targets_of(data)[rows]
    probabilities = targets.probabilities(logits.mean(axis=0))
    chances = np.where(targets.known, targets.of_right_answers(probabilities), np.inf)
    classes = FINDING_CLASSES if data.findings else data.classes
    doubts = []
    for place, head in enumerate(chances.argmin(axis=1)):
        sample = data.survey.samples[rows[place]]
        doubts.append(
            Doubt(
                path=sample.name if sample.frame is None else f"{sample.name} (frame {sample.frame})",
                finding=data.classes[head] if data.findings else None,
                label=classes[targets.values[place, head]],
                suggested=classes[probabilities[place, head].argmax()],
                probability=float(chances[place, head]),
            )
        )
    return sorted(doubts, key=lambda doubt: (doubt.probability, doubt.path))


def write_doubts(doubts: Sequence[Doubt], model: Path, overwrite: bool) -> Path:
    """Write them beside the model, since they name images. A list that is there may hold someone's notes."""
    stem = f"{model.resolve().name}.doubtful-labels"
    names = itertools.chain([f"{stem}.csv"], (f"{stem}-{number}.csv" for number in itertools.count(2)))
    paths = (model.resolve().with_name(name) for name in names)
    path = next(each for each in paths if not each.exists() or (overwrite and each.is_file()))

    text = io.StringIO()
    columns = [name for name in Doubt._fields if name != "finding" or doubts[0].finding is not None]
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for doubt in doubts:
        cells = {name: spreadsheet_cell(printable(str(cell))) for name, cell in doubt._asdict().items()}
        writer.writerow(cells | {"probability": f"{doubt.probability:.4f}"})
    with whole_file(path) as file:
        file.write(text.getvalue().encode())
    return path
