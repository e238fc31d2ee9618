"""The result of an evaluation, and its JSON. A figure that these images cannot give is None."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from ..images import Crop
from ..stats.intervals import Estimate
from .selection import Scope


@dataclass(frozen=True, kw_only=True)
class ClassFigures:
    """One class against the rest."""

    name: str
    images: int
    sensitivity: Estimate | None
    specificity: Estimate | None
    precision: Estimate | None
    auc: Estimate | None
    ok_sensitivity: Estimate | None  # with uncertain and unfamiliar images counted as missed


@dataclass(frozen=True, kw_only=True)
class Contender:
    """A member, the full sum or the cascade, against the primary."""

    name: str
    accuracy: Estimate
    balanced_accuracy: Estimate
    mended: int
    made: int
    p_value: float


@dataclass(frozen=True)
class Unreadable:
    path: str  # relative to the set
    error: str


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Every figure is over the `images` that could be read, unfamiliar ones too."""

    scope: Scope
    notes: tuple[str, ...]  # which images these are, and what to know before trusting the figures
    images: int
    patients: int  # an image of no known patient counts as one
    overlap: int  # images with an identical file or the same group in a split that was not scored
    unreadable: tuple[Unreadable, ...]

    accuracy: Estimate
    primary_accuracy: Estimate
    balanced_accuracy: Estimate
    auc: Estimate | None
    calibration_error: Estimate
    classes: tuple[ClassFigures, ...]
    confusion: tuple[tuple[int, ...], ...]  # a row for each true class, in the order of `classes`

    comparison: tuple[Contender, ...]
    verdict: str
    early_exit_rate: Estimate
    differ_from_full_sum: int

    ok_rate: Estimate
    uncertain_rate: Estimate
    unfamiliar_rate: Estimate | None  # None if the model has no such check
    ok_accuracy: Estimate | None

    model: str
    fingerprint: str  # of the images that were scored, with their labels
    alpha: float | None
    exact: bool
    uncertain_below: float
    bits: int | None
    crop: Crop | None
    provider: str
    versions: dict[str, str]

    def as_dict(self) -> dict[str, Any]:
        """What `evaluate --json` prints. An estimate `x` becomes the number `x` and the pair `x_interval`."""
        return _record(self)


def _record(result: Any) -> dict[str, Any]:
    record = {}
    for field in fields(result):
        value = getattr(result, field.name)
        if field.type in (Estimate, Estimate | None):
            record[field.name] = value and value.value
            record[f"{field.name}_interval"] = value and [value.low, value.high]
        else:
            record[field.name] = _plain(value)
    return record


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return _record(value) if is_dataclass(value) else value
