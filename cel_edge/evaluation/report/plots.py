"""The report's plots, as SVG.

No class name enters a plot: matplotlib would read `$` as mathematics, and its font lacks most scripts. The
page writes each legend instead. Figures are made without pyplot, so a host app's own plots are not touched.
"""

import io
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...arrays import Floats
from ...stats.metrics import BINS, bins
from ...stats.roc import roc
from ..graded import Graded, Workings
from ..results import Evaluation
from . import curves
from .subjects import subjects_of

_BLUE = "#1f5fa8"
_RED = "#c2452d"
_GREY = "#9aa5b1"
_INK = "#1f2933"
_CLASS_COLOURS = (
    _BLUE,
    "#e08a00",
    "#1b8a6b",
    _RED,
    "#7d55b0",
    "#56a8d8",
    "#8a5a3c",
    "#d46fa8",
    "#8a8f1c",
    _INK,
)


@dataclass(frozen=True)
class Plot:
    svg: bytes
    legend: tuple[tuple[str, str], ...]  # a colour and its meaning


def draw_plots(result: Evaluation, graded: Graded, workings: Workings | None) -> dict[str, Plot]:
    """By name. A plot that these images or this model cannot give is left out."""
    plots = {"reliability": _reliability(graded), "risk": _risk(result, graded)}
    if result.auc:
        plots["roc"] = _roc(result, graded)
    if workings:
        # One finding's margin does not decide an early exit, since every finding must reach α.
        exits = len(workings.members_said) > 1 and not result.findings
        alpha = result.alpha if exits else None
        primary_wrong = workings.members_said[0] != graded.labels
        counted = "Answers" if result.findings else "Images"
        plots["margins"] = _margins(workings.primary_margin, counted, _BLUE, alpha)
        plots["errors"] = _margins(
            workings.primary_margin[primary_wrong], "The primary's errors", _RED, alpha
        )
        if exits:
            plots["cost"] = _cost(result, graded, workings)
    return plots


def _axes(x_label: str, y_label: str, x_percent: bool = True, y_percent: bool = True) -> Axes:
    axes = Figure(figsize=(4.4, 2.7)).add_axes((0.18, 0.17, 0.78, 0.8))
    axes.set_xlabel(x_label, fontsize=9.5, color=_INK)
    axes.set_ylabel(y_label, fontsize=9.5, color=_INK)
    axes.set_xlim(-0.02, 1.02)
    axes.tick_params(labelsize=8.5, color=_GREY, labelcolor=_INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_GREY)
    axes.grid(color="#e8ecf0")
    axes.set_axisbelow(True)
    for axis, as_percent in ((axes.xaxis, x_percent), (axes.yaxis, y_percent)):
        if as_percent:
            axis.set_major_formatter(PercentFormatter(1))
    return axes


def _finish(axes: Axes, *legend: tuple[str, str]) -> Plot:
    buffer = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return Plot(buffer.getvalue(), legend)


def _margins(margins: Floats, counted: str, colour: str, alpha: float | None) -> Plot:
    axes = _axes("The primary's margin", counted, x_percent=False, y_percent=False)
    counts = np.bincount(bins(margins), minlength=BINS)
    bars = axes.bar((np.arange(BINS) + 0.5) / BINS, counts, 0.9 / BINS, color=colour)
    axes.bar_label(bars, [f"{count:,}" if count else "" for count in counts], fontsize=7.5, color=_INK)
    axes.set_ylim(0, max(counts.max(), 1) * 1.1)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=(1, 2, 5, 10), integer=True))
    if alpha is None:
        return _finish(axes)
    axes.axvspan(alpha, 1, color=_GREY, alpha=0.25, linewidth=0, zorder=0)
    return _finish(axes, ("#dde1e6", f"Early exit, from α = {alpha:.3g}"))


def _roc(result: Evaluation, graded: Graded) -> Plot:
    axes = _axes("1 − specificity", "Sensitivity")
    axes.plot((0, 1), (0, 1), "--", color=_GREY, lw=1)
    subjects = subjects_of(result, graded)
    ranked = sorted((each.figures.auc.value, at) for at, each in enumerate(subjects) if each.figures.auc)
    shown = sorted(at for _, at in ranked[: len(_CLASS_COLOURS)])
    legend = []
    for at, colour in zip(shown, _CLASS_COLOURS, strict=False):
        subject = subjects[at]
        figures = subject.figures
        assert figures.sensitivity and figures.specificity
        head = graded.where(graded.heads == subject.head)
        false_rates, true_rates, _ = roc(head.probabilities[:, subject.label], head.labels == subject.label)
        axes.plot(false_rates, true_rates, color=colour, lw=1.3)
        axes.plot(1 - figures.specificity.value, figures.sensitivity.value, "o", color=colour, ms=5)
        legend.append((colour, subject.name))
    return _finish(axes, *legend)


def _reliability(graded: Graded) -> Plot:
    axes = _axes("Confidence", "Accuracy")
    axes.plot((0, 1), (0, 1), "--", color=_GREY, lw=1)
    for confidence, accuracy in curves.reliability(graded):
        axes.plot((confidence, confidence), (accuracy.low, accuracy.high), color=_BLUE, lw=1)
        axes.plot(confidence, accuracy.value, "o", color=_BLUE, ms=5)
    return _finish(axes)


def _risk(result: Evaluation, graded: Graded) -> Plot:
    axes = _axes("Share answered", "Errors among them")
    legend = []
    coverage, risk = curves.risk_coverage(graded.certainty, graded.right)
    axes.plot(coverage, risk, color=_BLUE, lw=1.5)
    if result.ok_accuracy:
        axes.plot(result.ok_rate.value, 1 - result.ok_accuracy.value, "o", color=_RED, ms=6)
        legend.append((_RED, "Only status ok"))
    top = max(axes.get_ylim()[1], 0.01) if risk.any() else 0.01
    axes.set_ylim(-0.03 * top, top)
    return _finish(axes, *legend)


def _cost(result: Evaluation, graded: Graded, workings: Workings) -> Plot:
    assert result.early_exit_rate
    axes = _axes("Images that run the complements", "Accuracy")
    cost, accuracy = curves.accuracy_by_cost(graded.labels, workings)
    axes.plot(cost, accuracy, color=_BLUE, lw=1.5)
    axes.plot(1 - result.early_exit_rate.value, result.accuracy.value, "o", color=_RED, ms=6)
    # Never closer than the interval, or a difference of one image would fill the plot.
    low = min(accuracy.min(), result.accuracy.low)
    high = max(accuracy.max(), result.accuracy.high)
    axes.set_ylim(low - (high - low) / 25, high + (high - low) / 25)
    return _finish(axes, (_RED, "As evaluated"))
