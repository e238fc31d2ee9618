"""`cel-edge tune` as a function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from ..datasets import DataKeywords, DataSettings, Sample, match_classes
from ..errors import DataError, SettingError
from ..fitting.answers import find_oddities, replay, replay_heads
from ..fitting.chance import better_than_chance
from ..fitting.data import survey_for_fitting
from ..fitting.familiarity import fit_gate, with_familiarity, with_gates
from ..fitting.fitted import with_fitted
from ..fitting.foreign import read_foreign
from ..fitting.promise import with_promise
from ..fitting.scoring import Scores, score
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..model import Model, check_destination, read_model, write_model
from ..model.card import derived_card
from ..model.cascade import Cascade
from ..model.familiarity import Summaries, read_familiarity
from ..model.heads import OK_ACCURACY, Head, check_intended_use, check_ok_accuracy, has_sensitivity, unproven
from ..model.wording import describe_promise, describe_target
from ..progress import LOGGED, Progress
from ..system.files import StrPath
from ..text import counted
from .changes import describe_changes, measure_target
from .operating_point import answers
from .refit import Scored, cross_fitted, lowest_alpha, no_looser, refit, to_sensitivity
from .site import FEW_IMAGES, FEW_PATIENTS, Site, choose_images, with_summary_output

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Wanted = dict[int, tuple[int, float]]  # by head: a class, and the share of it to find

_MOST_ODD = 0.25  # of a small site's images
_RETRAIN = "To learn from these images, train on them with `start_from=` this model"


@dataclass(frozen=True)
class Tuning:
    model: str  # the new model's hash
    cascade: Cascade
    promised: bool  # False if nothing is ok, or the data was too little for a target that was asked for
    lines: tuple[str, ...]  # what was done and measured, in words


def tune(
    model: StrPath,
    data: StrPath,
    output: StrPath,
    *,
    sensitivity: tuple[str, float] | Mapping[str, float] | None = None,
    may_differ: float | None = None,
    ok_accuracy: float | None = None,
    foreign: StrPath | None = None,
    intended_use: str | None = None,
    overwrite: bool = False,
    progress: Progress = LOGGED,
    **settings: "Unpack[DataKeywords]",
) -> Tuning:
    """Fit the calibration, the promise of `ok` and the checks for unusual images on `data`, into `output`.

    `sensitivity` is a class and the share of it to find; for findings it may map several to their shares.
    `may_differ` is the share of labels that may differ from the full sum's in return for a lower α.
    `foreign` is a folder of images that must not be answered. What is None stays as the model has it.
    """
    options = DataSettings(**settings)
    original = read_model(model)
    rate = _promised_rate(original) if ok_accuracy is None else ok_accuracy
    check_ok_accuracy(rate)
    check_intended_use(intended_use)
    _check_may_differ(original, may_differ)
    wanted = _wanted(original, sensitivity)
    check_destination(Path(output), overwrite)

    read = original.read_options(options.bits, options.crop)
    strangers = [] if foreign is None else read_foreign(foreign, read, options.threads, progress)
    found = survey_for_fitting(data, original, options, progress)
    site = choose_images(original, found, progress)
    tuned = with_summary_output(original).remembering(read, found.for_processing, intended_use)
    classifier = Classifier(tuned, device=options.device, threads=options.threads)
    scores = score(classifier, site.samples, read, progress, summaries=True)
    fitted = scores.of(site.fitted)

    heads, shortfalls = _fit_heads(original, site, fitted, wanted, may_differ, str(data))
    heads = _with_promises(classifier, heads, site, fitted, rate)
    if all(head.promise and head.promise.withheld for head in heads):
        shortfalls.append(f"These images cannot keep the promise of `ok`, so it is withheld. {_RETRAIN}.")
    tuned = _with_checks(
        tuned.with_heads(heads), site, scores, _summaries(classifier, strangers, progress), progress
    )
    # What was left out for being the training patients' must be left out the next time too.
    calibrated = [site.digests[row] for row in site.fitted]
    tuned = with_fitted(tuned, calibrated=calibrated, trained=set(site.digests) - set(calibrated))

    before = replay(classifier, fitted, site.targets, site.patients)
    after = replay(
        Classifier(tuned, device="cpu", threads=options.threads), fitted, site.targets, site.patients
    )
    targets = tuple(measure_target(after[index], *target) for index, target in wanted.items())
    tuned = tuned.changed(structs.replace(tuned.manifest, targets=targets), {})
    lines = [
        f"Fitted on {len(site.fitted):,} images. The figures are for the same images, so evaluate on others.",
        *filter(None, [site.caveat]),
        *describe_changes(before, after),
        *map(describe_target, targets),
        *describe_promise(tuned),
    ]
    for shortfall in shortfalls:
        progress.note(shortfall)
    write_model(tuned, derived_card("Tuned", original, lines + shortfalls), Path(output), overwrite)
    return Tuning(tuned.hash, tuned.cascade, not shortfalls, tuple(lines))


def _promised_rate(model: Model) -> float:
    promise = model.heads[0].promise
    return promise.rate if promise else OK_ACCURACY


def _check_may_differ(model: Model, may_differ: float | None) -> None:
    if may_differ is None:
        return
    if not 0 < may_differ < 1:
        raise SettingError(f"the share that may differ must lie between 0 and 1, not {may_differ}")
    training = model.manifest.training
    if model.cascade.stack or (training and training.method == "average"):
        kind = "stacked" if model.cascade.stack else "averaged"
        raise SettingError(f"{model.folder}: is {kind}, so it always runs every member and has no α to lower")


def _wanted(model: Model, sensitivity: tuple[str, float] | Mapping[str, float] | None) -> _Wanted:
    manifest = model.manifest
    asked = (
        dict(sensitivity) if isinstance(sensitivity, Mapping) else dict([sensitivity] if sensitivity else [])
    )
    repeated = match_classes(list(asked), manifest.classes)
    dropped = [each for each in manifest.targets if manifest.classes.index(each.label) not in repeated]
    if (has_sensitivity(manifest) and not asked) or (manifest.findings is not None and dropped):
        raise SettingError(
            f"{model.folder}: was tuned to a sensitivity, which tuning again would drop; "
            "repeat `sensitivity=`, or tune the model that it came from"
        )
    if len(asked) > 1 and manifest.findings is None:
        raise SettingError("`sensitivity=` takes one class, since one class's gain is another's loss")
    wanted = {}
    for name, rate in asked.items():
        if not 0 < rate < 1:
            raise SettingError(f"the sensitivity must lie between 0 and 1, not {rate}")
        position = int(match_classes([name], manifest.classes)[0])
        if manifest.findings is None:
            wanted[0] = (position, rate)
        else:
            wanted[position] = (1, rate)
    return wanted


def _fit_heads(
    model: Model, site: Site, scores: Scores, wanted: _Wanted, may_differ: float | None, data: str
) -> tuple[list[Head], list[str]]:
    """The heads, and a sentence for each target that the data is too little to promise."""
    heads = []
    alphas = []
    shortfalls = []
    useful = False
    for index, head in enumerate(model.heads):
        known = site.targets[:, index] >= 0
        scored = Scored(
            scores.logits[:, known, head.columns], site.targets[known, index], site.patients[known]
        )
        if len(np.unique(scored.labels)) < len(head.classes):
            if index in wanted:
                raise DataError(f"{data}: a sensitivity to {head.name} needs images with it and without it")
            heads.append(replace(head, uncertain_below=0.0))
            continue
        head = refit(model.manifest, head, scored)
        useful |= better_than_chance(answers(head.cascade, scored.logits), scored.labels, scored.patients)
        if index in wanted:
            head, shortfall = to_sensitivity(head, scored, *wanted[index])
            shortfalls.append(shortfall)
        alpha = head.cascade.alpha
        if may_differ is not None:
            alpha, shortfall = lowest_alpha(
                head, scored, may_differ, wanted[index][0] if index in wanted else None
            )
            shortfalls.append(shortfall)
        alphas.append(alpha)
        heads.append(head)
    if not useful:
        raise DataError(
            f"{data}: the model is not clearly better than chance on these images, even with its offsets "
            f"fitted. They are of {counted(len(np.unique(site.patients)), 'patient')}: add more, or "
            f"check their labels. {_RETRAIN}",
            "no_better_than_chance",
        )
    # All heads share one α, so the most cautious decides.
    shared = None if None in alphas else max(alpha for alpha in alphas if alpha is not None)
    return [head.with_cascade(alpha=shared) for head in heads], list(dict.fromkeys(filter(None, shortfalls)))


def _with_promises(
    classifier: Classifier, heads: list[Head], site: Site, scores: Scores, rate: float
) -> list[Head]:
    """`classifier` has the heads and the checks from before tuning."""
    answered = replay_heads(heads, scores.logits, site.targets, site.patients)
    manifest = classifier.model.manifest
    if manifest.findings is None:
        scored = Scored(scores.logits, site.targets[:, 0], site.patients)
        answered = [cross_fitted(manifest, classifier.heads[0], answered[0], scored)]
    promised = [with_promise(each, rate) for each in answered]
    if not site.is_small:
        return promised
    # The old checks stay, so these offsets will meet the old kind of image. They must be fitted on that kind.
    odd = np.mean([oddity is not None for oddity in find_oddities(classifier, scores)])
    if odd > _MOST_ODD:
        return [replace(head, promise=unproven(len(head.classes), "evidence", rate)) for head in promised]
    return [no_looser(new, old) for new, old in zip(promised, classifier.heads, strict=True)]


def _summaries(classifier: Classifier, samples: Sequence[Sample], progress: Progress) -> Summaries | None:
    if not samples:
        return None
    return score(
        classifier, samples, ReadOptions(), progress, complements=False, summaries=True, any_kind=True
    ).summaries


def _with_checks(
    model: Model, site: Site, scores: Scores, foreign: Summaries | None, progress: Progress
) -> Model:
    """A few images describe a site so poorly that pictures of anything would pass for it."""
    earlier = read_familiarity(model)
    if earlier is None or not site.is_small:
        return with_familiarity(model, site.samples, scores, site.groups, progress, foreign)
    progress.note(
        f"With fewer than {FEW_IMAGES} images or {FEW_PATIENTS} patients, the check for unfamiliar images "
        "stays as it was, and no threshold is lowered"
    )
    if foreign is None:
        return model
    gates = [] if earlier.gates is None else list(earlier.gates)
    return with_gates(model, [*gates, fit_gate(scores.summaries, site.groups, foreign, progress)])
