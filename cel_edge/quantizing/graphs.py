"""Rewrite one member's ONNX graph in INT8."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper

from ..errors import ModelError
from ..inference.sessions import Array, folded, quantization
from ..model.manifest import LOGITS
from .ranges import Ranges, measure_ranges

_PER_CHANNEL_OPSET = 13
_LAYERS = ("Conv", "Gemm", "MatMul")
# Quantised where their inputs are anyway, so that values stay integers from one layer to the next.
_LINKS = ("Relu", "Clip", "Add", "Mul", "Sigmoid", "Concat", "MaxPool", "GlobalAveragePool")
_SIGNS_OF_INT8 = ("QuantizeLinear", "DequantizeLinear", "QLinear", "Integer")


def is_quantized(content: bytes) -> bool:
    nodes = onnx.load_from_string(content).graph.node
    return any(sign in node.op_type for node in nodes for sign in _SIGNS_OF_INT8)


def quantize_graph(content: bytes, name: str, inputs: Iterable[Array], count: int) -> bytes:
    """The graph in QDQ form, calibrated on `count` batches of one image; or as it is, with nothing to do."""
    model = onnx.load_from_string(folded(content))
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    if opset < _PER_CHANNEL_OPSET or any(node.domain not in ("", "ai.onnx") for node in model.graph.node):
        raise ModelError(f"{name}: INT8 needs standard operators of opset {_PER_CHANNEL_OPSET} or later")
    del model.opset_import[:]  # folding lists every domain that ONNX Runtime knows
    model.opset_import.add(version=opset)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    nodes = _integer_nodes(model.graph)
    if not nodes:
        return content
    constants = {"", *(tensor.name for tensor in model.graph.initializer)}
    tensors = sorted({tensor for node in nodes for tensor in (*node.input, *node.output)} - constants)
    model = _with_qdq(model, nodes, measure_ranges(model, name, tensors, inputs, count))
    del model.graph.value_info[:]
    model.graph.initializer.sort(key=lambda tensor: tensor.name)  # folding leaves them in no fixed order
    onnx.checker.check_model(model)
    return _encode(model)


def shift_logits(content: bytes, shift: Array) -> bytes:
    """The graph, with a value for each class added to its logits."""
    model = onnx.load_from_string(content)
    before, added = f"{LOGITS}.unshifted", f"{LOGITS}.shift"
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [before if name == LOGITS else name for name in names]
    model.graph.initializer.append(numpy_helper.from_array(shift.astype(np.float32), added))
    model.graph.node.append(onnx.helper.make_node("Add", [before, added], [LOGITS]))
    return _encode(model)


def _encode(model: ModelProto) -> bytes:
    content: bytes = model.SerializeToString(deterministic=True)
    return content


def _integer_nodes(graph: GraphProto) -> list[NodeProto]:
    """The layers on the way to the logits, and the links between them.

    The layer that reads pixels stays in float, where so few channels run faster. So does the last, which
    costs little and would round the logits.
    """
    ranks = {each.name: len(each.dims) for each in graph.initializer if each.data_type == TensorProto.FLOAT}
    constants = {"", *(tensor.name for tensor in graph.initializer)}

    def is_layer(node: NodeProto) -> bool:
        return node.op_type in _LAYERS and ranks.get(node.input[1]) == (4 if node.op_type == "Conv" else 2)

    before_logits, before_layer = {LOGITS}, set[str]()
    for node in reversed(graph.node):
        if node.output[0] in before_layer or (is_layer(node) and node.output[0] in before_logits):
            before_layer.update(node.input)
        if before_logits.intersection(node.output):
            before_logits.update(node.input)
    after_layer = {each.name for each in graph.input if each.type.tensor_type.elem_type == TensorProto.FLOAT}
    integers: set[str] = set()
    chosen = []
    for node in graph.node:
        reached = bool(after_layer.intersection(node.input))
        if reached or is_layer(node):
            after_layer.update(node.output)
        operands = set(node.input) - constants if node.op_type == "Clip" else set(node.input)
        linked = node.op_type in _LINKS and operands <= integers
        if reached and node.output[0] in before_layer and (is_layer(node) or linked):
            chosen.append(node)
            integers.update((node.input[0], node.output[0]))
    return chosen


def _with_qdq(model: ModelProto, nodes: list[NodeProto], ranges: Ranges) -> ModelProto:
    tools = quantization()
    quantizer = tools.QDQQuantizer(
        onnx.shape_inference.infer_shapes(model),
        per_channel=True,
        # AVX2 without VNNI adds two products in 16 bits: 2 × 255 × 64 fits, and 2 × 255 × 127 saturates.
        reduce_range=True,
        weight_qType=tools.QuantType.QInt8,
        activation_qType=tools.QuantType.QUInt8,
        tensors_range=tools.calibrate.TensorsData(tools.CalibrationMethod.MinMax, ranges),
        nodes_to_quantize=[node.name for node in nodes],
        nodes_to_exclude=[],
        op_types_to_quantize=[*_LAYERS, *_LINKS],
        extra_options={},
    )
    with _logging_left_alone():
        quantized: ModelProto = quantizer.quantize_model()
    quantizer.model.topological_sort()
    return quantized


@contextmanager
def _logging_left_alone() -> Iterator[None]:
    """The quantiser logs to the root logger, which gives a root without handlers one for good."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
