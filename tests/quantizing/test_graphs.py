import logging

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from cel_edge import ModelError
from cel_edge.datasets import Sample
from cel_edge.images import ReadOptions
from cel_edge.inference.providers import REFERENCE
from cel_edge.inference.sessions import Session
from cel_edge.model import Model, sha256
from cel_edge.model.manifest import Manifest, Member, PixelInput
from cel_edge.progress import LOGGED
from cel_edge.quantizing import conversion
from cel_edge.quantizing.graphs import is_quantized, quantize_graph, shift_logits
from cel_edge.quantizing.ranges import measure_ranges

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 8, 8, 1), np.uint8)


def network(opset=18):
    """As an import has it: only logits, and no node named. One channel is dead, as in real networks."""
    rng = np.random.default_rng(0)
    shapes = {"stem": (8, 1, 3, 3), "body": (8, 8, 1, 1), "bias": (8,), "wide": (288, 16), "head": (16, 3)}
    weights = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    weights["stem"] /= 255
    weights["body"][0] *= 1e-12
    nodes = [
        helper.make_node("Cast", ["pixels"], ["a"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["a"], ["b"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["b", "stem"], ["c"]),
        helper.make_node("Conv", ["c", "body", "bias"], ["d"]),
        helper.make_node("Relu", ["d"], ["e"]),
        helper.make_node("Add", ["c", "e"], ["f"]),
        helper.make_node("Flatten", ["f"], ["g"]),
        helper.make_node("MatMul", ["g", "wide"], ["h"]),
        helper.make_node("MatMul", ["h", "head"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["N", 8, 8, 1])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["N", 3])],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def quantized(opset=18):
    return quantize_graph(network(opset).SerializeToString(), "net", PIXELS[:, None], len(PIXELS))


def logits(content, device="cpu"):
    return Session(content, "net", device).run([PIXELS], ["logits"])["logits"]


@pytest.mark.parametrize("device", ["cpu", REFERENCE])
@pytest.mark.parametrize("opset", [13, 18])
def test_it_gives_nearly_the_same_logits_in_its_own_opset(opset, device):
    expected, content = logits(network().SerializeToString()), quantized(opset)
    assert 0 < np.abs(logits(content, device) - expected).max() < 0.04 * np.abs(expected).max()
    assert [(each.domain, each.version) for each in onnx.load_from_string(content).opset_import] == [
        ("", opset)
    ]
    assert is_quantized(content)
    assert not is_quantized(network().SerializeToString())


def test_inner_weights_cannot_saturate_16_bits_and_the_ends_stay_float():
    arrays = {t.name: numpy_helper.to_array(t) for t in onnx.load_from_string(quantized()).graph.initializer}
    assert arrays["stem"].dtype == arrays["head"].dtype == np.float32
    body, wide = (np.abs(arrays[f"{name}_quantized"].astype(int)) for name in ("body", "wide"))
    assert (
        set(body[1:].max(axis=(1, 2, 3))) == set(wide.max(axis=0)) == {64}
    )  # every channel has its own scale
    assert 2 * 255 * body.max() < 2**15


def test_a_tail_is_calibrated_on_the_quantised_trunk(monkeypatch):
    parts = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(network()))
    files = {
        "primary.onnx": parts.extract_model(["pixels"], ["logits", "f"]).SerializeToString(),
        "tail.onnx": parts.extract_model(["f"], ["logits"]).SerializeToString(),
    }
    members = tuple(
        Member(file=name, sha256=sha256(files[name]), weight=0.5, temperature=1, input=source)
        for name, source in zip(files, [PixelInput(size=8, channels=1), "f"], strict=True)
    )
    manifest = Manifest(classes=("a", "b", "c"), members=members, alpha=None, offset=(0, 0, 0))
    seen = {}

    def watched(content, name, inputs, count):
        seen[name] = list(inputs)
        return quantize_graph(content, name, seen[name], count)

    monkeypatch.setattr(conversion, "quantize_graph", watched)
    samples = [Sample("", pixels[..., 0], "a") for pixels in PIXELS]
    int8 = conversion.convert(Model(manifest, files), samples, ReadOptions(), LOGGED)
    old, new = (Session(each["primary.onnx"], "").run([PIXELS], ["f"])["f"] for each in (files, int8.files))
    assert np.concatenate(seen["tail.onnx"]) == pytest.approx(new)
    assert new != pytest.approx(old, abs=1e-3)
    assert is_quantized(int8.files["tail.onnx"])
    expected = logits(files["primary.onnx"])
    answers = Session(int8.files["tail.onnx"], "").run([new], ["logits"])["logits"]
    assert np.abs(answers - expected).max() < 0.05 * np.abs(expected).max()


def test_an_opset_without_per_channel_scales_is_refused():
    with pytest.raises(ModelError, match="opset 13"):
        quantized(12)


def test_the_host_gets_no_log_handler(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    quantized()
    assert not logging.root.handlers


def test_a_shift_is_added_to_the_logits():
    content = quantized()
    shifted = logits(shift_logits(content, np.array([1, -2, 0.5])))
    assert shifted == pytest.approx(logits(content) + np.array([1, -2, 0.5]), abs=1e-3)


def test_a_range_leaves_out_one_value_in_100_000_at_each_end():
    value = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", None])
    graph = helper.make_graph([helper.make_node("Abs", ["x"], ["y"])], "abs", [value], [])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    values = np.random.default_rng(0).normal(size=(7, 1, 50_000)).astype(np.float32)
    ordered = np.sort(values, axis=None)
    assert measure_ranges(model, "abs", ["x", "y"], values, 7) == {
        "x": (ordered[3], ordered[-4]),
        "y": (0, np.sort(np.abs(ordered))[-4]),
    }
