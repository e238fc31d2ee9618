"""Build a member's graph around a network: uint8 N×H×W×C pixels in, logits in the model's order out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from onnx import TensorProto, helper, numpy_helper

from ..errors import ModelError
from ..model.manifest import LOGITS
from ..model.onnx_files import IR_VERSION, OPSET, strip
from .description import Description
from .scores import Meaning
from .source import Source, all_nodes, last_layer, subgraphs

_PIXELS = "pixels"
_PREFIX = "network/"  # keeps the network's names apart from those around it
# The last that ONNX Runtime 1.17 loads.
_LATER_OPSETS = (19, 20)
_LATER_IR_VERSION = 9
_LEAST_PROBABILITY = 1e-30  # has a finite logarithm
_LEAST_ODDS = 2**-24  # the step from 1 to the float32 below it


class _Chain:
    """Nodes that each take the result of the one before, and constants."""

    def __init__(self, start: str) -> None:
        self.graph = onnx.GraphProto(name="member")
        self.end = start

    def add(self, operator: str, *constants: Any, result: str = "", **attributes: Any) -> None:
        result = result or f"{operator}-{len(self.graph.node)}"
        names = [f"{result}.{index}" for index in range(len(constants))]
        self.graph.initializer.extend(map(numpy_helper.from_array, map(np.asarray, constants), names))
        self.graph.node.append(helper.make_node(operator, [self.end, *names], [result], **attributes))
        self.end = result


def wrap(
    source: Source, description: Description, meaning: Meaning, order: Sequence[int], *, one_by_one: bool
) -> bytes:
    """The member's file. With `one_by_one` it loops over a batch, which suits any network but is slower."""
    model = _converted(source)
    network = model.graph
    output = source.output
    are_logits = meaning.are_logits
    last = last_layer(network, output)
    if last and last.op_type == ("Sigmoid" if meaning.sigmoid else "Softmax"):
        output = last.input[0]  # which keeps the differences that the last step rounds to 0 or 1
        are_logits = True
    weights = {tensor.name for tensor in network.initializer}
    (entry,) = (_PREFIX + value.name for value in network.input if value.name not in weights)
    if source.batch and not one_by_one:
        _free_reshapes(network, source.batch)
    _prune(network, output)
    _rename(network)
    output = _PREFIX + output

    chain = _normalising(description, source.input_type)
    chain.graph.initializer.extend(network.initializer)
    if one_by_one:
        chain.add("Unsqueeze", np.array([1], np.int64))
        body = helper.make_graph(
            [*network.node, helper.make_node("Cast", [output], ["scores"], to=TensorProto.FLOAT)],
            "one image",
            [helper.make_tensor_value_info(entry, source.input_type, None)],
            [helper.make_tensor_value_info("scores", TensorProto.FLOAT, None)],
        )
        chain.add("Scan", body=body, num_scan_inputs=1)
    else:
        chain.add("Cast", result=entry, to=source.input_type)
        chain.graph.node.extend(network.node)
        chain.end = output
        chain.add("Cast", to=TensorProto.FLOAT)
    chain.add("Flatten")
    if not are_logits:
        _add_logarithm(chain, meaning.sigmoid)
    if meaning.sigmoid:  # The softmax of 0 and z is the sigmoid of z.
        chain.add("Pad", np.array([0, 1, 0, 0], np.int64))
    columns = meaning.columns(order)
    chain.add("Gather", np.array(columns, np.int64), result=LOGITS, axis=1)

    spec = description.pixels
    shape: list[str | int] = ["N", spec.size, spec.size, spec.channels]
    chain.graph.input.append(helper.make_tensor_value_info(_PIXELS, TensorProto.UINT8, shape))
    chain.graph.output.append(helper.make_tensor_value_info(LOGITS, TensorProto.FLOAT, ["N", len(columns)]))
    domains = {"", *(node.domain for node in all_nodes(chain.graph))}
    member = helper.make_model(
        chain.graph,
        opset_imports=[each for each in model.opset_import if each.domain in domains],
        ir_version=IR_VERSION if _opset(model) == OPSET else _LATER_IR_VERSION,
    )
    strip(member)
    try:
        onnx.checker.check_model(member)
    except onnx.checker.ValidationError as error:
        raise ModelError(f"{source.name}: not valid ONNX ({error}); export it again") from error
    content: bytes = member.SerializeToString(deterministic=True)
    return content


