"""How a model knows its own training set again, and which of those images it did not train on."""

import numpy as np
from numpy.typing import NDArray

from ..arrays import Indices
from ..model.manifest import Manifest
from . import Survey, fingerprint


def _outside_test(survey: Survey) -> tuple[str, Indices]:
    """The fingerprint of the images outside the test split, and their indices in an order that names lack."""
    samples = survey.samples
    digests = survey.digests
    order = sorted(
        (index for index, sample in enumerate(samples) if sample.split != "test"),
        key=lambda index: (digests[index], samples[index].label),
    )
    return fingerprint([samples[i] for i in order], [digests[i] for i in order]), np.array(order, np.intp)


def record_held_out(survey: Survey, validation: Indices) -> tuple[str, bytes]:
    """The `fingerprint` and `held_out` of a manifest."""
    mark, order = _outside_test(survey)
    return mark, np.packbits(np.isin(order, validation)).tobytes()


def find_held_out(manifest: Manifest, survey: Survey) -> NDArray[np.intp] | None:
    """If this is the model's training set, the indices of its validation images; otherwise None."""
    mark, order = _outside_test(survey)
    if manifest.training is None or manifest.training.fingerprint != mark:
        return None
    bits = np.unpackbits(np.frombuffer(manifest.training.held_out, np.uint8), count=len(order))
    return np.sort(order[bits.astype(bool)])
