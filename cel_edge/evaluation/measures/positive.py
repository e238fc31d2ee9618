"""Which classes stand for the disease: the one that the user names, or those that the names make plain."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...datasets.classes import folded
from ...errors import SettingError
from ...text import listed

_NORMAL = {"normal", "healthy", "negative", "neg"}
# These say less, so they count only in a model of two classes.
_WELL = {"no", "none", "absent", "benign", "control", "uninfected", "false", "0"}
_SICK = {"abnormal", "positive", "pos", "yes", "present", "malignant", "sick", "disease", "diseased", "true"}
_NEGATIONS = ("no", "non", "not", "without")


@dataclass(frozen=True)
class Positive:
    """The classes that a screening should find, and a name for them together."""

    name: str
    classes: tuple[int, ...]


def position_of(name: str, names: Sequence[str]) -> int:
    """Where the `positive=` that a user typed is among a model's classes or findings."""
    if name in names:
        return names.index(name)
    matches = [at for at, other in enumerate(names) if folded(other) == folded(name)]
    if len(matches) != 1:
        raise SettingError(f"`positive=` is '{name}', but the model has only {listed(names, 50)}")
    return matches[0]


def find_positive(classes: Sequence[str], given: str | None) -> Positive | None:
    """With several diseases beside one normal class, the positive is all of them together."""
    if given is not None:
        at = position_of(given, classes)
        return Positive(classes[at], (at,))
    negative = _negative(classes)
    if negative is None:
        return None
    rest = tuple(at for at in range(len(classes)) if at != negative)
    return Positive(classes[rest[0]] if len(rest) == 1 else f"not {classes[negative]}", rest)


def _negative(classes: Sequence[str]) -> int | None:
    """The first rule that fits exactly one class decides."""
    names = [_words(name) for name in classes]
    joined = ["".join(words) for words in names]
    rules: list[Callable[[int], bool]] = [
        lambda at: joined[at] in _NORMAL,
        lambda at: names[at][0] in ("normal", "healthy"),
        lambda at: names[at][0] == "no" and len(names[at]) > 1,
    ]
    if len(classes) == 2:
        rules += [
            lambda at: any(joined[at] == negation + joined[1 - at] for negation in _NEGATIONS),
            lambda at: joined[at] in _WELL,
            lambda at: joined[1 - at] in _SICK,
        ]
    for rule in rules:
        matches = [at for at in range(len(classes)) if rule(at)]
        if len(matches) == 1:
            return matches[0]
    return None


def _words(name: str) -> list[str]:
    """Without the number that sorts a folder, as in `0_normal`."""
    words: list[str] = re.findall(r"[^\W_]+", folded(name)) or [name]
    return words[1:] if len(words) > 1 and words[0].isdecimal() else words
