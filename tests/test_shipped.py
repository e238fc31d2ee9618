import json
from pathlib import Path

import numpy as np
import pytest

from cel_edge import Classifier, find_images
from cel_edge.model import shipped_models

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("name", ["chest-xray", "fashion-mnist", "otoscope"])
def test_a_shipped_model_is_exact_passes_its_self_test_and_refuses_a_blank(name, run):
    facts = json.loads(run("inspect", name, "--json").stdout)
    assert facts["exact"] and facts["heatmaps"]
    assert len(facts["self_test"]) == len(facts["members"]) > 1
    assert facts["model"] in (ROOT / "models" / name / "README.md").read_text("utf-8")
    assert Classifier.load(name).predict(np.full((300, 400), 255, np.uint8)).status == "unfamiliar"


def test_the_models_stay_small():
    assert (
        sum(path.stat().st_size for folder in shipped_models().values() for path in folder.iterdir()) < 40e6
    )


def test_the_samples_are_classified():
    results = list(Classifier.load("fashion-mnist").predict_many(find_images([ROOT / "samples"])))
    assert len(results) == 20
    assert sum(result.label == Path(result.path).parent.name for result in results) >= 16
