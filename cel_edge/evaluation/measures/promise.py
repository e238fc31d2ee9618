"""What a model promises of its ok results, beside what these images show."""

from ...model import Model
from ...model.wording import describe_promise
from ...text import listed
from ..results import Figures


def check_promise(model: Model, figures: Figures) -> tuple[bool | None, tuple[str, ...]]:
    """Whether the promise is clearly kept, clearly broken or neither, and the same in sentences."""
    sentences = (describe_promise(model)[0].replace("`ok`", "ok"),)
    rate = model.promised_rate
    if rate is None:
        return None, sentences
    # The promise holds for each finding, and not only for their mean.
    measured = [(each.name, each.ok_balanced_accuracy) for each in figures.findings or ()]
    if figures.findings is None:
        measured = [("", figures.ok_balanced_accuracy)]
    known = {name: estimate for name, estimate in measured if estimate}
    if not known:
        return None, (*sentences, "No result here is ok, so these images say nothing about the promise.")
    if broken := [name for name, estimate in known.items() if estimate.high < rate]:
        findings = f" for {listed(broken, 20)}" if figures.findings else ""
        return False, (*sentences, f"On these images the promise is clearly broken{findings}.")
    if all(estimate.low >= rate for estimate in known.values()):
        return True, (*sentences, "On these images the promise is clearly kept.")
    if all(estimate.value >= rate for estimate in known.values()):
        return None, (*sentences, "These images reach the promised rate, but are too few to prove it.")
    short = [name for name, estimate in known.items() if estimate.value < rate]
    findings = f" for {listed(short, 20)}" if figures.findings else ""
    return None, (
        *sentences,
        f"These images fall short of the promised rate{findings}, by no more than chance can.",
    )
