import pytest
import torch

from cel_edge.model.manifest import PixelInput
from cel_edge.training.loop.optimizer import Descent
from cel_edge.training.loop.ranks import Ranks
from cel_edge.training.networks.backbones import build_network
from cel_edge.training.plan import Schedule


@pytest.mark.parametrize(("gentle", "ratio"), [(True, 3), (False, 1)])
def test_a_new_classifier_learns_faster_than_pretrained_layers(gentle, ratio):
    """Adam's first step moves every weight by its learning rate."""
    torch.manual_seed(0)
    spec = PixelInput(size=32, channels=1)
    network = build_network("test_resnet", "random", 2, spec)
    watched = network.backbone.fc.bias, network.backbone.bn1.bias
    before = [each.clone() for each in watched]
    descent = Descent(
        network, Schedule(spec, 1, 1e-2, 4, "none", gentle=gentle), 10, torch.device("cpu"), Ranks()
    )
    descent.step(1, torch.rand(4, 1, 32, 32), torch.tensor([0, 0, 0, 1]), torch.ones(2))
    moves = [(after - start).abs().max().item() for after, start in zip(watched, before, strict=True)]
    assert moves == pytest.approx([ratio * 1e-2, 1e-2], rel=0.01)
