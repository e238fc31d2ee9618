"""The figures of each subgroup, and which subgroups are clearly worse than the other images."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...arrays import Mask
from ...stats.differences import chance_of_so_few
from ...stats.sign_test import SIGNIFICANT
from ..columns import Division
from ..graded import Graded
from ..results import Shortfall, Subgroup
from .figures import Question, measure
from .screening import sick_and_flagged


def measure_subgroups(graded: Graded, question: Question, division: Division) -> Iterator[Subgroup]:
    subgroup = division.subgroup[graded.rows]
    tests = {at: list(_tests(graded, question, subgroup == at)) for at in np.unique(subgroup).tolist()}
    # Bonferroni's correction: among many tests, some would otherwise stand out by chance.
    count = sum(map(len, tests.values()))
    for at, tested in tests.items():
        corrected = [replace(test, p_value=test.p_value * count) for test in tested]
        yield Subgroup(
            column=division.column,
            value=division.values[at],
            worse=tuple(test for test in corrected if test.p_value < SIGNIFICANT),
            **vars(measure(graded.where(subgroup == at), question)),
        )


def _tests(graded: Graded, question: Question, inside: Mask) -> Iterator[Shortfall]:
    """Each figure that both the subgroup and the other images can give, whether it is lower or not."""
    for head, answers in graded.by_head().items():
        own = inside[graded.heads == head]
        for figure, good, among in _shares(answers, question):
            if (among & own).any() and (among & ~own).any():
                yield Shortfall(
                    figure=figure,
                    finding=question.finding(head),
                    value=float(good[among & own].mean()),
                    others=float(good[among & ~own].mean()),
                    p_value=chance_of_so_few(good[among], own[among], answers.patients[among]),
                )


def _shares(graded: Graded, question: Question) -> Iterator[tuple[str, Mask, Mask]]:
    """The figures that are tested: each one's key, what it counts, and among which answers."""
    if question.positive:
        sick, flagged = sick_and_flagged(graded, question.positive)
        yield "sensitivity", flagged, sick
        yield "specificity", ~flagged, ~sick
    if not question.positive or len(question.classes) > 2:
        yield "accuracy", graded.right, np.ones(len(graded.rows), bool)
    yield "ok_accuracy", graded.right, graded.ok
