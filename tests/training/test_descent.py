import pytest
import torch
from cel_edge.training.descent import Descent, rate_shares
from cel_edge.training.networks import build_network
from cel_edge.training.plan import Schedule
from cel_edge.training.ranks import Ranks

from cel_edge.manifest import PixelInput

SPEC = PixelInput(size=32, channels=1)


def test_gentle_rates_rise_from_the_pixels_to_the_classifier():
    network = build_network("test_resnet", "random", 2, SPEC)
    shares = list(rate_shares(network, gentle=True).values())
    assert shares == sorted(shares)
    assert shares[0] < 0.5 < shares[-3] < 1 < shares[-2]
    assert set(rate_shares(network, gentle=False).values()) == {1.0}


def test_smoothing_favours_no_class_however_the_classes_are_weighted():
    torch.manual_seed(0)
    network = build_network("small-cnn", None, 2, SPEC).eval()
    network.classifier_parameters = list
    descent = Descent(
        network, Schedule(SPEC, 1, 3e-3, 2, "none", gentle=True), 150, torch.device("cpu"), Ranks()
    )
    images = torch.rand(2, 1, 32, 32)
    for step in range(150):
        descent.step(step, images, torch.tensor([0, 1]), torch.tensor([0.2, 1.8]))
    assert network(images).softmax(dim=1).diagonal().tolist() == pytest.approx([0.95, 0.95], abs=0.01)
