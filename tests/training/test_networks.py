import pytest
import timm
import torch
from safetensors.torch import save_file

from cel_edge.errors import SettingError
from cel_edge.model.manifest import PixelInput
from cel_edge.training.loop.features import tail_runs_alone
from cel_edge.training.networks.backbones import build_network
from cel_edge.training.networks.trunk import find_stem, find_trunk


@pytest.mark.parametrize("name", ["weights.safetensors", "weights.pth"])
def test_pretrained_weights_come_from_a_local_file_and_serve_grey_images(tmp_path, name):
    original = timm.create_model("test_resnet")
    (save_file if name.endswith("tensors") else torch.save)(original.state_dict(), tmp_path / name)
    backbone = build_network("test_resnet", tmp_path / name, 3, PixelInput(size=32, channels=1)).backbone
    assert torch.equal(backbone.layer2[0].conv1.weight, original.layer2[0].conv1.weight)
    assert torch.allclose(backbone.conv1[0].weight, original.conv1[0].weight.sum(dim=1, keepdim=True))
    assert backbone.get_classifier().out_features == 3


@pytest.mark.parametrize(
    ("name", "weights", "size", "cause"),
    [
        ("resnet81", None, 64, "did you mean"),
        ("resnet18.nonsense", None, 64, "nonsense"),
        ("test_resnet", __file__, 64, "cannot load"),
        ("inception_v3", "random", 16, "try `size=` 299"),
    ],
)
def test_refusals(name, weights, size, cause):
    with pytest.raises(SettingError, match=cause):
        build_network(name, weights, 2, PixelInput(size=size, channels=3))


@pytest.mark.parametrize(
    ("name", "end"),
    [("mobilenetv4_conv_small", "blocks.2"), ("test_vit", "blocks.3"), ("legacy_xception", "block12")],
)
def test_the_trunk_ends_where_nothing_bypasses_it(name, end):
    spec = PixelInput(size=64, channels=3)
    assert find_trunk(build_network(name, "random", 2, spec), spec).end == end


@pytest.mark.parametrize(("name", "tensors"), [("mobilenetv4_conv_small", 9), ("twins_pcpvt_small", 0)])
def test_a_stem_is_the_first_layers_or_nothing(name, tensors):
    spec = PixelInput(size=64, channels=3)
    assert len(find_stem(build_network(name, "random", 2, spec), spec)) == tensors


@pytest.mark.parametrize(("name", "alone"), [("test_resnet", True), ("coat_lite_tiny", False)])
def test_features_are_cached_only_for_a_tail_that_can_take_them(name, alone):
    spec = PixelInput(size=64, channels=3)
    network = build_network(name, "random", 2, spec)
    assert tail_runs_alone(network, find_trunk(network, spec), spec) == alone


@pytest.mark.parametrize("dropout", [0.2, None])
def test_dropout_is_there_only_if_asked_for(dropout):
    network = build_network("test_resnet", "random", 2, PixelInput(size=32, channels=1), dropout).train()
    images = torch.rand(4, 1, 32, 32)
    assert torch.equal(network(images), network(images)) == (dropout is None)
