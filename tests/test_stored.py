"""Model folders as earlier releases wrote them. They and their answers never change."""

import json
from pathlib import Path

import numpy as np
import pytest

from cel_edge import Classifier

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("name", ["format-1", "format-1-stacked"])
def test_a_stored_model_opens_whole_and_gives_its_answers(name):
    classifier = Classifier.load(STORED / name, keep_unfamiliar=True)
    classifier.self_test()
    for case in json.loads((STORED / f"{name}.json").read_text()):
        result = classifier.predict(np.array(case["pixels"], np.uint8), heatmap=True)
        assert (result.status, result.members_run, result.model) == (
            case["status"],
            case["members_run"],
            case["model"],
        )
        assert result.probabilities == pytest.approx(case["probabilities"], abs=1e-3)
        assert result.distance == pytest.approx(case["distance"], rel=1e-3)
        np.testing.assert_allclose(result.heatmap, case["heatmap"], atol=1e-2)
