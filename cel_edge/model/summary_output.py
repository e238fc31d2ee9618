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


def with_summary(content: bytes) -> bytes:
    """A member's ONNX file with a `summary` output of images × features, at most 480 of them.

    A graph with no map of features that can be found gives its pooled pixels.
    One that has the output already is returned as it is.
    """
    model = onnx.load_from_string(content)
    if any(output.name == SUMMARY for output in model.graph.output):
        return content
    layer = _middle_layer(model)
    if layer is not None:
        _add_pooling(model.graph, layer, _LAYER_CELLS)
    else:
        pixels = model.graph.input[0]
        _, side, _, channels = (axis.dim_value for axis in pixels.type.tensor_type.shape.dim)
        _add_pooling(model.graph, _Grid(pixels.name, channels, side, False), min(_PIXEL_CELLS, side))
    with_output: bytes = model.SerializeToString(deterministic=True)
    return with_output


def _middle_layer(model: onnx.ModelProto) -> _Grid | None:
    shapes = _float_shapes(model)
    # Of several at one depth the last is kept, which follows the layer's activation function.
    grids = {}
    for depth, name in _bottlenecks(model.graph):
        if depth > 0 and (grid := _as_grid(name, shapes.get(name, []))):
            grids[depth] = grid
    if not grids:
        return None
    middle = max(grids) / 2
    return grids[min(grids, key=lambda depth: abs(depth - middle))]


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
            found.append((depth, *alive))
    return found


def _float_shapes(model: onnx.ModelProto) -> dict[str, list[int]]:
    """The shape of each tensor of floats in a trial batch, with 0 for a length that cannot be inferred."""
    trial = onnx.ModelProto()
    trial.CopyFrom(model)
    trial.graph.input[0].type.tensor_type.shape.dim[0].dim_value = _TRIAL_BATCH
    inferred = onnx.shape_inference.infer_shapes(trial, data_prop=True)
    return {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in inferred.graph.value_info
        if value.type.tensor_type.elem_type in _FLOATS
    }


def _as_grid(name: str, shape: list[int]) -> _Grid | None:
    if shape[:1] != [_TRIAL_BATCH] or 0 in shape:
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


def _add_pooling(graph: onnx.GraphProto, grid: _Grid, cells: int) -> None:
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

    channels, side = grid.channels, grid.side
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

    features = min(channels, _MOST_CHANNELS) * (cells * cells + 1)
    graph.node.append(helper.make_node("Flatten", [pooled], [SUMMARY]))
    graph.output.append(helper.make_tensor_value_info(SUMMARY, TensorProto.FLOAT, ["N", features]))


def _band_means(side: int, bands: int) -> NDArray[np.float32]:
    """Bands × side: the matrix that averages a line of values in nearly equal parts."""
    matrix = np.zeros((bands, side), np.float32)
    for band, positions in enumerate(np.array_split(np.arange(side), bands)):
        matrix[band, positions] = 1 / len(positions)
    return matrix