def _normalising(description: Description, input_type: int) -> _Chain:
    chain = _Chain(_PIXELS)
    chain.add("Cast", to=TensorProto.FLOAT)
    if description.channels == "bgr":
        chain.add("Gather", np.array([2, 1, 0], np.int64), axis=3)
    shape: tuple[int, ...] = (-1,)
    if description.layout == "nchw":  # first, since arithmetic along an axis of three values is slow
        chain.add("Transpose", perm=[0, 3, 1, 2])
        shape = (-1, 1, 1)
    chain.add("Div", np.float32(255 / description.scale))
    chain.add("Sub", np.array(description.mean, np.float32).reshape(shape))
    chain.add("Div", np.array(description.std, np.float32).reshape(shape))
    chain.add("Cast", to=input_type)
    return chain


def _add_logarithm(chain: _Chain, sigmoid: bool) -> None:
    """From probabilities to logits: log p, or for a sigmoid −log(1 / p − 1)."""
    chain.add("Max", np.float32(_LEAST_PROBABILITY))
    if sigmoid:
        chain.add("Reciprocal")
        chain.add("Sub", np.float32(1))
        chain.add("Max", np.float32(_LEAST_ODDS))
        chain.add("Reciprocal")
    chain.add("Log")


def _opset(model: onnx.ModelProto) -> int:
    return next((each.version for each in model.opset_import if each.domain == ""), 0)


def _converted(source: Source) -> onnx.ModelProto:
    model = onnx.load_from_string(source.content)
    model.ir_version = max(model.ir_version, IR_VERSION)
    try:
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        return model if _opset(model) == OPSET else onnx.version_converter.convert_version(model, OPSET)
    except Exception as error:  # the converter's exceptions share no narrower base
        if _opset(model) in _LATER_OPSETS:  # with an operator that is new in them, such as Gelu
            return model
        raise ModelError(
            f"{source.name}: opset {_opset(model)} cannot be converted; export it with opset {OPSET}"
        ) from error


def _free_reshapes(graph: onnx.GraphProto, batch: int) -> None:
    """Exporters write a fixed batch into each Reshape. This is a guess, so the result must be compared."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[0] not in constants and node.input[1] in constants:
            tensor = constants[node.input[1]]
            shape = numpy_helper.to_array(tensor).tolist() if tensor.data_type else []
            if shape[:1] == [batch]:
                shape[0] = 0 if -1 in shape else -1  # 0 copies the input's length
                node.input[1] = f"{node.output[0]}.free-shape"
                graph.initializer.append(numpy_helper.from_array(np.array(shape, np.int64), node.input[1]))
                node.ClearField("attribute")


def _prune(graph: onnx.GraphProto, output: str) -> None:
    """Keep only what `output` needs, since ONNX Runtime would run the rest as well.

    `onnx.utils.Extractor` would drop what only the branches of an If or a Loop use.
    """
    needed = {output}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if needed.isdisjoint(node.output):
            del graph.node[index]
        else:
            users = [node, *(inner for body in subgraphs(node) for inner in all_nodes(body))]
            needed.update(name for user in users for name in user.input if name)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]


def _rename(graph: onnx.GraphProto) -> None:
    """`onnx.compose.add_prefix_graph` would leave the old names of weights within such branches."""
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = _PREFIX + value.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and _PREFIX + name for name in names]  # "" is an argument that is left out
        for inner in subgraphs(node):
            _rename(inner)
