"""Match class names."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Indices
from ..errors import DataError
from ..progress import Progress
from ..text import listed
from .samples import Sample


def folded(name: str) -> str:
    """`name` without differences of letter case, spacing or Unicode normal form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def unify_labels(samples: list[Sample], progress: Progress) -> list[Sample]:
    """Spell each class as most of its training images do."""
    uses = Counter((sample.split not in ("train", None), sample.label) for sample in samples)
    usual: dict[str, str] = {}
    spelling = {
        label: usual.setdefault(folded(label), " ".join(unicodedata.normalize("NFC", label).split()))
        for _, label in sorted(uses, key=lambda use: (use[0], -uses[use], use[1]))
    }
    if changed := [f"'{old}' as '{new}'" for old, new in spelling.items() if old != new]:
        progress.note(
            f"Class names that differ only in case, spacing or form are one: read {listed(changed)}"
        )
    return [replace(sample, label=spelling[sample.label]) for sample in samples]


def class_indices(samples: Sequence[Sample], classes: Sequence[str]) -> Indices:
    return match_classes([sample.label for sample in samples], classes)


def match_classes(labels: Sequence[str], classes: Sequence[str]) -> Indices:
    """Each label's position in `classes`, by name. Case and Unicode form count only in a tie.

    A label that is a bare number, as in IDX files, also matches a name that starts with it, like "9 boot".
    """
    index = {name: position for position, name in enumerate(classes)}
    unknown = []
    for label in sorted(set(labels) - set(classes)):
        matches = [name for name in classes if folded(name) == folded(label)]
        if not matches and label.isdecimal():
            matches = [name for name in classes if name.startswith(f"{label} ")]
        if len(matches) == 1:
            index[label] = index[matches[0]]
        else:
            unknown.append(f"'{label}'")
    if unknown:
        raise DataError(
            f"the model has no class {listed(unknown, 10)}; its classes are {listed(classes, 50)}. "
            "Rename the folder or label to one of those, or remove its images"
        )
    return np.array([index[label] for label in labels], np.intp)
