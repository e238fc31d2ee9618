"""What the report draws a curve and shows heatmaps for: each class, or each finding where it is present."""

from dataclasses import dataclass

import numpy as np

from ..graded import Graded
from ..results import ClassFigures, Evaluation

_PRESENT = 1


@dataclass(frozen=True)
class Subject:
    name: str
    head: int
    label: int
    figures: ClassFigures


def subjects_of(result: Evaluation, graded: Graded) -> list[Subject]:
    """Those that have images."""
    if result.findings is None:
        subjects = [Subject(figures.name, 0, label, figures) for label, figures in enumerate(result.classes)]
    else:
        heads = zip(np.unique(graded.heads).tolist(), result.findings, strict=True)
        subjects = [Subject(each.name, head, _PRESENT, each.classes[_PRESENT]) for head, each in heads]
    return [subject for subject in subjects if subject.figures.images]
