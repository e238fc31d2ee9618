"""The answers of the model that `against` names, on the images that are new to both models."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Indices, Mask
from ..datasets import survey
from ..datasets.classes import folded
from ..errors import DataError, SettingError
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..model import Model
from ..progress import Progress
from ..text import listed
from .graded import Graded
from .grading import answer
from .selection import Selection
from .units import Units


@dataclass(frozen=True, eq=False)
class Rival:
    hash: str
    entries: Indices  # which of the new model's answers it has a counterpart for
    graded: Graded  # those counterparts, numbered as the new model numbers its heads and classes
    classes: tuple[str, ...]  # the new model's, and then any that only this one has


def counterparts(new: Model, old: Model) -> Indices:
    """For each class or finding of the new model, its place in the old one, or −1."""
    if bool(new.manifest.findings) != bool(old.manifest.findings):
        raise SettingError("`against=` cannot compare a model of findings with a model of one label")
    places = {folded(name): at for at, name in enumerate(old.manifest.classes)}
    places |= {name: at for at, name in enumerate(old.manifest.classes)}
    found = np.array(
        [places.get(name, places.get(folded(name), -1)) for name in new.manifest.classes], np.intp
    )
    if (found < 0).all():
        raise SettingError(
            f"`against=` names a model with no class in common: it has {listed(old.manifest.classes, 10)}"
        )
    return found


def ask_rival(
    new: Model,
    old: Classifier,
    read: ReadOptions,
    selection: Selection,
    units: Units,
    graded: Graded,
    progress: Progress,
) -> Rival:
    """`read` is how the old model reads images, and `graded` is the new model's answers."""
    places = counterparts(new, old.model)
    findings = bool(new.manifest.findings)
    fair = _fair(old, read, selection, units, progress)
    entries = np.flatnonzero(fair[graded.rows] & (places[graded.heads if findings else graded.labels] >= 0))
    if not len(entries):
        raise DataError(
            "no image is left to compare on: the model that `against=` names was fitted on them, cannot read "
            "them, or has no class for them"
        )
    shared = graded.where(entries)
    asked, rows = np.unique(shared.rows, return_inverse=True)
    heads = places[shared.heads] if findings else shared.heads
    targets = np.full((len(asked), len(old.heads)), -1, np.intp)
    targets[rows, heads] = shared.labels if findings else places[shared.labels]
    own, _, failed = answer(old, units.only(asked, targets), read, progress)
    if failed:
        sample, cause = failed[0]
        raise DataError(f"{sample.name}: the model that `against=` names cannot read it ({cause})")

    entry_of = np.empty(targets.shape, np.intp)
    entry_of[own.rows, own.heads] = np.arange(len(own.rows))
    own = replace(
        own.where(entry_of[rows, heads]), rows=shared.rows, heads=shared.heads, labels=shared.labels
    )
    if findings:
        return Rival(old.model.hash, entries, own, old.heads[0].classes)
    classes, renumbered = _in_new_classes(own, new.manifest.classes, old.classes, places)
    return Rival(old.model.hash, entries, renumbered, classes)


def _fair(old: Classifier, read: ReadOptions, selection: Selection, units: Units, progress: Progress) -> Mask:
    """The units that the old model knows no better than the new one, and can read in its own way."""
    known = selection.pool.known_to(old.model, trained_only=selection.scope == "held_out")
    fair: Mask = ~known[units.firsts]
    if read != selection.pool.read:
        found = survey(selection.samples, read=read, clips=True, threads=old.threads, progress=progress)
        unreadable = {sample.name for sample, _ in found.unreadable}
        fair &= [not any(sample.name in unreadable for sample in samples) for samples in units.samples]
    return fair


def _in_new_classes(
    own: Graded, new: tuple[str, ...], old: tuple[str, ...], places: Indices
) -> tuple[tuple[str, ...], Graded]:
    """The old model gives no probability to a class that it lacks."""
    only_old = np.setdiff1d(np.arange(len(old)), places)
    number = np.empty(len(old), np.intp)
    number[places[places >= 0]] = np.flatnonzero(places >= 0)
    number[only_old] = len(new) + np.arange(len(only_old))
    probabilities = np.where(places >= 0, own.probabilities[:, places], 0.0)
    return (*new, *(old[at] for at in only_old)), replace(
        own, said=number[own.said], probabilities=probabilities
    )
