"""The tables that compare: subgroups with each other, a model with another, and members with the primary."""

from collections.abc import Iterator, Sequence

from ...text import counted
from ..measures.against import FIGURE_NAMES
from ..results import Against, Difference, Evaluation, Figures, Subgroup
from .cells import NONE, Cell, Row, Table, decimal, percent, plain_percent

_CHANGES_SHOWN = 20


def subgroups(groups: Sequence[Subgroup], finding: str | None, unit: str) -> Table:
    """For the subgroups of one column. With a `finding`, the figures are that finding's."""
    rows: list[Row] = []
    for group in groups:
        chosen = [group] if finding is None else [f for f in group.findings or () if f.name == finding]
        rows += [(group.value, f"{figures.images:,}", *_subgroup_cells(figures)) for figures in chosen]
    leading = ("Sensitivity", "Specificity") if groups[0].positive else ("Accuracy", "Balanced accuracy")
    about = (
        "A subgroup is pointed out if a figure is lower than in the other images by more than chance "
        "explains, allowing for the number of tests. A small subgroup can be worse without that showing."
    )
    if finding is None and groups[0].findings:
        about += " The figures are over all findings, and the tests are of each finding."
    return Table(
        f"By {groups[0].column}" + (f", for {finding}" if finding else ""),
        ("Subgroup", f"{unit.capitalize()}s", *leading, "AUC", "Status ok", "Right when ok"),
        rows,
        about,
        remarks=tuple(shortfalls(groups)),
    )


def _subgroup_cells(figures: Figures) -> tuple[str | Cell, ...]:
    leading = (figures.sensitivity, figures.specificity)
    if not figures.positive:
        leading = (figures.accuracy, figures.balanced_accuracy)
    return (
        *map(percent, leading),
        decimal(figures.auc),
        percent(figures.ok_rate),
        percent(figures.ok_accuracy),
    )


def shortfalls(groups: Sequence[Subgroup]) -> Iterator[str]:
    for group in groups:
        for worse in group.worse:
            figure = FIGURE_NAMES[worse.figure] + (f" for {worse.finding}" if worse.finding else "")
            yield (
                f"Clearly worse where {group.column} is {group.value}: {figure} is "
                f"{plain_percent(worse.value)}, against {plain_percent(worse.others)} elsewhere (p = "
                f"{worse.p_value:.2g})."
            )


def against(other: Against, unit: str) -> Table:
    paired = (
        f"On {counted(other.images, unit)}, the new model mends {other.mended:,} of the old one's errors and "
        f"makes {other.made:,} (p = {other.p_value:.2g})."
    )
    return Table(
        f"Against the old model, {other.model}",
        ("Figure", "Old", "New", "Change", "The new one is"),
        [_difference(difference) for difference in other.differences],
        "Both models answered the same images. The verdict rests on the rows with an outcome: a figure is no "
        "worse if the interval of its change rules out a loss beyond the tolerance. The shares of ok results "
        "weigh each class equally, and p is from a paired sign test by patient.",
        remarks=(other.verdict, paired),
    )


def _difference(difference: Difference) -> Row:
    name = FIGURE_NAMES[difference.figure]
    low, high = difference.change_interval
    if difference.figure == "auc":
        values = (f"{difference.old:.3f}", f"{difference.new:.3f}")
        change = Cell(f"{difference.change:+.3f}", f"{low:+.3f} to {high:+.3f}")
    else:
        values = (plain_percent(difference.old), plain_percent(difference.new))
        change = Cell(f"{100 * difference.change:+.1f}", f"{100 * low:+.1f} to {100 * high:+.1f}")
        name = name.capitalize()
    return (name, *values, change, difference.outcome or NONE)


def changed(other: Against) -> Table:
    rows = [
        (
            each.path if each.frame is None else f"{each.path}, frame {each.frame}",
            f"{each.finding} {each.true_label}" if each.finding else each.true_label,
            f"{each.old_status} {each.old_label}",
            f"{each.new_status} {each.new_label}",
        )
        for each in other.changed[:_CHANGES_SHOWN]
    ]
    remarks = []
    if len(other.changed) > len(rows):
        remarks.append(f"These are the first {len(rows)} of {len(other.changed):,}. The JSON has them all.")
    return Table(
        "Results that changed",
        ("Path", "True label", "Old result", "New result"),
        rows,
        "The new model's errors come first, and first among them those that are ok.",
        remarks=remarks,
        text=True,
        private=True,
    )


def members(result: Evaluation) -> Table:
    rows: list[Row] = []
    for at, each in enumerate(result.comparison):
        test = (f"{each.mended:,}", f"{each.made:,}", f"{each.p_value:.2g}") if at else (NONE, NONE, NONE)
        rows.append((each.name.capitalize(), percent(each.accuracy), percent(each.balanced_accuracy), *test))
    exits = (
        f"Early exits: {percent(result.early_exit_rate)}. "
        f"Labels that differ from the full sum's: {result.differ_from_full_sum:,}."
    )
    return Table(
        "Members and cascade",
        ("Answer of", "Accuracy", "Balanced accuracy", "Errors mended", "Errors made", "p"),
        rows,
        "The full sum weighs every member on every image. The cascade, which is what runs in use, lets the "
        "primary answer alone from a margin of α. Errors are mended or made against the primary, and p is "
        "from a paired sign test by patient. A complement learns the hard images, so alone it may do badly.",
        remarks=(result.verdict, exits),
    )
