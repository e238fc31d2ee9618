"""The result of an evaluation, and its JSON. A figure that these images cannot give is None.

With `per`, whatever is called an image here is an exam.
"""

from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import Any, Literal, get_type_hints

from ..images import Crop
from ..inference.exam import Per
from ..stats.intervals import Estimate

Scope = Literal["test", "set_aside", "held_out", "val", "all"]
Outcome = Literal["better", "no worse", "undecided", "worse"]
Matrix = tuple[tuple[int, ...], ...]  # a row for each true class, and a column for each answer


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
    ok_rate: Estimate | None  # of the class's images
    ok_accuracy: Estimate | None  # of the class's images that are ok
    wrong_ok: int  # the class's images that are ok with another label


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    """What would happen if every image from a probability of `threshold` were called positive."""

    target: str
    threshold: float
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate | None
    npv: Estimate | None


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The figures of some images, unfamiliar ones too.

    For a model of findings they are over all answers with a known truth, in the classes absent and present.
    """

    images: int
    patients: int  # an image of no known patient counts as one

    accuracy: Estimate
    balanced_accuracy: Estimate
    auc: Estimate | None
    calibration_error: Estimate
    classes: tuple[ClassFigures, ...]
    confusion: Matrix
    confusion_by_status: dict[str, Matrix]

    ok_rate: Estimate
    uncertain_rate: Estimate
    unfamiliar_rate: Estimate | None  # None if the model has no such check
    ok_accuracy: Estimate | None
    ok_balanced_accuracy: Estimate | None
    wrong_ok: int

    # These need a positive class.
    positive: str | None = None
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None
    positive_images: int | None = None
    positive_patients: int | None = None
    cleared: int | None = None  # positive images that came back ok and negative
    cleared_patients: int | None = None  # those with at least one such image
    cleared_rate: Estimate | None = None
    prevalence: float | None = None  # at which the predictive values hold
    ppv: Estimate | None = None
    npv: Estimate | None = None
    ok_ppv: Estimate | None = None
    ok_npv: Estimate | None = None
    operating_points: tuple[OperatingPoint, ...] = ()

    findings: "tuple[FindingFigures, ...] | None" = None  # those that have a known truth in some image


@dataclass(frozen=True, kw_only=True)
class FindingFigures(Figures):
    name: str


@dataclass(frozen=True, kw_only=True)
class Shortfall:
    """A figure that is clearly lower in a subgroup than in the other images."""

    figure: str
    finding: str | None
    value: float
    others: float
    p_value: float  # corrected for the number of tests on the column


@dataclass(frozen=True, kw_only=True)
class Subgroup(Figures):
    column: str
    value: str
    worse: tuple[Shortfall, ...]


@dataclass(frozen=True, kw_only=True)
class Contender:
    """A member, the full sum or the cascade, against the primary."""

    name: str
    accuracy: Estimate
    balanced_accuracy: Estimate
    mended: int
    made: int
    p_value: float


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One figure of two models on the same images."""

    figure: str
    old: float
    new: float
    change: float
    change_interval: tuple[float, float]
    outcome: Outcome | None  # None for a figure that the verdict does not rest on


@dataclass(frozen=True, kw_only=True)
class Changed:
    """An answer whose label or status differs between two models."""

    path: str
    frame: int | None
    finding: str | None
    true_label: str
    old_label: str
    old_status: str
    new_label: str
    new_status: str


@dataclass(frozen=True, kw_only=True)
class Against:
    """The evaluated model, which is the new one, against an old one."""

    model: str  # the old one's hash
    images: int
    left_out: int  # those that the old model was fitted on, cannot read, or has no class for
    tolerance: float
    differences: tuple[Difference, ...]
    worse_classes: tuple[str, ...]  # those that the new model clearly finds less often
    mended: int
    made: int
    p_value: float
    outcome: Outcome
    no_worse: bool
    verdict: str
    changed: tuple[Changed, ...]  # new errors that are ok come first


@dataclass(frozen=True)
class Unreadable:
    path: str  # relative to the set
    error: str


@dataclass(frozen=True, kw_only=True)
class Evaluation(Figures):
    """Every figure is over the `images` that could be read, and that the model was not fitted on."""

    scope: Scope
    per: Per | None
    lead_finding: str | None  # the one that `positive` named, whose figures the tables open with
    notes: tuple[str, ...]  # which images these are, and what to know before trusting the figures
    left_out: int  # images that the model was fitted on, with their patients' other images and their copies
    overlap: int  # images with an identical file or the same group in a split that was not scored
    unreadable: tuple[Unreadable, ...]

    intended_use: str
    promised_ok_accuracy: float | None
    promise_kept: bool | None  # None where the interval leaves it open, or nothing was promised
    promise: tuple[str, ...]  # in sentences
    all_ok_rate: Estimate  # of images; for findings, those whose every finding is ok

    subgroups: tuple[Subgroup, ...]
    against: Against | None

    # The members work on single images, so with `per` these are empty.
    primary_accuracy: Estimate | None = None
    comparison: tuple[Contender, ...] = ()
    verdict: str = ""
    early_exit_rate: Estimate | None = None
    differ_from_full_sum: int | None = None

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
        """The JSON. An estimate `x` becomes the number `x` and the pair `x_interval`."""
        return _record(self)


def _record(result: Any) -> dict[str, Any]:
    record: dict[str, Any] = {}
    kind: type = type(result)
    for field in fields(result):
        value = getattr(result, field.name)
        if field.name not in _estimates(kind):
            record[field.name] = _plain(value)
        elif value is None:
            record[field.name] = None
            record[f"{field.name}_interval"] = None
        else:
            record[field.name] = value.value
            record[f"{field.name}_interval"] = [value.low, value.high]
    return record


@cache
def _estimates(kind: type) -> set[str]:
    """The fields that hold an estimate, which have an interval in the JSON even when they are None."""
    return {name for name, hint in get_type_hints(kind).items() if hint in (Estimate, Estimate | None)}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return _record(value) if is_dataclass(value) else value
