import json

import cv2
import numpy as np
import pytest
import timm
import torch
from samples import write_set

from cel_edge import Classifier
from cel_edge.errors import DataError, SettingError
from cel_edge.training import train

ORDER = ["ring", "across", "down"]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A user's set, their network trained with plain timm, its checkpoint, and its own predictions."""
    data = tmp_path_factory.mktemp("own")
    paths = sorted(write_set(data / "train", 30, size=32, noise=2).glob("*/*"))
    write_set(data / "val", 10, seed=1, size=32, noise=2)
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=3)
    mean, std = (torch.tensor(network.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    images = torch.from_numpy(np.stack([cv2.imread(str(path)) for path in paths])).permute(0, 3, 1, 2) / 255
    images, labels = (images - mean) / std, torch.tensor([ORDER.index(path.parent.name) for path in paths])
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(30):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images), labels).backward()
        optimizer.step()
    checkpoint = data.parent / "own.pth.tar"
    torch.save({"state_dict": network.state_dict(), "epoch": 3}, checkpoint)
    return data, checkpoint, paths, network.eval()(images).softmax(dim=1).tolist()


def test_the_primary_is_the_users_network_unchanged(own, tmp_path, run):
    data, checkpoint, paths, expected = own
    options = [
        "--primary",
        checkpoint,
        "--backbone",
        "test_resnet",
        "--classes",
        ",".join(ORDER),
        "--size",
        32,
    ]
    run("train", data, "-o", tmp_path / "m", *options, "--layers", "tail", "--epochs", 1, "--threads", 1)
    assert len(json.loads(run("inspect", tmp_path / "m", "--json").stdout)["members"]) == 2
    assert str(checkpoint) not in (tmp_path / "m" / "README.md").read_text("utf-8")
    classifier = Classifier.load(tmp_path / "m", alpha=0.0, keep_unfamiliar=True)
    for result, theirs in zip(classifier.predict_many(paths), expected, strict=True):
        untempered = (
            np.array([result.probabilities[name] for name in ORDER]) ** classifier.cascade.temperatures[0]
        )
        assert untempered / untempered.sum() == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"classes": sorted(ORDER)}, "order of `classes=`"),
        ({"classes": ORDER[:2]}, "name each of"),
        ({"classes": None}, "go together"),
        ({"backbone": "test_efficientnet"}, "is not a test_efficientnet"),
        ({"backbone": "small-cnn"}, "use `start_from=`"),
        ({"test_share": 0.2}, "may have trained on"),
        ({"primary": __file__}, "not a timm checkpoint"),
    ],
)
def test_refusals(own, tmp_path, settings, cause):
    given = {"primary": own[1], "backbone": "test_resnet", "classes": ORDER, "size": 32, "threads": 1}
    with pytest.raises(SettingError, match=cause):
        train(own[0], tmp_path / "m", **given | settings)


def test_it_is_never_calibrated_on_what_it_may_have_trained_on(own, tmp_path):
    with pytest.raises(DataError, match="val split"):
        train(own[0] / "train", tmp_path / "m", primary=own[1], backbone="test_resnet", classes=ORDER)
