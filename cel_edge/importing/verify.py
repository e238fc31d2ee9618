"""Turn a network into a member that is shown to give the network's own answers."""

from collections.abc import Sequence

import numpy as np
from onnx import helper

from ..arrays import Floats
from ..errors import ModelError, SettingError
from ..images import Pixels
from ..inference.self_test import synthetic_pictures
from ..inference.sessions import Session
from ..model.cascade import softmax
from ..model.manifest import LOGITS
from .description import Description
from .source import Source, no_classifier
from .wrapping import wrap

_TOLERANCE = 1e-4  # in a probability, or as a share of the largest logit
_COARSE_TOLERANCE = 0.02  # in half precision or INT8, where probabilities do not even sum to exactly 1


def proven_member(source: Source, description: Description, order: Sequence[int]) -> tuple[bytes, bool]:
    """The member's file, and whether it must run a batch one image at a time."""
    spec = description.pixels
    pictures = synthetic_pictures(spec.size, spec.channels == 1).reshape(
        -1, spec.size, spec.size, spec.channels
    )
    expected = _own_answers(source, description, pictures)
    cause = ""
    for one_by_one in (False, True) if source.batch in (None, 1) else (False,):
        content = wrap(source, description, order, one_by_one=one_by_one)
        try:
            gap = _gap(Session(content, "the wrapped network"), pictures, expected[:, order])
        except ModelError as error:
            cause = str(error)
            continue
        if gap <= (_COARSE_TOLERANCE if source.coarse else _TOLERANCE):
            return content, one_by_one
        cause = f"its outputs move by {gap:.2g}"
    raise ModelError(
        f"{source.name}: does not repeat its answers as a member ({cause}); "
        "export it in evaluation mode, with a free batch or a batch of 1"
    )


def _gap(session: Session, pictures: Pixels, expected: Floats) -> float:
    together = session.run([pictures], [LOGITS])[LOGITS]
    alone = np.concatenate([session.run([each[None]], [LOGITS])[LOGITS] for each in pictures])
    if not together.shape == alone.shape == expected.shape or not np.isfinite([together, alone]).all():
        return 1.0
    # In logits, since probabilities near 0 and 1 would hide that a batch's pictures affect each other.
    mixing = np.abs(together - alone).max() / max(np.abs(alone).max(), 1)
    return float(max(mixing, np.abs(softmax(alone) - expected).max()))


def _own_answers(source: Source, description: Description, pictures: Pixels) -> Floats:
    """The untouched network's probabilities, for each picture alone."""
    values = pictures[..., ::-1] if description.channels == "bgr" else pictures
    mean, std = np.array(description.mean, np.float32), np.array(description.std, np.float32)
    inputs = (values / np.float32(255 / description.scale) - mean) / std
    inputs = inputs.transpose(0, 3, 1, 2) if description.layout == "nchw" else inputs
    inputs = inputs.astype(helper.tensor_dtype_to_np_dtype(source.input_type))
    session, batch, classes = (
        Session(source.content, source.name),
        source.batch or 1,
        len(description.classes),
    )
    rows = [session.run([np.stack([each] * batch)], [source.output])[source.output] for each in inputs]
    shape = np.shape(rows[0])
    if (
        len(shape) < 2
        or shape[0] != batch
        or np.prod(shape[1:]) != max(shape[1:])
        or rows[0].dtype.kind != "f"
    ):
        raise no_classifier(source.name, f"its output has the shape {shape}, and is no row of class scores")
    scores = np.stack([row[0].ravel() for row in rows]).astype(np.float64)
    if scores.shape[1] == 1:
        raise no_classifier(source.name, "it gives one score; export it with a score for each class")
    if scores.shape[1] != classes:
        raise SettingError(f"{source.name}: gives {scores.shape[1]} scores, but {classes} classes are named")
    if not np.isfinite(scores).all():
        raise ModelError(f"{source.name}: gives values that are not finite; check --scale, --mean and --std")
    totals = scores.sum(axis=1, keepdims=True)
    are_probabilities = scores.min() >= 0 and np.abs(totals - 1).max() <= _COARSE_TOLERANCE
    if are_probabilities != (description.outputs == "probabilities"):
        raise SettingError(
            f"{source.name}: is said to give {description.outputs}, but its outputs "
            f"{'are' if are_probabilities else 'are not'} values from 0 to 1 that sum to 1; check --outputs"
        )
    return scores / totals if are_probabilities else softmax(scores)
