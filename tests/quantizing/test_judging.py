from dataclasses import replace

import numpy as np
import pytest

from cel_edge.quantizing import Figures, Judgement
from cel_edge.quantizing.judging import objections, ok_objections
from cel_edge.quantizing.report import speed


@pytest.mark.parametrize(
    ("rare_made", "made", "mended", "per_patient", "expected"),
    [
        (0, 10, 10, 1, []),
        (0, 11, 10, 1, ["2.10% of the labels"]),
        (0, 5, 0, 1, []),  # p = 2 / 2**5
        (0, 6, 0, 1, ["loses accuracy (p = 0.031)"]),
        (0, 6, 0, 2, []),  # only three patients
        (0, 0, 15, 1, []),
        (8, 0, 8, 1, ["loses sensitivity to rare"]),
    ],
)
def test_objections(rare_made, made, mended, per_patient, expected):
    labels = (np.arange(1000) >= 980).astype(int)
    old, new = labels.copy(), labels.copy()
    old[:mended], new[100 : 100 + made], new[980 : 980 + rare_made] = 1, 1, 0
    found = objections(old, new, labels, np.arange(1000) // per_patient, ("common", "rare", "absent"))
    assert len(found) == len(expected)
    assert all(part in sentence for part, sentence in zip(expected, found, strict=True))


@pytest.mark.parametrize(("rate", "slow"), [(80, True), (102, True), (150, False)])
def test_it_says_when_int8_is_not_faster(rate, slow):
    original = Figures(1, 1, 1, 0, 0, ok=1, wrong_ok=0, size=1, rate=100)
    line = speed(Judgement(100, original, replace(original, rate=rate), 0, None, ()))
    assert ("not faster" in line) == slow
    assert f"{rate / 100:.2f}×" in line


@pytest.mark.parametrize(
    ("old_wrong", "new_wrong", "new_ok", "expected"),
    [
        (4, 5, 100, None),
        (8, 9, 100, None),  # the original breaks it here too
        (4, 7, 100, "breaks the promise"),
        (0, 0, 70, "says `ok` to 35.0%, from 50.0%"),
    ],
)
def test_statuses_are_judged_although_no_label_changes(old_wrong, new_wrong, new_ok, expected):
    rows = np.arange(200)
    right = rows >= 20
    old = (rows >= 20 - old_wrong) & (rows < 120 - old_wrong)
    new = (rows >= 20 - new_wrong) & (rows < 20 + new_ok - new_wrong)
    found = ok_objections(old, new, right, right, rows, 0.95)
    assert len(found) == (expected is not None)
    assert all(expected in sentence for sentence in found)
