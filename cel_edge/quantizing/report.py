"""A judgement in words."""

from ..model import Model
from ..model.heads import has_sensitivity
from .judging import Judgement
from .selection import Selection

_FASTER = 1.05  # less is within the noise of a timing


def findings(model: Model, chosen: Selection, result: Judgement) -> list[str]:
    """What holds on any device, for the model's card."""
    old = result.original
    new = result.int8
    paired = result.comparison
    lines = [
        f"Calibrated on {len(chosen.calibration):,} images, "
        f"and judged on {result.images:,} others: {chosen.source}.",
        f"Accuracy: {new.accuracy:.1%}, from {old.accuracy:.1%}. "
        f"INT8 mended {paired.mended} errors and made {paired.made} (p = {paired.p_value:.2g}).",
        f"Balanced accuracy: {new.balanced_accuracy:.1%}, from {old.balanced_accuracy:.1%}.",
        f"Changed labels: {result.changed:,} ({result.changed / (result.images * len(model.heads)):.1%}).",
        f"Early exits: {new.early_exits:.1%}, from {old.early_exits:.1%}.",
        f"Uncertain: {new.uncertain:.1%}, from {old.uncertain:.1%}.",
        f"Status ok: {new.ok:.1%}, from {old.ok:.1%}. Wrong and ok: {new.wrong_ok:,}, from {old.wrong_ok:,}.",
    ]
    if model.manifest.unfamiliar:
        lines.append(f"Unfamiliar: {new.unfamiliar:.1%}, from {old.unfamiliar:.1%}.")
    lines.append(f"Size: {new.size / 1e6:.2f} MB, from {old.size / 1e6:.2f} MB.")
    if has_sensitivity(model.manifest) or not model.cascade.exact:
        lines.append(
            "The tuned offset and α are kept, but their targets were shown only for the original: "
            "run `cel-edge tune` on this model with the same targets."
        )
    return lines


def speed(result: Judgement) -> str:
    old, new = result.original.rate, result.int8.rate
    line = f"Speed on this CPU: {new:,.0f} images a second, from {old:,.0f} ({new / old:.2f}×)."
    return line if new >= _FASTER * old else f"{line} INT8 is not faster here; measure it on the device."
