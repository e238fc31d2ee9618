"""Model folders as earlier releases wrote them. They and their answers never change."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from cel_edge import Classifier

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("name", ["format-1", "format-1-stacked", "format-2", "format-2-findings"])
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
        assert result.reason == case.get("reason", result.reason)
        for name, expected in (case.get("findings") or {}).items():
            assert result.as_dict()["findings"][name] == pytest.approx(expected, abs=1e-3)


def test_the_port_in_the_manual_gives_every_status_of_format_2():
    page = (STORED.parents[1] / "docs" / "model-format.md").read_text("utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    code = re.sub(r"(?m)^(folder|image) = .*$", "", code)
    for case in json.loads((STORED / "format-2.json").read_text()):
        ported = {"folder": STORED / "format-2", "image": np.array(case["pixels"], np.uint8)}
        exec(code, ported)
        assert ported["status"] == case["status"]
        assert ported["answer"] == pytest.approx(list(case["probabilities"].values()), abs=1e-3)
