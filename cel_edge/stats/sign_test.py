"""Whether one set of answers is better than another on the same images."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Indices, Mask
from .binomial import cumulative

SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Comparison:
    mended: int  # errors of the baseline that the other gets right
    made: int  # the reverse
    p_value: float
    better: bool  # whether more patients gained than lost

    @property
    def verdict(self) -> str:
        """One plain sentence, where the baseline is the primary and the other is the cascade."""
        effect = "made no difference that chance could not explain"
        if self.p_value < SIGNIFICANT:
            effect = "helped" if self.better else "did harm"
        counts = f"they mended {self.mended} of the primary's errors and made {self.made}"
        return f"The complements {effect}: {counts} (p = {self.p_value:.2g})."


def compare(baseline_right: Mask, right: Mask, patients: Indices) -> Comparison:
    """A two-sided sign test over patients. With an image for each patient, it is McNemar's exact test."""
    gains = right.astype(int) - baseline_right
    by_patient = np.bincount(patients, gains)
    better = int((by_patient > 0).sum())
    worse = int((by_patient < 0).sum())
    p_value = min(1.0, 2 * float(cumulative(better + worse, 0.5)[min(better, worse)]))
    return Comparison(int((gains > 0).sum()), int((gains < 0).sum()), p_value, better > worse)
