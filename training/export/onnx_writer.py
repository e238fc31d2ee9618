"""Write members as ONNX, and prove each file against PyTorch on real images."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from cel_edge.errors import ModelError, TrainingError
from cel_edge.inference.sessions import Session
from cel_edge.model.onnx_files import IR_VERSION, OPSET, strip

HALF = ".half"  # ends the name of a tensor that is stored in half precision

_TOLERANCE = 2e-3  # of an output's largest value
_HALVED_FROM = 1024  # values in a tensor


def export(
    module: nn.Module,
    name: str,
    inputs: Mapping[str, Tensor],
    expected: Mapping[str, Tensor],
    *,
    backbone: str,
    batched: bool = True,
) -> bytes:
    """The ONNX file of `module`, which must give `expected` for `inputs` in ONNX Runtime.

    The file takes any number of images if `batched`, and otherwise one at a time. Its graph is named after
    `backbone`, by which a later run knows what network to load its weights into.
    """
    model = trace(module, name, inputs, list(expected), batched)
    strip(model)
    _halve(model.graph)
    model.graph.name = backbone
    model.ir_version = IR_VERSION
    content: bytes = model.SerializeToString(deterministic=True)
    onnx.checker.check_model(content)
    _compare(content, name, list(inputs.values()), expected, batched)
    return content


def trace(
    module: nn.Module, name: str, inputs: Mapping[str, Tensor], outputs: Sequence[str], batched: bool = True
) -> onnx.ModelProto:
    examples = tuple(tensor[: 2 if batched else 1] for tensor in inputs.values())
    try:
        with _quiet():
            program: Any = torch.onnx.export(
                module.eval(),
                examples,
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_shapes=[{0: "N"}] * len(inputs) if batched else None,
                opset_version=OPSET,
                dynamo=True,
                optimize=False,  # folding in batch normalisation would spoil the half-precision weights
                verbose=False,
            )
            onnxscript.optimizer.fold_constants(
                program.model, input_size_limit=_HALVED_FROM, onnx_shape_inference=True
            )
            onnxscript.optimizer.remove_unused_nodes(program.model)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise TrainingError(f"{name}: PyTorch cannot export this backbone to ONNX ({cause})") from error
    model: onnx.ModelProto = program.model_proto
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter talks about its own internals, which users can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


def _halve(graph: onnx.GraphProto) -> None:
    """Store large tensors in half precision where that loses nothing. Runtimes cast them back on loading."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size >= _HALVED_FROM and np.abs(values).max() < 6e4:
            half = values.astype(np.float16)
            if np.array_equal(half, values):
                cast = onnx.helper.make_node(
                    "Cast", [tensor.name + HALF], [tensor.name], to=onnx.TensorProto.FLOAT
                )
                tensor.CopyFrom(numpy_helper.from_array(half, cast.input[0]))
                graph.node.insert(0, cast)


def _compare(
    content: bytes, name: str, inputs: Sequence[Tensor], expected: Mapping[str, Tensor], batched: bool
) -> None:
    count = len(inputs[0])
    try:
        session = Session(content, name)
        for rows in [slice(0, 1), slice(0, count) if batched else slice(count - 1, count)]:
            outputs = session.run([tensor[rows].numpy() for tensor in inputs], list(expected))
            for output, values in expected.items():
                gap = np.abs(outputs[output] - values[rows].numpy()).max()
                if not gap <= _TOLERANCE * float(values.abs().max()) + 1e-5:
                    raise TrainingError(f"{name}: its `{output}` differs from PyTorch's by {gap:.2g}")
    except ModelError as error:
        raise TrainingError(str(error)) from error
