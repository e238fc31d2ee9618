"""Give a network that was trained elsewhere the `summary` output, on which the `unfamiliar` check is fitted.

Like a trained primary's, it pools a layer of middle depth: earlier layers see only colour and edges, and
later ones have learned to ignore whatever does not tell the classes apart.
"""

import math
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from .manifest import SUMMARY

_MOST_CHANNELS = 96  # A wider layer would need a covariance matrix larger than the network.
_LAYER_CELLS = 2  # on each side
_PIXEL_CELLS = 8
_TRIAL_BATCH = 5
_WEIGHTED = ("Conv", "ConvInteger", "QLinearConv", "Gemm", "MatMul")
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)


class _Grid(NamedTuple):
    """A tensor that holds a square map of features for each image."""

    name: str
    channels: int
    side: int
    channels_first: bool
    extra_tokens: int = 0  # a transformer's class tokens, which come before the map


class _Pooled(NamedTuple):
    name: str
    features: int  # for each image


_Shapes = dict[str, list[int]]


def with_summary(content: bytes) -> bytes:
    """A member's ONNX file with a `summary` output of images × features, at most 480 of them.

    A graph with no map of features that can be found gives its pooled pixels.
    One that has the output already is returned as it is.
    """
    model = onnx.load_from_string(content)
    if any(output.name == SUMMARY for output in model.graph.output):
        return content
    shapes = _float_shapes(model, model.graph, [_TRIAL_BATCH])
    pooled = _pool_layer(model.graph, shapes, _TRIAL_BATCH) or _pool_within_loop(model, shapes)
    if pooled is None:
        pixels = model.graph.input[0]
        _, side, _, channels = (axis.dim_value for axis in pixels.type.tensor_type.shape.dim)
        pooled = _add_pooling(model.graph, _Grid(pixels.name, channels, side, False), min(_PIXEL_CELLS, side))
    model.graph.node.append(helper.make_node("Flatten", [pooled.name], [SUMMARY]))
    model.graph.output.append(
        helper.make_tensor_value_info(SUMMARY, TensorProto.FLOAT, ["N", pooled.features])
    )
    with_output: bytes = model.SerializeToString(deterministic=True)
    return with_output


def _pool_layer(graph: onnx.GraphProto, shapes: _Shapes, batch: int) -> _Pooled | None:
    # Of several at one depth the last is kept, which follows the layer's activation function.
    grids = {}
    for depth, name in _bottlenecks(graph):
        if depth > 0 and (grid := _as_grid(name, shapes.get(name, []), batch)):
            grids[depth] = grid
    if not grids:
        return None
    middle = min(grids, key=lambda depth: abs(depth - max(grids) / 2))
    return _add_pooling(graph, grids[middle], _LAYER_CELLS)


def _pool_within_loop(model: onnx.ModelProto, shapes: _Shapes) -> _Pooled | None:
    """A network that takes only one image at a time is imported as the body of a Scan over the batch."""
    for node in model.graph.node:
        if (
            node.op_type != "Scan"
            or len(node.input) != 1
            or shapes.get(node.input[0], [])[:2] != [_TRIAL_BATCH, 1]
        ):
            continue
        body = next(attribute.g for attribute in node.attribute if attribute.name == "body")
        if pooled := _pool_layer(body, _float_shapes(model, body, shapes[node.input[0]][1:]), batch=1):
            body.output.append(helper.make_tensor_value_info(pooled.name, TensorProto.FLOAT, None))
            node.output.append("summary/stacked")
            return _Pooled(node.output[-1], pooled.features)
    return None


def _bottlenecks(graph: onnx.GraphProto) -> list[tuple[int, str]]:
    """The tensors between blocks, which no branch passes by, and how many weighted layers precede each."""
    last_use = {
        name: position
        for position, node in enumerate(graph.node)
        for name in node.input
        if node.op_type != "Shape"
    }
    alive = {graph.input[0].name}
    depth = 0
    found = []
    for position, node in enumerate(graph.node):
        if alive.isdisjoint(node.input) or node.op_type == "Shape":
            continue
        if node.op_type in _WEIGHTED:
            depth += 1
        alive = {name for name in alive | set(node.output) if last_use.get(name, -1) > position}
        if len(alive) == 1:
            found.append((depth, next(iter(alive))))
    return found


