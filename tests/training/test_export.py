import numpy as np
import onnx
import pytest
import torch

from cel_edge import Classifier
from cel_edge.inference.members import Members
from cel_edge.model.manifest import PixelInput
from cel_edge.progress import LOGGED
from cel_edge.training.export.assemble import assemble, uncalibrated_model
from cel_edge.training.loop.fit import Fitted
from cel_edge.training.networks.backbones import build_network
from cel_edge.training.networks.trunk import find_trunk
from cel_edge.training.plan import NetworkPlan


def exported(backbone, spec, pixels):
    torch.manual_seed(0)
    network = build_network(backbone, "random", 3, spec)
    for _ in range(10):  # gives batch normalisation real statistics
        network.train()(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
    plan = NetworkPlan(
        backbone=backbone, start="random", input=spec, epochs=1, learning_rate=0, batch=2, augment="none"
    )
    files = assemble(
        [Fitted(network, plan, None)], [1.0], find_trunk(network, spec), lambda _: pixels[:4], LOGGED
    )
    model = uncalibrated_model(files, ("a", "b", "c"), findings=False, trim_borders=False, training=None)
    return network.eval(), model


@pytest.mark.parametrize("backbone", ["small-cnn", "mobilenetv4_conv_small", "test_convnext"])
def test_logits_and_heatmaps_are_pytorchs(backbone):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 64, 64, 3), np.uint8)
    network, model = exported(backbone, PixelInput(size=64, channels=3), pixels)
    members = Members(model, "cpu", 1)
    outputs = members.primary(list(pixels[4:]), maps=True)
    last_map = network.last_map(torch.from_numpy(pixels[4:]).permute(0, 3, 1, 2) / 255).requires_grad_()
    logits = network.head(last_map)
    np.testing.assert_allclose(outputs["logits"], logits.detach(), atol=1e-3)
    for label in range(3):
        (gradient,) = torch.autograd.grad(logits[:, label].sum(), last_map, retain_graph=True)
        expected = (gradient * last_map).sum(dim=1).detach().numpy()
        heatmap = members.heatmap(0, outputs["map"][2], np.eye(3, dtype=np.float32)[label])
        np.testing.assert_allclose(heatmap, expected[2], atol=np.abs(expected).max() / 1000)


def test_a_transformer_exports_without_heatmaps(caplog):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 1), np.uint8)
    network, model = exported("test_vit", PixelInput(size=32, channels=1), pixels)
    expected = network(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255).softmax(dim=1)[0]
    result = Classifier(model, device="cpu").predict(pixels[0])
    assert list(result.probabilities.values()) == pytest.approx(expected.tolist(), abs=1e-4)
    assert model.manifest.heatmaps is None
    assert "no heatmaps" in caplog.text


def test_the_files_are_portable_small_and_private(trained, training_set):
    for path in trained.glob("*.onnx"):
        graph = onnx.load(path)
        onnx.checker.check_model(graph, full_check=True)
        assert (graph.ir_version, [(opset.domain, opset.version) for opset in graph.opset_import]) == (
            8,
            [("", 18)],
        )
        assert path.stat().st_size < 2.2 * sum(np.prod(tensor.dims) for tensor in graph.graph.initializer)
    pixels = onnx.load(trained / "primary.onnx").graph.input[0].type.tensor_type
    assert pixels.elem_type == onnx.TensorProto.UINT8
    assert [side.dim_param or side.dim_value for side in pixels.shape.dim] == ["N", 28, 28, 1]
    for path in trained.iterdir():
        for private in (str(training_set), "site-packages", "networks.py", "across001"):
            assert private.encode() not in path.read_bytes()
