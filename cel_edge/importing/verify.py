"""Turn a network into a member that is shown to give the network's own answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import helper

from ..arrays import Floats
from ..errors import ModelError
from ..images import Pixels
from ..inference.self_test import synthetic_pictures
from ..inference.sessions import Session
from ..model.cascade import softmax
from ..model.manifest import LOGITS
from ..model.summary_output import with_summary
from .description import Description
from .scores import Meaning, meaning_of
from .source import Source, no_classifier
from .wrapping import wrap

_TOLERANCE = 1e-4  # in a probability, or as a share of the largest logit
_COARSE_TOLERANCE = 0.02  # in half precision or INT8


class Verified(NamedTuple):
    content: bytes
    meaning: Meaning
    one_by_one: bool  # whether it must run a batch one image at a time


def verified_member(
    source: Source, description: Description, order: Sequence[int], primary: bool
) -> Verified:
    """`order` gives the place among the network's classes of each of the model's."""
    spec = description.pixels
    pictures = synthetic_pictures(spec.size, spec.channels == 1)
    pictures = pictures.reshape(-1, spec.size, spec.size, spec.channels)
    scores = _own_scores(source, description, pictures)
    meaning = meaning_of(source.name, description, scores)
    expected = meaning.in_order(meaning.probabilities(scores), order)
    cause = ""
    for one_by_one in (False, True) if source.batch in (None, 1) else (False,):
        content = wrap(source, description, meaning, order, one_by_one=one_by_one)
        if primary:
            content = with_summary(content)
        try:
            gap = _gap(Session(content, "the wrapped network"), pictures, expected)
        except ModelError as error:
            cause = str(error)
            continue
        if gap <= (_COARSE_TOLERANCE if source.coarse else _TOLERANCE):
            return Verified(content, meaning, one_by_one)
        cause = f"its outputs move by {gap:.2g}"
    raise ModelError(
        f"{source.name}: does not repeat its answers as a member ({cause}); "
        "export it in evaluation mode, with a free batch or a batch of 1"
    )


def _gap(session: Session, pictures: Pixels, expected: Floats) -> float:
    """How far a member is from `expected`, which is images × heads × classes."""
    together = session.run([pictures], [LOGITS])[LOGITS]
    alone = np.concatenate([session.run([each[None]], [LOGITS])[LOGITS] for each in pictures])
    shape = (len(pictures), expected[0].size)
    if not together.shape == alone.shape == shape or not np.isfinite([together, alone]).all():
        return 1.0
    # In logits, since probabilities near 0 and 1 would hide that a batch's pictures affect each other.
    mixing = np.abs(together - alone).max() / max(np.abs(alone).max(), 1)
    return float(max(mixing, np.abs(softmax(alone.reshape(expected.shape)) - expected).max()))


def _own_scores(source: Source, description: Description, pictures: Pixels) -> Floats:
    """The untouched network's outputs, images × scores, for each picture alone."""
    values = pictures[..., ::-1] if description.channels == "bgr" else pictures
    mean = np.array(description.mean, np.float32)
    std = np.array(description.std, np.float32)
    inputs = (values / np.float32(255 / description.scale) - mean) / std
    if description.layout == "nchw":
        inputs = inputs.transpose(0, 3, 1, 2)
    inputs = inputs.astype(helper.tensor_dtype_to_np_dtype(source.input_type))
    session = Session(source.content, source.name)
    batch = source.batch or 1
    outputs = [session.run([np.stack([each] * batch)], [source.output])[source.output] for each in inputs]
    # A single score often has its axes squeezed away.
    rows = [np.atleast_1d(output) for output in outputs]
    first = rows[0]
    if len(first) != batch or first[0].size != max(first.shape[1:], default=1) or first.dtype.kind != "f":
        raise no_classifier(
            source.name, f"its output has the shape {first.shape}, and is no row of class scores"
        )
    scores = np.stack([row[0].ravel() for row in rows]).astype(np.float64)
    if scores.shape[1] == 1 and source.ends_in_softmax:
        raise no_classifier(source.name, "it takes the softmax of a single score, which is always 1")
    if not np.isfinite(scores).all():
        raise ModelError(
            f"{source.name}: gives values that are not finite; check `scale=`, `mean=` and `std=`"
        )
    return scores
