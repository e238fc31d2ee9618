"""Read someone else's ONNX file, and what it says about itself."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from ..errors import ModelError, SettingError
from .description import Network

_PIXEL_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.UINT8)
_COARSE_TYPES = (TensorProto.FLOAT16, TensorProto.INT8, TensorProto.UINT8)
# Steps that may follow the last layer without changing what its values mean.
_PASSIVE = ("Identity", "Cast", "Flatten", "Reshape", "Squeeze", "QuantizeLinear", "DequantizeLinear")
_GIVES = {"Softmax": "probabilities", "LogSoftmax": "logits", "Sigmoid": "sigmoid"}
# Ultralytics does not write down its preprocessing. This is what classify_transforms does from 8.1 on.
_ULTRALYTICS = {
    "channels": "rgb",
    "scale": 1,
    "mean": [0.0],
    "std": [1.0],
    "fit": "crop",
    "interpolation": "bilinear",
    "crop_pct": 1.0,
}


@dataclass(frozen=True)
class Source:
    name: str  # how errors refer to it
    content: bytes  # with the weights of any side file
    input_type: int
    batch: int | None  # None if it is free
    output: str
    ends_in_softmax: bool
    coarse: bool  # whether it computes in half precision or integers
    stated: Mapping[str, Any]  # fields of a Description
    licence: str | None


def read_source(network: Network, use_metadata: bool) -> Source:
    name = str(network.file)
    if not Path(name).is_file():
        raise ModelError(f"{name}: no such file", "not_found")
    try:
        model = onnx.load(name, format="protobuf")
        content = model.SerializeToString()
    except Exception as error:  # protobuf's and onnx's exceptions share no narrower base
        raise ModelError(
            f"{name}: cannot be read as ONNX ({error}); it must be under 2 GB, with any side file beside it"
        ) from error
    graph = model.graph
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    stated = _from_metadata(name, metadata) if use_metadata else {}
    weights = {tensor.name for tensor in graph.initializer}  # old exporters list them as inputs too
    inputs = [value.type.tensor_type for value in graph.input if value.name not in weights]
    if len(inputs) != 1 or len(inputs[0].shape.dim) != 4 or inputs[0].elem_type not in _PIXEL_TYPES:
        raise no_classifier(name, "it must have one input, of floats or uint8, with four axes")
    batch, *sides = (axis.dim_value if axis.dim_value > 0 else None for axis in inputs[0].shape.dim)
    stated |= _from_shape(name, sides, network.layout)
    if inputs[0].elem_type == TensorProto.UINT8:
        stated |= {"scale": 255, "mean": [0.0], "std": [1.0]}

    outputs = [value.name for value in graph.output]
    output = network.output_name or (outputs[0] if len(outputs) == 1 else None)
    if output is None or output not in outputs:
        raise SettingError(f"{name}: has the outputs {', '.join(outputs)}; choose one with `output_name=`")
    last = last_layer(graph, output)
    if last and last.op_type in _GIVES:
        stated["outputs"] = _GIVES[last.op_type]
    if any(each.name == "training_mode" and each.i for node in all_nodes(graph) for each in node.attribute):
        raise ModelError(f"{name}: was exported in training mode; call eval() and export it again")
    ends_in_softmax = last is not None and last.op_type in ("Softmax", "LogSoftmax")
    coarse = any(tensor.data_type in _COARSE_TYPES for tensor in graph.initializer)
    return Source(
        name,
        content,
        inputs[0].elem_type,
        batch,
        output,
        ends_in_softmax,
        coarse,
        stated,
        metadata.get("license"),
    )


def no_classifier(name: str, cause: str) -> ModelError:
    return ModelError(f"{name}: not an image classifier that can be imported: {cause}")


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def last_layer(graph: onnx.GraphProto, output: str) -> onnx.NodeProto | None:
    for node in reversed(graph.node):
        if output in node.output:
            if node.op_type not in _PASSIVE or not node.input:
                return node  # type: ignore[no-any-return]
            output = node.input[0]
    return None


def _from_shape(name: str, sides: list[int | None], layout: str | None) -> dict[str, Any]:
    readings = {"nchw": sides, "nhwc": sides[::-1]}
    possible = [key for key, (channels, *_) in readings.items() if channels in (1, 3)]
    possible = possible or [key for key, (channels, *_) in readings.items() if channels is None]
    if not possible:
        raise no_classifier(name, f"its pictures have the shape {sides}, without 1 or 3 channels")
    layout = possible[0] if len(possible) == 1 else layout
    if layout not in possible:
        return {}
    channels, *lengths = readings[layout]
    sizes = set(filter(None, lengths))
    if len(sizes) > 1:
        raise no_classifier(name, f"its pictures have the shape {sides}, and only squares are supported")
    stated: dict[str, Any] = {"layout": layout}
    if sizes:
        stated["size"] = sizes.pop()
    if channels == 1:
        stated["channels"] = "grey"
    return stated


def _from_metadata(name: str, metadata: Mapping[str, str]) -> dict[str, Any]:
    """The keys that Ultralytics writes."""
    if metadata.get("task", "classify") not in ("classify", "classification", "image-classification"):
        raise no_classifier(name, f"its task is {metadata['task']}")
    stated: dict[str, Any] = {}
    try:
        if "names" in metadata:
            names = ast.literal_eval(metadata["names"])
            if isinstance(names, dict):
                by_place = {int(place): label for place, label in names.items()}
                names = [by_place[place] for place in range(len(names))]
            if not isinstance(names, list | tuple):
                raise TypeError
            stated["classes"] = list(map(str, names))
        if "imgsz" in metadata:
            (stated["size"],) = set(np.ravel(ast.literal_eval(metadata["imgsz"])).tolist())
    except (ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
        raise ModelError(
            f"{name}: its metadata has no list of `names` or no square `imgsz`; pass `ignore_metadata=`"
        ) from None
    version = tuple(map(int, re.findall(r"\d{1,4}", metadata.get("version", ""))))
    if metadata.get("author") == "Ultralytics" and "task" in metadata and version >= (8, 1):
        stated |= _ULTRALYTICS | {"outputs": "probabilities"}
    return stated
