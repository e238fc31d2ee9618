"""The result for one image, or for an exam of several."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import Cause, CelEdgeError
from ..model.decision import Reason as Reason
from ..model.decision import Status as Status

# The fields that every row has, in their order.
FIELDS = (
    "path",
    "status",
    "label",
    "confidence",
    "primary_margin",
    "members_run",
    "probabilities",
    "error",
    "model",
    "distance",
)
# Those that a row has only where they apply.
_OPTIONAL_FIELDS = ("frame", "frames", "best")

# Why an exam is not ok although some of its frames may be: they differ, or too few of them are ok.
ExamReason = Literal["disagreement", "few_frames"]


@dataclass(frozen=True)
class Finding:
    """The answer for one finding. Act on `present` only when `status` is "ok"."""

    status: Status
    present: bool | None
    probability: float | None  # that it is present, were it present in half of all images
    heatmap: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    # In an exam: the file and the frame that show this finding best, which the heatmap belongs to.
    path: str | None = None
    frame: int | None = None
    reason: Reason | ExamReason | None = None  # why it is uncertain

    def as_dict(self) -> dict[str, Any]:
        return {"status": self.status, "present": self.present, "probability": self.probability}


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """Act on `label` only when `status` is "ok".

    "uncertain" has a label, but must go to a person. "unfamiliar" is unlike the training images, and has no
    label unless the classifier keeps it. "error" is unreadable, and `error` says why.
    A model of findings fills `findings` in place of `label`, `confidence` and `probabilities`.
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
    findings: dict[str, Finding] | None = field(default=None, hash=False)
    frame: int | None = None  # from 0, in a file of several frames; for an exam, its best frame
    frames: int | None = None  # how many an exam has
    best: str | None = None  # the file of the best frame, in an exam of several files
    reason: Reason | ExamReason | None = None  # why it is uncertain or unfamiliar
    cause: Cause | None = None  # of the error
    uid: str | None = None  # a DICOM file's SOPInstanceUID, when asked for
    study: str | None = field(default=None, repr=False)  # its StudyInstanceUID, when `uid` is asked for
    # When asked for: a square of values from 0 to 1, to be stretched over the picture.
    heatmap: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def failed(cls, path: str | None, error: CelEdgeError, model: str) -> "Prediction":
        return cls(path=path, status="error", error=str(error), cause=error.cause, model=model)

    def as_dict(self) -> dict[str, Any]:
        """The row that `predict` writes as JSON Lines."""
        row = {name: getattr(self, name) for name in FIELDS}
        for name in _OPTIONAL_FIELDS:
            if getattr(self, name) is not None:
                row[name] = getattr(self, name)
        if self.findings is not None:
            row["findings"] = {name: finding.as_dict() for name, finding in self.findings.items()}
        return row
