"""Adapt a model to a site's own images without retraining it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Indices, Logits
from ..datasets import Survey, class_indices, match_classes
from ..datasets.held_out import find_held_out
from ..datasets.settings import DataSettings
from ..errors import DataError, SettingError
from ..fitting.calibration import describe_referral, fit_uncertain, refit
from ..fitting.data import survey_for_fitting
from ..fitting.familiarity import with_familiarity
from ..fitting.scoring import score
from ..inference.classifier import Classifier
from ..model import check_destination, read_model, write_model
from ..model.card import derived_card
from ..model.cascade import Cascade
from ..model.manifest import Manifest
from ..progress import LOGGED, Progress
from ..stats.balance import balanced_accuracy
from ..system.files import StrPath
from . import operating_point
from .operating_point import allowed_failures, answers, patients_needed, trials

LEAST_IMAGES = 10
_ROUGH_BELOW = 100


@dataclass(frozen=True)
class Tuning:
    model: str  # the new model's hash
    cascade: Cascade
    uncertain_below: float
    promised: bool  # False if there was too little data to promise a target that was asked for
    lines: tuple[str, ...]  # what was done and measured, in words


def tune(
    model: StrPath,
    data: StrPath,
    output: StrPath,
    *,
    sensitivity: tuple[str, float] | None = None,
    may_differ: float | None = None,
    overwrite: bool = False,
    progress: Progress = LOGGED,
    **settings: Any,
) -> Tuning:
    """Fit temperatures, β, the uncertain threshold and the unfamiliar statistics on `data`, into `output`.

    `sensitivity` is a class and the share of it to find. `may_differ` is the share of labels that may differ
    from the full sum's in return for a lower α. `settings` are the fields of `DataSettings`.
    """
    options = DataSettings(**settings)
    for name, rate in (
        ("the sensitivity", sensitivity and sensitivity[1]),
        ("the share that may differ", may_differ),
    ):
        if rate is not None and not 0 < rate < 1:
            raise SettingError(f"{name} must lie between 0 and 1, not {rate}")
    original = read_model(model)
    if may_differ is not None and original.cascade.stack:
        raise SettingError(f"{model}: is stacked, so it always runs every member and has no α to lower")
    classifier = Classifier(original, device=options.device, threads=options.threads)
    classes, target = classifier.classes, None
    if sensitivity:
        target = int(match_classes([sensitivity[0]], classes)[0]), sensitivity[1]
    elif any(original.manifest.offset):
        raise SettingError(
            f"{model}: was tuned to a sensitivity, which tuning again would drop; "
            "repeat --sensitivity, or tune the model that it came from"
        )
    check_destination(Path(output), overwrite)

    found = survey_for_fitting(data, classes, options, progress)
    familiar, fitted, caveat = _choose_images(original.manifest, found, progress)
    samples, clusters = [found.samples[row] for row in familiar], found.clusters[familiar]
    labels = class_indices(samples, classes)[fitted]
    _check_enough(labels, classes, progress)

    scores = score(
        classifier, samples, options.read_options, progress, summaries=bool(classifier.familiarity)
    )
    logits = scores.logits[:, fitted]
    training = original.manifest.training
    independent = bool(training and training.method == "average")
    cascade = refit(original.cascade, independent, logits, labels, clusters[fitted])
    cascade, shortfalls = _operating_point(
        cascade, logits, labels, clusters[fitted], classes, target, may_differ
    )
    if balanced_accuracy(logits[0], labels) < 1 / len(classes):
        raise DataError(f"{data}: the model does worse than chance on these images; check their labels")
    for shortfall in shortfalls:
        progress.note(shortfall)
    uncertain_below = fit_uncertain(cascade.replay(logits).probabilities, labels)
    tuned = original.with_cascade(cascade, uncertain_below)
    if classifier.familiarity:
        tuned = with_familiarity(tuned, samples, scores.summaries, clusters, progress)

    lines = _measure(original.cascade, cascade, uncertain_below, logits, labels, classes, target)
    lines.insert(1, caveat)
    write_model(tuned, derived_card("Tuned", original, lines + shortfalls), Path(output), overwrite)
    return Tuning(tuned.hash, cascade, uncertain_below, not shortfalls, tuple(lines))


def _choose_images(manifest: Manifest, found: Survey, progress: Progress) -> tuple[Indices, Indices, str]:
    """The rows that become familiar, those among them to fit the cascade on, and a sentence on the latter."""
    test = np.array([sample.split == "test" for sample in found.samples], bool)
    familiar = np.flatnonzero(~np.isin(found.clusters, found.clusters[test]))
    if leaked := len(test) - int(test.sum()) - len(familiar):
        progress.note(f"Left out {leaked:,} images that share a picture or a patient with the test split")
    held_out = find_held_out(manifest, found)
    if held_out is None:
        caveat = "If the model trained on any of them, it is now too sure of itself, and no target holds."
        return familiar, np.arange(len(familiar)), caveat
    if manifest.stack:
        raise DataError("this set's held-out images fitted the model's stacked layer; tune on other images")
    caveat = "They are the images that training held out, since this is the model's training set."
    return familiar, np.flatnonzero(np.isin(familiar, held_out)), caveat


def _check_enough(labels: Indices, classes: tuple[str, ...], progress: Progress) -> None:
    if missing := [name for index, name in enumerate(classes) if index not in labels]:
        raise DataError(f"tuning needs images of every class, and there is none of {', '.join(missing)}")
    if len(labels) < LEAST_IMAGES:
        raise DataError(f"{len(labels)} images are too few to tune on; give at least {LEAST_IMAGES}")
    if len(labels) < _ROUGH_BELOW:
        progress.note(f"With only {len(labels)} images the thresholds are rough; a few hundred are better")


def _operating_point(
    cascade: Cascade,
    logits: Logits,
    labels: Indices,
    patients: Indices,
    classes: tuple[str, ...],
    target: tuple[int, float] | None,
    may_differ: float | None,
) -> tuple[Cascade, list[str]]:
    """The cascade, and a sentence for each target that the data is too little to promise."""
    shortfalls = []
    positives, misses = np.zeros(len(labels), bool), None
    if target:
        wanted, rate = target
        positives = labels == wanted
        misses = allowed_failures(patients[positives], 1 - rate)
        if misses is None:
            shortfalls.append(
                f"Too little data to promise a sensitivity of {rate:.1%}: that takes "
                f"{patients_needed(1 - rate)} patients with {classes[wanted]}, and these count as "
                f"{trials(patients[positives])}. The model is set to miss none of them."
            )
        moved = operating_point.with_sensitivity(cascade, logits, labels, wanted, misses or 0)
        # Too little data is no ground for making a model less sensitive.
        cascade = cascade if misses is None and moved.offset[wanted] < 0 else moved
    if may_differ is not None:
        differing = allowed_failures(patients, may_differ)
        if differing is None:
            shortfalls.append(
                f"Too little data to promise that at most {may_differ:.2%} of labels differ: that takes "
                f"{patients_needed(may_differ)} patients, and these count as {trials(patients)}. "
                "α stays exact."
            )
        else:
            cascade = operating_point.with_lower_alpha(
                cascade,
                logits,
                differing,
                lambda c: (answers(c, logits) != labels)[positives].sum() <= (misses or 0),
            )
    return cascade, shortfalls


def _measure(
    before: Cascade,
    after: Cascade,
    uncertain_below: float,
    logits: Logits,
    labels: Indices,
    classes: tuple[str, ...],
    target: tuple[int, float] | None,
) -> list[str]:
    old, new = before.replay(logits), after.replay(logits)
    said = new.probabilities.argmax(axis=1)
    differing = np.count_nonzero(said != answers(replace(after, alpha=None), logits))
    lines = [
        f"Fitted on {len(labels):,} images. The figures are for those same images, so evaluate on others.",
        f"Balanced accuracy: {balanced_accuracy(new.probabilities, labels):.1%}, "
        f"from {balanced_accuracy(old.probabilities, labels):.1%}.",
        f"Early exits: {new.early_exit.mean():.1%}, from {old.early_exit.mean():.1%}. "
        + (
            "The cascade is exact."
            if after.exact
            else f"Not exact: {differing} labels differ from the full sum's."
        ),
        describe_referral(new.probabilities, labels, uncertain_below),
    ]
    if target:
        wanted, rate = target
        lines.append(
            f"{classes[wanted]}: sensitivity {(said[labels == wanted] == wanted).mean():.1%} for a target of "
            f"{rate:.1%}, with specificity {(said[labels != wanted] != wanted).mean():.1%}."
        )
    return lines
