"""The result for one image."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Status = Literal["ok", "uncertain", "unfamiliar", "error"]


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """Act on `label` only when `status` is "ok".

    "uncertain" is close enough to refer to a person. "unfamiliar" is unlike the training images, and has no
    label unless the classifier keeps it. "error" is unreadable, and `error` names the cause.
    """

    path: str | None  # None for bytes and arrays
    status: Status
    label: str | None = None
    confidence: float | None = None
    primary_margin: float | None = None
    members_run: int = 0
    probabilities: dict[str, float] | None = field(default=None, hash=False)
    error: str | None = None
    model: str  # a short hash of the manifest
    distance: float | None = None  # from the training images; over 1 is unfamiliar
    uid: str | None = None  # a DICOM file's SOPInstanceUID, when asked for
    # When asked for: a square of values from 0 to 1, to be stretched over the picture.
    heatmap: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
