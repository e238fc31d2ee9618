import io
import json
from dataclasses import replace

import numpy as np
import pytest
from handmade import CONTRARY, PRIMARY, chances, halves
from msgspec import structs

from cel_edge import Classifier, ModelError
from cel_edge.model import read_model, sha256, write_model
from cel_edge.model.cascade import Cascade
from cel_edge.model.heads import Head
from cel_edge.model.manifest import HashedFile
from cel_edge.model.stack import Stack
from cel_edge.tuning.refit import Scored, refit

LAYER = np.array([[1.0, 0.5], [0.0, 2.0], [-3.0, 0.0], [4.0, 0.25], [0.1, -0.2]])


@pytest.fixture
def stacked(handmade, tmp_path):
    model = read_model(handmade)
    cascade = replace(model.cascade, alpha=None, offset=(0.0, 0.7), stack=Stack(LAYER))
    write_model(
        model.with_heads([replace(model.heads[0], cascade=cascade)]),
        "",
        tmp_path / "stacked",
        overwrite=False,
    )
    return tmp_path / "stacked"


@pytest.mark.parametrize("shades", [(255, 0), (130, 120), (40, 200)])
def test_every_member_runs_and_the_offset_is_added_once_after_the_layer(stacked, shades):
    inputs = [*chances(PRIMARY, *shades), *chances(CONTRARY, *shades), 1]
    expected = np.exp(inputs @ LAYER + [0.0, 0.7])
    result = Classifier.load(stacked).predict(halves(*shades))
    assert result.members_run == 2
    assert list(result.probabilities.values()) == pytest.approx(expected / expected.sum(), abs=1e-5)


def test_there_is_no_early_exit_to_ask_for(stacked, run, tmp_path):
    for words in (
        ["predict", stacked, "samples", "--alpha", 0.5],
        ["tune", stacked, "samples", "-o", tmp_path / "new", "--may-differ", 0.01],
    ):
        result = run(*words)
        assert result.exit_code == 2
        assert "always runs every member" in result.stderr
    manifest = json.loads((stacked / "manifest.json").read_text())
    (stacked / "manifest.json").write_text(json.dumps(manifest | {"alpha": 0.9}))
    with pytest.raises(ModelError, match="`alpha` must be null"):
        Classifier.load(stacked)


def test_inspect_says_that_it_is_stacked(stacked, handmade, run):
    assert [json.loads(run("inspect", m, "--json").stdout)["stacked"] for m in (stacked, handmade)] == [
        True,
        False,
    ]
    assert "under a stacked layer" in run("inspect", stacked).stdout


def saved(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [b"", b"no array", saved(LAYER)[:-3], saved(LAYER.T), saved(LAYER * np.nan), saved(LAYER.astype(object))],
    ids=["empty", "text", "cut", "shape", "nan", "pickle"],
)
def test_a_bad_layer_is_refused(stacked, content):
    model = read_model(stacked)
    manifest = structs.replace(model.manifest, stack=HashedFile("stack.npy", sha256(content)))
    write_model(model.changed(manifest, {"stack.npy": content}), "", stacked, overwrite=True)
    with pytest.raises(ModelError, match=r"stack\.npy: not a valid stack"):
        Classifier.load(stacked)


def test_refitting_calms_a_layer_that_is_too_sure_and_keeps_its_labels(stacked):
    rng = np.random.default_rng(0)
    said = rng.integers(0, 2, 2000)
    labels = np.where(rng.random(2000) < 0.8, said, 1 - said)
    logits = np.stack([20.0 * np.eye(2)[said]] * 2)
    sure = Cascade((0.5, 0.5), (1.0, 1.0), (0.0, 1.0), None, Stack(np.vstack([5 * np.eye(2)] * 2 + [[0, 0]])))
    head = Head(None, ("a", "b"), slice(0, 2), sure)
    scored = Scored(logits, labels, np.arange(2000))
    probabilities = refit(read_model(stacked).manifest, head, scored).cascade.replay(logits).probabilities
    assert probabilities[np.arange(2000), said] == pytest.approx(0.8, abs=0.02)
