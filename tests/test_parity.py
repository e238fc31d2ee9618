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
    # Enlarging and integer kernels may round the other way, which moves an image that sits on a threshold.
    # The models that are made anew for each run may have such an image, and the shipped ones have none.
    assert len(differing) <= {"trained": 1, "int8": 2}.get(name, 0), differing
    # Only fashion-mnist is given no picture that it must enlarge.
    assert max(gaps) < {"fashion-mnist": 1e-4, "int8": 0.1}.get(name, 0.05)


@pytest.mark.parametrize("name", ["trained", "int8"])
def test_a_model_made_on_x86_passes_its_self_test(name):
    assert len(Classifier.load(Path(REFERENCE, name), device="cpu").self_test()) == 3
