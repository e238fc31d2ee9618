import json

import cv2
import numpy as np
from samples import picture

from cel_edge import Classifier
from cel_edge.inference.heatmaps import combine, overlay
from cel_edge.inference.sessions import Session


def test_members_count_by_weight_and_evidence_against_is_dropped():
    primary, complement = np.array([[9, -9], [0, 0]], np.float32), np.array([[0, 0], [0, 1]], np.float32)
    np.testing.assert_allclose(combine([primary, complement], [0.8, 0.2], 2), [[1, 0], [0, 0.25]])
    assert not combine([-np.ones((2, 2), np.float32)], [1.0], 4).any()


def test_an_overlay_is_red_where_the_evidence_is():
    red, _, blue = overlay(np.zeros((6, 20), np.uint8), np.array([[0.1, 1]], np.float32))[0].T.astype(int)
    assert red[-1] > blue[-1] + 30
    assert blue[0] > red[0] + 30


def test_the_map_lies_on_the_object(trained):
    rng, classifier = np.random.default_rng(3), Classifier.load(trained, keep_unfamiliar=True)
    maps = [classifier.predict(picture("down", rng), heatmap=True).heatmap for _ in range(20)]
    mean = np.mean(maps, axis=0)
    assert mean[6:22, 8:20].mean() > 2 * mean[:, :4].mean()


def test_heatmap_graphs_are_not_even_opened_unless_asked_for(trained, monkeypatch):
    opened, real = [], Session._load
    monkeypatch.setattr(Session, "_load", lambda self, *rest: opened.append(self.name) or real(self, *rest))
    classifier = Classifier.load(trained, device="cpu", alpha=0.0, keep_unfamiliar=True)
    pixels = picture("ring", np.random.default_rng(0))
    assert classifier.predict(pixels).heatmap is None
    assert not [name for name in opened if "heatmap" in name]
    classifier.predict(pixels, heatmap=True)
    assert [name for name in opened if "heatmap" in name] == [str(trained / "primary.heatmap.onnx")]


def test_overlays_have_the_originals_size_and_never_clash(trained, tmp_path, run):
    pixels = cv2.resize(picture("ring", np.random.default_rng(0)), (84, 56), interpolation=cv2.INTER_NEAREST)
    for name in ("a/x.png", "b/x.png", "a/x.bmp"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / name), pixels)
    command = (
        "predict",
        trained,
        tmp_path,
        "--heatmaps",
        tmp_path / "z",
        "--format",
        "jsonl",
        "--keep-unfamiliar",
    )
    files = {json.loads(line)["heatmap"] for line in run(*command).stdout.splitlines()}
    assert [cv2.imread(file).shape for file in files] == [(56, 84, 3)] * 3
    assert "already holds heatmaps" in run(*command).stderr
    assert len(run(*command, "--overwrite").stdout.splitlines()) == 3
