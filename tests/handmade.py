"""Models whose logits a test can work out: a matrix times the mean of each half of the image."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from cel_edge.inference.self_test import with_self_test
from cel_edge.model import Model, sha256, write_model
from cel_edge.model.cascade import exact_alpha
from cel_edge.model.manifest import FindingSection, Manifest, Member, PixelInput, Promise

PRIMARY = [[8.0, 0.0], [0.0, 8.0]]  # says which half is brighter
CONTRARY = [[0.0, 40.0], [40.0, 0.0]]  # says the opposite, and is sure of it


def graph(matrix, size=None):
    """Takes size×size×1 pixels, or with no size the `features` of another such graph."""
    constants = {"matrix": np.array(matrix, np.float32)}
    nodes = [helper.make_node("MatMul", ["features", "matrix"], ["logits"])]
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, ["N", 2])
    inputs, outputs = [features], [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["N", None])]
    if size:
        left = np.tile(np.arange(size) < size // 2, size)
        constants["halves"] = (np.stack([left, ~left], axis=1) / (255 * size * size / 2)).astype(np.float32)
        nodes[:0] = [
            helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("Flatten", ["floats"], ["flat"]),
            helper.make_node("MatMul", ["flat", "halves"], ["features"]),
        ]
        inputs = [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["N", size, size, 1])]
        outputs.append(features)
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "halves", inputs, outputs, initializers),
        opset_imports=[onnx.OperatorSetIdProto(version=18)],
        ir_version=8,
    )
    return model.SerializeToString()


def write_handmade(
    folder,
    *,
    classes=("left", "right"),
    weights=(0.6, 0.4),
    primary=PRIMARY,
    tail=False,
    test=True,
    **manifest,
):
    files = {"primary.onnx": graph(primary, 8), "complement-1.onnx": graph(CONTRARY, None if tail else 16)}
    inputs = [PixelInput(size=8, channels=1), "features" if tail else PixelInput(size=16, channels=1)]
    members = tuple(
        Member(file=name, sha256=sha256(content), weight=weight, temperature=1.0, input=source)
        for (name, content), weight, source in zip(files.items(), weights, inputs, strict=True)
    )
    manifest = {"alpha": exact_alpha(weights), "offset": (0.0,) * len(classes), **manifest}
    model = Model(Manifest(classes=classes, members=members, **manifest), files)
    write_model(with_self_test(model) if test else model, "A card.\n", folder, overwrite=False)
    return folder


def halves(left, right, size=32):
    return np.tile(np.repeat(np.array([left, right], np.uint8), size // 2), (size, 1))


def chances(matrix, left, right):
    exponentials = np.exp(np.array([left, right]) / 255 @ np.array(matrix))
    return exponentials / exponentials.sum()


def write_findings(folder, ok_from=0.5, **manifest):
    """Two findings, "left" and "right": each is present where its half is brighter than mid-grey.

    The primary's log odds are 8 × (brightness − 0.5), for a brightness from 0 to 1.
    The complement's are twice that.
    """
    files = {
        "primary.onnx": graph([[0, 8.0, 0, 0], [0, 0, 0, 8.0]], 8),
        "complement-1.onnx": graph([[0, 16.0, 0, 0], [0, 0, 0, 16.0]], 16),
    }
    members = tuple(
        Member(name, sha256(content), weight=weight, temperature=1.0, input=PixelInput(size=size, channels=1))
        for (name, content), weight, size in zip(files.items(), (0.6, 0.4), (8, 16), strict=True)
    )
    finding = FindingSection(
        temperatures=(1.0, 1.0),
        offset=(4.0, 0.0),
        member_offsets=((0.0, 0.0), (4.0, 0.0)),
        promise=Promise(rate=0.95, ok_from=(ok_from, ok_from)),
    )
    manifest = {"alpha": exact_alpha((0.6, 0.4)), "offset": (), "findings": (finding, finding), **manifest}
    model = Model(Manifest(classes=("left", "right"), members=members, **manifest), files)
    write_model(with_self_test(model), "A card.\n", folder, overwrite=False)
    return folder
