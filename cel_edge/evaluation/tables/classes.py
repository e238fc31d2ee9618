"""The tables of one head: its positive class, its classes and its confusion matrices."""

from collections.abc import Sequence

from ...text import counted
from ..results import Figures
from .cells import Count, Row, Table, decimal, percent, plain_decimal, plain_percent

# With more classes a matrix fits neither a terminal nor a page, and the commonest errors take its place.
_MATRIX_CLASSES = 20
_NAMED_COLUMNS = 48  # characters of class names, beyond which the matrix's columns are numbered

BY_STATUS = (
    "This is what an app would get. Blue is right and ok, red is wrong and ok, and grey is left to a person."
)


def screening(figures: Figures, name: str, unit: str) -> Table:
    """The headline of a head that has a positive class, which is called `name`."""
    assert figures.prevalence is not None and figures.positive_images is not None
    at = f"at a prevalence of {plain_percent(figures.prevalence)}"
    rows: list[Row] = [
        ("Sensitivity", percent(figures.sensitivity)),
        ("Specificity", percent(figures.specificity)),
        ("Missed and ok", percent(figures.cleared_rate)),
        ("PPV", percent(figures.ppv)),
        ("NPV", percent(figures.npv)),
        ("PPV when ok", percent(figures.ok_ppv)),
        ("NPV when ok", percent(figures.ok_npv)),
    ]
    positives = counted(figures.positive_images, f"positive {unit}")
    cleared = f"{figures.cleared:,} of {positives} came back ok and negative"
    if figures.positive_patients != figures.positive_images:
        cleared += f", from {figures.cleared_patients:,} of {figures.positive_patients:,} patients"
    return Table(
        f"Positive: {name}",
        ("Figure", "Value"),
        rows,
        f"Sensitivity is the share of positive {unit}s that are found, and specificity the share of the "
        "others that are called negative, whatever their status. “Missed and ok” is the share of the "
        "positive ones that an app would clear. PPV and NPV are the chances that a positive and a negative "
        "answer are right.",
        remarks=(f"{cleared}.", f"Predictive values are {at}."),
        cards=True,
    )


def operating_points(figures: Figures, name: str) -> Table:
    rows = [
        (
            point.target.capitalize(),
            plain_decimal(point.threshold),
            *map(percent, (point.sensitivity, point.specificity, point.ppv, point.npv)),
        )
        for point in figures.operating_points
    ]
    return Table(
        f"Other operating points for {name}",
        ("At least", "From probability", "Sensitivity", "Specificity", "PPV", "NPV"),
        rows,
        "What the model would give if it answered positive from another probability. Each threshold was "
        "chosen on these very images, so the figures are optimistic. To move a model, use cel-edge tune on "
        "other images.",
    )


def by_class(figures: Figures, unit: str) -> Table:
    rows = [
        (
            each.name,
            f"{each.images:,}",
            *map(percent, (each.sensitivity, each.specificity, each.precision)),
            decimal(each.auc),
        )
        for each in figures.classes
    ]
    return Table(
        "By class",
        ("Class", f"{unit.capitalize()}s", "Sensitivity", "Specificity", "Precision", "AUC"),
        rows,
        "Each class against the rest. Sensitivity is the share of the class that is found, and specificity "
        "the share of the rest that is not given its name. Precision is the share of its answers that are "
        "right, and changes with how common the class is.",
    )


def ok_by_class(figures: Figures) -> Table:
    rows = [
        (
            each.name,
            *map(percent, (each.ok_rate, each.ok_accuracy, each.ok_sensitivity)),
            f"{each.wrong_ok:,}",
        )
        for each in figures.classes
    ]
    return Table(
        "Status ok by class",
        ("True class", "Status ok", "Right when ok", "Found and ok", "Wrong and ok"),
        rows,
        "A good overall figure can hide one class that is given up. “Found and ok” is sensitivity with "
        "uncertain and unfamiliar results counted as missed.",
    )


def confusion(figures: Figures) -> Table:
    if len(figures.classes) > _MATRIX_CLASSES:
        return _commonest_errors(figures)
    names, columns = _headings(figures)
    rows: list[Row] = [
        (names[true], *_counts(row, true, figures.classes[true].images))
        for true, row in enumerate(figures.confusion)
    ]
    return Table(
        "Confusion matrix",
        ("True ↓  Answer →", *columns),
        rows,
        "Each row is a true class and each column an answer, whatever its status. Blue is right and red is "
        "wrong; a deeper colour is a larger share of the row.",
        matrix=True,
    )


def confusion_by_status(figures: Figures) -> Table | None:
    if len(figures.classes) > _MATRIX_CLASSES:
        return None
    names, columns = _headings(figures)
    return Table(
        "Confusion matrix by status",
        ("True ↓  Result →", *(f"ok {column}" for column in columns), "uncertain", "unfamiliar"),
        status_rows(figures, names),
        BY_STATUS,
        matrix=True,
    )


def status_rows(figures: Figures, names: Sequence[str]) -> list[Row]:
    """For each true class: its ok results by answer, and then its uncertain and unfamiliar ones."""
    rows: list[Row] = []
    for true, name in enumerate(names):
        images = figures.classes[true].images
        ok = _counts(figures.confusion_by_status["ok"][true], true, images)
        withheld = (sum(figures.confusion_by_status[status][true]) for status in ("uncertain", "unfamiliar"))
        rows.append((name, *ok, *(Count(count, count / max(images, 1), None) for count in withheld)))
    return rows


def _counts(row: Sequence[int], true: int, images: int) -> list[Count]:
    return [Count(count, count / max(images, 1), said == true) for said, count in enumerate(row)]


def _headings(figures: Figures) -> tuple[list[str], list[str]]:
    """Of a matrix's rows and of its columns."""
    names = [each.name for each in figures.classes]
    if sum(map(len, names)) <= _NAMED_COLUMNS:
        return names, names
    numbers = [f"#{number}" for number in range(1, len(names) + 1)]
    return [f"{number} {name}" for number, name in zip(numbers, names, strict=True)], numbers


def _commonest_errors(figures: Figures) -> Table:
    names = [each.name for each in figures.classes]
    errors = [
        (count, true, said)
        for true, row in enumerate(figures.confusion)
        for said, count in enumerate(row)
        if count and true != said
    ]
    errors.sort(key=lambda error: -error[0])
    ok = figures.confusion_by_status["ok"]
    rows = [
        (names[true], names[said], f"{count:,}", f"{ok[true][said]:,}")
        for count, true, said in errors[:_MATRIX_CLASSES]
    ]
    return Table(
        "Commonest errors",
        ("True class", "Answer", "Errors", "Of those, ok"),
        rows,
        "The classes that are most often mistaken for another. The JSON has the whole confusion matrix.",
    )
