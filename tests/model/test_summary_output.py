import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node

from cel_edge.inference.sessions import Session
from cel_edge.model.summary_output import with_summary

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8)
START = [node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT)]


def member(nodes, **constants):
    graph = helper.make_graph(
        [*START, *nodes, node("Flatten", ["last"], ["logits"])],
        "member",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["N", 16, 16, 3])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["N", "K"])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    return model.SerializeToString()


def summary_of(content):
    extended = with_summary(content)
    onnx.checker.check_model(onnx.load_from_string(extended), full_check=True)
    assert with_summary(extended) == extended
    outputs = Session(extended, "extended").run([PIXELS], ["logits", "summary"])
    before = Session(content, "original").run([PIXELS], ["logits"])["logits"]
    np.testing.assert_allclose(outputs["logits"], before, rtol=1e-4, atol=1e-2)
    return outputs["summary"]


def pooled(maps, cells):
    """Of N×H×W×C maps."""
    count, side, _, channels = maps.shape
    means = maps.reshape(count, cells, side // cells, cells, side // cells, channels).mean(axis=(2, 4))
    both = np.concatenate([means.reshape(count, -1, channels), maps.std(axis=(1, 2))[:, None]], axis=1)
    return both.transpose(0, 2, 1).reshape(count, -1)


def weights(*shape):
    return np.random.default_rng(shape).normal(0, 0.3, shape).astype(np.float32)


@pytest.mark.parametrize("channels", [6, 200])
def test_the_layer_between_the_middle_blocks_is_pooled(channels):
    stem, inner = weights(channels, 3, 1, 1), weights(channels, channels, 1, 1)
    nodes = [
        node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
        node("Conv", ["planes", "stem"], ["0"]),
    ]
    for block in range(3):
        nodes += [
            node("Conv", [f"{block}", "inner"], [f"branch{block}"]),
            node("Add", [f"{block}", f"branch{block}"], [f"sum{block}"]),
            node("Relu", [f"sum{block}"], [f"{block + 1}"]),
        ]
    summary = summary_of(member([*nodes, node("GlobalAveragePool", ["3"], ["last"])], stem=stem, inner=inner))
    first = PIXELS @ stem[..., 0, 0].T
    expected = pooled(np.maximum(first + first @ inner[..., 0, 0].T, 0), 2)
    if channels > 96:
        signs = np.random.default_rng(0).choice([-1, 1], (96, channels))
        expected = (signs @ expected.reshape(3, channels, 5)).reshape(3, 480)
    np.testing.assert_allclose(summary, expected, atol=1e-4 * np.abs(expected).max())


def test_a_transformers_class_token_is_left_out():
    nodes = [
        node("Reshape", ["floats", "tokens"], ["patches"]),
        node("ReduceMax", ["patches", "one"], ["class"]),
        node("Concat", ["class", "patches"], ["all"], axis=1),
        node("MatMul", ["all", "first"], ["middle"]),
        node("MatMul", ["middle", "second"], ["last"]),
    ]
    first = weights(3, 7)
    content = member(
        nodes, tokens=np.array([0, 256, 3]), one=np.array([1]), first=first, second=weights(7, 2)
    )
    np.testing.assert_allclose(summary_of(content), pooled(PIXELS @ first, 2), atol=1e-2)


def test_a_graph_without_maps_gives_its_pooled_pixels():
    nodes = [node("Flatten", ["floats"], ["flat"]), node("MatMul", ["flat", "matrix"], ["last"])]
    np.testing.assert_allclose(
        summary_of(member(nodes, matrix=weights(768, 2))), pooled(PIXELS, 8), atol=1e-2
    )
