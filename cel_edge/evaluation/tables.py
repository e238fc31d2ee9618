"""An evaluation as tables of text, which the terminal and the report both show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..stats.intervals import Estimate
from ..text import counted
from .results import Evaluation

NONE = "–"

# With more classes a matrix fits neither a terminal nor a page, and the commonest errors take its place.
_MATRIX_CLASSES = 20
_NAMED_COLUMNS = 48  # characters of class names, beyond which the matrix's columns are numbered


@dataclass(frozen=True)
class Cell:
    """An estimate in words."""

    figure: str
    interval: str

    def __str__(self) -> str:
        return f"{self.figure} ({self.interval})"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    matrix: bool = False


def _digits(value: float, scale: int, places: int) -> str:
    """With as many more places as keep a figure that is short of perfect from looking perfect."""
    while 0 < value < 1 and round(value * scale, places) in (0, scale) and places < 6:
        places += 1
    return f"{value * scale:.{places}f}"


def _cell(scale: int, places: int, unit: str) -> Callable[[Estimate | None], str | Cell]:
    def cell(estimate: Estimate | None) -> str | Cell:
        if estimate is None:
            return NONE
        value, low, high = (_digits(v, scale, places) for v in (estimate.value, estimate.low, estimate.high))
        return Cell(value + unit, f"{low}–{high}")

    return cell


percent, decimal = _cell(100, 1, "%"), _cell(1, 3, "")


def headline(result: Evaluation) -> str:
    images = counted(result.images, "image")
    if result.patients == result.images:
        return f"{images}. Intervals are 95%, and take each image to be of a different patient."
    return f"{images} of {counted(result.patients, 'patient')}. Intervals are 95%, by patient."


def overall(result: Evaluation) -> Table:
    rows = [
        ("Accuracy", percent(result.accuracy)),
        ("Balanced accuracy", percent(result.balanced_accuracy)),
        ("AUC", decimal(result.auc)),
        ("Calibration error", percent(result.calibration_error)),
    ]
    return Table("Overall", ("Figure", "All images"), rows)


def statuses(result: Evaluation) -> Table:
    rows = [
        ("Status ok", percent(result.ok_rate)),
        ("Uncertain", percent(result.uncertain_rate)),
        ("Unfamiliar", percent(result.unfamiliar_rate) if result.unfamiliar_rate else "not checked"),
        ("Accuracy when ok", percent(result.ok_accuracy)),
        ("Unreadable images", f"{len(result.unreadable):,}"),
    ]
    return Table("Answered and withheld", ("Figure", "Value"), rows)


def by_class(result: Evaluation) -> Table:
    header = ("Class", "Images", "Sensitivity", "Specificity", "Precision", "AUC", "Found and ok")
    rows = [
        (
            c.name,
            f"{c.images:,}",
            *map(percent, (c.sensitivity, c.specificity, c.precision)),
            decimal(c.auc),
            percent(c.ok_sensitivity),
        )
        for c in result.classes
    ]
    return Table("By class", header, rows)


def confusion(result: Evaluation) -> Table:
    names, counts = [c.name for c in result.classes], result.confusion
    if len(names) > _MATRIX_CLASSES:
        pairs = [(n, true, said) for true, row in enumerate(counts) for said, n in enumerate(row)]
        errors = sorted((pair for pair in pairs if pair[0] and pair[1] != pair[2]), key=lambda pair: -pair[0])
        listing = [(names[true], names[said], f"{n:,}") for n, true, said in errors[:_MATRIX_CLASSES]]
        return Table("Commonest errors", ("True class", "Answer", "Images"), listing)
    columns = names
    if sum(map(len, names)) > _NAMED_COLUMNS:
        columns = [f"#{number}" for number in range(1, len(names) + 1)]
        names = [f"{number} {name}" for number, name in zip(columns, names, strict=True)]
    rows = [(name, *(f"{n:,}" for n in row)) for name, row in zip(names, counts, strict=True)]
    return Table("Confusion matrix", ("True ↓  Answer →", *columns), rows, matrix=True)


def comparison(result: Evaluation) -> Table:
    rows = [
        (
            c.name.capitalize(),
            percent(c.accuracy),
            percent(c.balanced_accuracy),
            *((f"{c.mended:,}", f"{c.made:,}", f"{c.p_value:.2g}") if at else (NONE,) * 3),
        )
        for at, c in enumerate(result.comparison)
    ]
    header = ("Answer of", "Accuracy", "Balanced accuracy", "Errors mended", "Errors made", "p")
    return Table("Members and cascade", header, rows)


def exits(result: Evaluation) -> str:
    differing = f"Labels that differ from the full sum's: {result.differ_from_full_sum:,}."
    return f"Early exits: {percent(result.early_exit_rate)}. {differing}"


def trace(result: Evaluation) -> list[tuple[str, str]]:
    alpha = "none: every member runs"
    if result.alpha is not None:
        alpha = f"{result.alpha:.4g}, {'exact' if result.exact else 'not exact'}"
    reading = [(name, str(value)) for name, value in (("Bits", result.bits), ("Crop", result.crop)) if value]
    return [
        ("Model", result.model),
        ("Data", result.fingerprint),
        *reading,
        ("α", alpha),
        ("Uncertain", f"below a margin of {result.uncertain_below:.3f}"),
        ("Provider", result.provider),
        ("Versions", ", ".join(f"{name} {version}" for name, version in result.versions.items())),
    ]
