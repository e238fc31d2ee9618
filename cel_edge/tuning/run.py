"""`cel-edge tune` as a function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from ..datasets import DataKeywords, DataSettings, Sample
from ..fitting.answers import replay
from ..fitting.data import survey_for_fitting
from ..fitting.familiarity import fit_gate, with_familiarity, with_gates
from ..fitting.fitted import with_fitted
from ..fitting.foreign import read_foreign
from ..fitting.scoring import Scores, score
from ..fitting.swapped_colours import refusing_swapped_colours
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..model import Model, check_destination, read_model, write_model
from ..model.card import derived_card
from ..model.cascade import Cascade
from ..model.familiarity import Summaries, foreign_gates, read_familiarity
from ..model.heads import OK_ACCURACY, check_intended_use, check_ok_accuracy
from ..model.wording import describe_promise, describe_target
from ..progress import LOGGED, Progress
from ..system.files import StrPath
from .changes import describe_changes, measure_target
from .heads import RETRAIN, fit_heads, with_promises
from .request import check_may_differ, wanted_sensitivities
from .site import FEW_IMAGES, FEW_PATIENTS, Site, choose_images, with_summary_output

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
    rate = (original.promised_rate or OK_ACCURACY) if ok_accuracy is None else ok_accuracy
    check_ok_accuracy(rate)
    check_intended_use(intended_use)
    check_may_differ(original, may_differ)
    wanted = wanted_sensitivities(original, sensitivity)
    check_destination(Path(output), overwrite)

    read = original.read_options(options.bits, options.crop)
    strangers = [] if foreign is None else read_foreign(foreign, read, options.threads, progress)
    found = survey_for_fitting(data, original, options, progress)
    site = choose_images(original, found, progress)
    tuned = with_summary_output(original).remembering(read, found.for_processing, intended_use)
    classifier = Classifier(tuned, device=options.device, threads=options.threads)
    scores = score(classifier, site.samples, read, progress, summaries=True)
    fitted = scores.of(site.fitted)

    heads, shortfalls = fit_heads(original, site, fitted, wanted, may_differ, str(data))
    heads = with_promises(classifier, heads, site, fitted, rate)
    if all(head.promise and head.promise.withheld for head in heads):
        shortfalls.append(f"These images cannot keep the promise of `ok`, so it is withheld. {RETRAIN}.")
    foreign_summaries = _summaries(classifier, strangers, progress)
    tuned = _with_checks(tuned.with_heads(heads), classifier, site, scores, foreign_summaries, read, progress)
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
    if len(foreign_gates(tuned)) < len(foreign_gates(original)) + bool(strangers):
        lines.append(
            "This model no longer refuses some of the foreign images that the old one was taught to."
        )
    for shortfall in shortfalls:
        progress.note(shortfall)
    write_model(tuned, derived_card("Tuned", original, lines + shortfalls), Path(output), overwrite)
    return Tuning(tuned.hash, tuned.cascade, not shortfalls, tuple(lines))


def _summaries(classifier: Classifier, samples: Sequence[Sample], progress: Progress) -> Summaries | None:
    if not samples:
        return None
    return score(
        classifier, samples, ReadOptions(), progress, complements=False, summaries=True, any_kind=True
    ).summaries


def _with_checks(
    model: Model,
    classifier: Classifier,
    site: Site,
    scores: Scores,
    foreign: Summaries | None,
    read: ReadOptions,
    progress: Progress,
) -> Model:
    """A few images describe a site so poorly that pictures of anything would pass for it."""
    earlier = read_familiarity(model)
    if earlier is None or not site.is_small:
        model = with_familiarity(model, site.samples, scores, site.groups, progress, foreign)
        return refusing_swapped_colours(model, classifier, site.samples, scores, site.groups, read, progress)
    progress.note(
        f"With fewer than {FEW_IMAGES} images or {FEW_PATIENTS} patients, the check for unfamiliar images "
        "stays as it was, and no threshold is lowered"
    )
    if foreign is None:
        return model
    gates = [] if earlier.gates is None else list(earlier.gates)
    return with_gates(model, [fit_gate(scores.summaries, site.groups, foreign, progress), *gates])
