"""Say which images were scored, and what could make their figures mislead. No sentence names a file."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..fitting.answers import Answers
from ..text import counted, listed
from .selection import Scope, Selection

_SCOPES: dict[Scope, str] = {
    "test": "Scored the test split. It was checked against any other splits for identical files and shared "
    "groups, but not for near copies.",
    "held_out": "This is the model's training set, so only the images that training held out were scored. "
    "They guided training's choices of epochs, temperatures, weights, thresholds and any stacked layer, "
    "so the figures are optimistic: confirm them on new images.",
    "val": "The set has no test split, so its validation split was scored. If those images guided this "
    "model's training or tuning, the figures are optimistic.",
    "all": "Scored every image of the set. A model recognises only its whole training set, so if some of "
    "these images were used to train or tune it, the figures are optimistic.",
}
_MANY_COPIES = 0.1


def caveats(selection: Selection, answers: Answers, classes: Sequence[str]) -> Iterator[str]:
    yield _SCOPES[selection.scope]
    if selection.overlap:
        yield (
            f"An identical file or the same patient is in another split for {selection.overlap:,} of these "
            "images. Given this whole set, cel-edge train leaves the counterparts out; if the model was "
            "trained on them, the figures are optimistic."
        )
    if selection.unreadable:
        yield f"No figure includes the {counted(len(selection.unreadable), 'image')} that could not be read."
    if missing := [classes[at] for at in np.setdiff1d(np.arange(len(classes)), answers.labels)]:
        yield f"There is no image of {listed(missing)}, so the means over classes cover only the rest."
    if selection.clusters < (1 - _MANY_COPIES) * (answers.patients.max() + 1):
        yield (
            f"Many images are copies or near copies, of {counted(selection.clusters, 'picture')} or patients "
            "in all, so the intervals are too narrow. Name the patients with --group."
        )
    if answers.unfamiliar.mean() > 0.5:
        yield "Most of these images are unfamiliar. If they are of the right kind, see cel-edge tune."
