"""The range of values that tensors of a graph take on real images."""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx

from ..inference.providers import REFERENCE
from ..inference.sessions import Array, Session

# The share of a tensor's values left outside its range at each end. With none, a single outlier coarsens
# every step; with ten times as many, the strongest evidence is cut off.
_CLIPPED = 1e-5

Ranges = dict[str, tuple[np.float32, np.float32]]


def measure_ranges(
    model: onnx.ModelProto, name: str, tensors: Sequence[str], inputs: Iterable[Array], count: int
) -> Ranges:
    """The range of each float tensor, with zero in it, over `count` batches of one image.

    ONNX Runtime's own percentile calibrator keeps every tensor of every image; this keeps only the extremes.
    """
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.output[:]
    # Session reads the first axis as the batch, which it is not everywhere inside a graph.
    for tensor in tensors:
        probe.graph.node.append(onnx.helper.make_node("Flatten", [tensor], [f"{tensor}.flat"], axis=0))
        probe.graph.output.add(name=f"{tensor}.flat")
    session = Session(probe.SerializeToString(), name, REFERENCE)
    extremes: dict[tuple[str, int], Array] = {}
    for batch in inputs:
        outputs = session.run([batch], [output.name for output in probe.graph.output])
        for tensor, values in zip(tensors, outputs.values(), strict=True):
            for sign in (-1, 1):
                if (tensor, sign) not in extremes:
                    extremes[tensor, sign] = np.zeros(1 + int(_CLIPPED * values.size * count), np.float32)
                kept, signed = extremes[tensor, sign], sign * values
                kept[:] = np.sort(np.concatenate([kept, signed[signed > kept[0]]]))[-len(kept) :]
    return {tensor: (-extremes[tensor, -1][0], extremes[tensor, 1][0]) for tensor in tensors}