def _float_shapes(model: onnx.ModelProto, graph: onnx.GraphProto, leading: list[int]) -> _Shapes:
    """The shapes of a graph's tensors of floats, given the first lengths of its input. 0 is unknown."""
    trial = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    if not graph.initializer:  # the body of a loop, which uses the weights around it
        trial.graph.initializer.extend(model.graph.initializer)
    axes = trial.graph.input[0].type.tensor_type.shape.dim
    for position, length in enumerate(leading):
        axis = axes[position] if position < len(axes) else axes.add()
        axis.dim_value = length
    inferred = onnx.shape_inference.infer_shapes(trial, data_prop=True)
    return {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in inferred.graph.value_info
        if value.type.tensor_type.elem_type in _FLOATS
    }


def _as_grid(name: str, shape: list[int], batch: int) -> _Grid | None:
    if shape[:1] != [batch] or 0 in shape:
        return None
    grid = None
    if len(shape) == 4 and shape[2] == shape[3]:
        grid = _Grid(name, shape[1], shape[2], True)
    elif len(shape) == 4 and shape[1] == shape[2]:
        grid = _Grid(name, shape[3], shape[1], False)
    elif len(shape) == 3:
        side = math.isqrt(shape[1])
        grid = _Grid(name, shape[2], side, False, shape[1] - side * side)
    return grid if grid is not None and grid.side >= _LAYER_CELLS else None


def _add_pooling(graph: onnx.GraphProto, grid: _Grid, cells: int) -> _Pooled:
    """Each channel's mean in each of `cells` × `cells` parts, for layout, and its deviation, for texture."""

    def constant(value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"summary/constant-{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def apply(operator: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"summary/{operator}-{len(graph.node)}"
        node = helper.make_node(operator, inputs, [name])
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        graph.node.append(node)
        return name

    def reshape(tensor: str, *lengths: int) -> str:
        return apply("Reshape", tensor, constant([-1, *lengths], np.int64))

    channels = grid.channels
    side = grid.side
    maps = apply("Cast", grid.name, to=TensorProto.FLOAT)
    if grid.extra_tokens:
        start, end, axis = ([value] for value in (grid.extra_tokens, grid.extra_tokens + side * side, 1))
        maps = apply("Slice", maps, *(constant(value, np.int64) for value in (start, end, axis)))
    if not grid.channels_first:
        maps = apply("Transpose", reshape(maps, side, side, channels), perm=[0, 3, 1, 2])

    bands = _band_means(side, cells)
    means = apply("MatMul", constant(bands), apply("MatMul", maps, constant(bands.T)))
    values = reshape(maps, channels, side * side)
    averaging = constant(np.full((side * side, 1), 1 / side**2))
    centred = apply("Sub", values, apply("MatMul", values, averaging))
    deviations = apply("Sqrt", apply("MatMul", apply("Mul", centred, centred), averaging))
    pooled = apply("Concat", reshape(means, channels, cells * cells), deviations, axis=2)
    if channels > _MOST_CHANNELS:
        signs = np.random.default_rng(0).choice([-1, 1], (_MOST_CHANNELS, channels))
        pooled = apply("MatMul", constant(signs), pooled)
    return _Pooled(pooled, min(channels, _MOST_CHANNELS) * (cells * cells + 1))


def _band_means(side: int, bands: int) -> NDArray[np.float32]:
    """Bands × side: the matrix that averages a line of values in nearly equal parts."""
    matrix = np.zeros((bands, side), np.float32)
    for band, positions in enumerate(np.array_split(np.arange(side), bands)):
        matrix[band, positions] = 1 / len(positions)
    return matrix
