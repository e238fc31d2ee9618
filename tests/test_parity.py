"""On another platform, every model answers as it does on x86-64 Linux."""

import json
import os
from pathlib import Path

import pytest
from reference import QUESTIONS, answers

from cel_edge import Classifier

REFERENCE = os.environ.get("CEL_EDGE_REFERENCE")
pytestmark = pytest.mark.skipif(not REFERENCE, reason="runs in make test-arm, test-windows and test-oldest")


@pytest.mark.parametrize("name", QUESTIONS)
def test_labels_and_statuses_are_those_of_x86(name):
    theirs = json.loads(Path(REFERENCE, "answers.json").read_text("utf-8"))[name]
    ours = answers(Path(REFERENCE), name)
    assert ours.keys() == theirs.keys()
    differing, gaps = [], []
    for path, row in ours.items():
        other = theirs[path]
        if (row["label"], row["status"]) != (other["label"], other["status"]):
            differing.append(path)
        if row["members_run"] == other["members_run"]:
            gaps += [abs(chance - other["probabilities"][of]) for of, chance in row["probabilities"].items()]
    print(f"{name}: {len(differing)} of {len(ours)} differ, and probabilities by up to {max(gaps):.1e}")
    # Integer kernels may round the odd value the other way, which moves an image that sits on a threshold.
    assert len(differing) <= (2 if name == "int8" else 0), differing
    assert max(gaps) < (0.05 if name == "int8" else 0.01)


@pytest.mark.parametrize("name", ["trained", "int8"])
def test_a_model_made_on_x86_passes_its_self_test(name):
    assert len(Classifier.load(Path(REFERENCE, name), device="cpu").self_test()) == 3
