"""Say which images were scored, and what could make their figures mislead. No sentence names a file."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..text import counted, listed
from .measures.figures import Question
from .results import Against, Figures, Scope, Subgroup
from .selection import Selection
from .units import Units

_SCOPES: dict[Scope, str] = {
    "test": "Scored the test split. It was checked against any other splits for identical files and shared "
    "groups, but not for near copies.",
    "set_aside": "Scored the images that training set aside, and any that the set has gained since. Nothing "
    "was fitted or chosen on them.",
    "held_out": "The model was fitted on this set, so the images that it held out were scored. "
    "They guided training's choices of epochs, temperatures, weights, thresholds and any stacked layer, "
    "or those of tuning, so the figures are optimistic: confirm them on new images.",
    "val": "The set has no test split, so its validation split was scored.",
    "all": "Scored every image of the set that the model does not recognise from training or tuning.",
}
_FORGETS = (
    " This model does not list the images that it was fitted on, so if some of them are here, the figures "
    "are optimistic."
)
_MANY_COPIES = 0.1


def caveats(
    selection: Selection,
    units: Units,
    figures: Figures,
    question: Question,
    subgroups: Sequence[Subgroup],
    against: Against | None,
    *,
    remembers: bool,
) -> Iterator[str]:
    """`remembers` is whether the model has a hash of each image that it was fitted on."""
    scope = selection.scope
    yield _SCOPES[scope] + ("" if remembers or scope == "held_out" else _FORGETS)
    if selection.new and scope == "held_out":
        yield (
            f"The figures also include {counted(selection.new, 'new image')}, which would say too little "
            "alone. To measure only new images, give them as a set of their own."
        )
    if selection.left_out and scope != "held_out":
        yield (
            f"No figure includes the {counted(selection.left_out, 'image')} that the model was fitted on, or "
            "that share a patient or a picture with one."
        )
    if selection.overlap:
        yield (
            f"An identical file or the same patient is in another split for {selection.overlap:,} of these "
            "images. Given this whole set, cel-edge train leaves the counterparts out; if the model was "
            "trained on them, the figures are optimistic."
        )
    if selection.unreadable:
        yield f"No figure includes the {counted(len(selection.unreadable), 'image')} that could not be read."
    yield from _missing(figures, question)
    clusters = len(np.unique(selection.pool.found.clusters[selection.rows]))
    if clusters < (1 - _MANY_COPIES) * (units.patients.max() + 1):
        yield (
            f"Many images are copies or near copies, of {counted(clusters, 'picture')} or patients in all, "
            "so the intervals are too narrow. Name the patients, by a pattern in the paths or by a column."
        )
    if units.per == "folder" and not question.findings and figures.images <= len(question.classes):
        yield "There are no more exams than classes. Each exam needs a folder of its own inside its class's."
    if figures.unfamiliar_rate and figures.unfamiliar_rate.value > 0.5:
        yield "Most of these images are unfamiliar. If they are of the right kind, see cel-edge tune."
    if worse := [f"{group.column} {group.value}" for group in subgroups if group.worse]:
        yield f"The overall figures hide subgroups that are clearly worse: {listed(worse, 10, '; ')}."
    if against and against.left_out:
        yield (
            f"The comparison leaves out {against.left_out:,} more, which the old model was fitted on, cannot "
            "read, or has no class for."
        )


def _missing(figures: Figures, question: Question) -> Iterator[str]:
    if question.findings is None:
        if missing := [each.name for each in figures.classes if not each.images]:
            yield f"There is no image of {listed(missing)}, so the means over classes cover only the rest."
        return
    measured = {each.name for each in figures.findings or () if each.auc}
    if missing := [name for name in question.findings if name not in measured]:
        yield (
            f"An AUC needs images with a finding and without. This set lacks either for {listed(missing)}, "
            "so the mean AUC covers only the rest."
        )
