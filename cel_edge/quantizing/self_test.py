"""The self-test of an INT8 model."""

import numpy as np

from ..inference.members import Members
from ..inference.providers import REFERENCE
from ..inference.self_test import all_logits, logit_scale, run_self_test, synthetic_pictures, with_self_test
from ..model import Model

_TRIALS = 8
_NUDGED = 32  # values in a picture, by one level
_HEADROOM = 2
_LEAST = 0.02
_MOST = 0.2


def with_int8_self_test(model: Model) -> Model:
    """Answers worked out in floating point, so that they inherit no fault of this CPU's integer kernels.

    A correct kernel still rounds the odd value the other way, and the layers after it spread that. The
    tolerance follows from how far the answers move when nudged pixels set off the same thing.
    """
    reference = Members(model, REFERENCE, 1)
    random = np.random.default_rng(0)
    pictures = synthetic_pictures(reference.synthetic_size, reference.grey)
    expected = all_logits(reference, pictures)
    nudges = random.random((_TRIALS, *pictures.shape)) < _NUDGED / pictures[0].size
    gaps = np.abs([all_logits(reference, pictures ^ nudge) - expected for nudge in nudges])
    moved = gaps.max(axis=(0, 2, 3)) / logit_scale(expected)
    model = with_self_test(model, reference, round(float(np.clip(_HEADROOM * moved.max(), _LEAST, _MOST)), 3))
    run_self_test(model, Members(model, "cpu", 1))
    return model
