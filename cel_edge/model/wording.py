"""What a model says of itself, in the same words for the summary, the card, `inspect` and the report."""

from ..text import counted, listed
from .familiarity import foreign_gates
from .folder import Model
from .heads import Head
from .manifest import ClassEvidence, Promise, Target

UNSTATED_USE = "Not stated. For research on images like those that the model was fitted on."

_WITHHELD = {
    "untuned": "the model has not been calibrated. Run cel-edge tune on labelled images",
    "chance": "the model is not clearly better than chance. Check the labels, add images, or train longer",
    "evidence": "the images kept for calibration do not show that {rate} of any results are right. "
    "Add labelled images of more patients",
}


def intended_use(model: Model) -> str:
    return model.manifest.intended_use or UNSTATED_USE


def describe_promise(model: Model) -> list[str]:
    """What `ok` is worth and how often it is given, as sentences."""
    first = model.heads[0].promise
    if first is None:
        return [
            "This model makes no promise for `ok`, and gives it to most images. Run cel-edge tune for one."
        ]
    if model.manifest.findings is None:
        lines = _one_label(model.heads[0], first)
    else:
        lines = [
            f"At least {_rate(first)} of each finding's `ok` answers are promised to be right, for present "
            "and absent alike, on images like the model's own."
        ]
        lines += [_finding(head, head.promise) for head in model.heads if head.promise]
    if model.manifest.checks and any(head.promise and not head.promise.withheld for head in model.heads):
        share = "ten" if foreign_gates(model) else "twenty"
        lines.append(f"The checks for unusual images withhold about one in {share} more.")
    return lines


def _one_label(head: Head, promise: Promise) -> list[str]:
    if promise.withheld:
        return [f"Nothing is `ok`, because {_why(promise)}."]
    lines = [
        f"At least {_rate(promise)} of `ok` results are promised to be right, on images like the model's own."
    ]
    if promise.classes:
        images = sum(each.images for each in promise.classes)
        ok = sum(each.ok for each in promise.classes)
        wrong = sum(each.wrong for each in promise.classes)
        lines.append(
            f"Of {counted(images, 'calibration image')} of {counted(promise.patients, 'patient')}, "
            f"{ok / images:.0%} were `ok`, and {ok - wrong:,} of those {ok:,} were right."
        )
        ranked = sorted(zip(head.classes, promise.classes, strict=True), key=lambda pair: -pair[1].wrong)
        counts = [f"{name} {each.wrong:,} of {each.images:,}" for name, each in ranked]
        lines.append(f"Wrong and `ok`, by true class: {listed(counts, 20)}.")
    if promise.cross_validated:
        lines.append(f"The experts' cross-validated answers on {promise.cross_validated:,} more also count.")
    if never := [name for name, bar in zip(head.classes, promise.ok_from, strict=True) if bar is None]:
        lines.append(f"Never `ok`, for want of evidence: {listed(never, 20)}.")
    return lines


def _finding(head: Head, promise: Promise) -> str:
    if promise.withheld:
        return f"{head.name}: never `ok`, because {_why(promise)}."
    if not promise.classes:
        return f"{head.name}: how often it is `ok` was not measured."
    absent, present = promise.classes
    share = (absent.ok + present.ok) / (absent.images + present.images)
    return f"{head.name}: {share:.0%} `ok`. {_wrong(present, 'with')}, and {_wrong(absent, 'without')}."


def _wrong(evidence: ClassEvidence, preposition: str) -> str:
    return f"{evidence.wrong:,} of {counted(evidence.images, 'image')} {preposition} it were wrong and `ok`"


def _why(promise: Promise) -> str:
    return _WITHHELD[promise.withheld or "evidence"].format(rate=_rate(promise))


def _rate(promise: Promise) -> str:
    return f"{100 * promise.rate:g}%"


def describe_target(target: Target) -> str:
    return (
        f"{target.label}: sensitivity {target.sensitivity:.1%} for a target of {target.rate:.1%}, "
        f"with specificity {target.specificity:.1%}."
    )
