"""Calibrate an exported model. It runs through the runtime, so what is calibrated is what will run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cel_edge.arrays import Floats, Indices, Logits, Mask
from cel_edge.datasets import Sample, TrainingSet
from cel_edge.fitting.answers import Answers, replay_heads
from cel_edge.fitting.calibration import Calibrated, fit_temperature, fit_temperatures, with_chain
from cel_edge.fitting.familiarity import with_familiarity
from cel_edge.fitting.fitted import with_fitted
from cel_edge.fitting.promise import Evidence, with_promise
from cel_edge.fitting.scoring import Scores, score
from cel_edge.fitting.swapped_colours import refusing_swapped_colours
from cel_edge.images import ReadOptions
from cel_edge.inference.classifier import Classifier
from cel_edge.model import Model
from cel_edge.model.cascade import margin
from cel_edge.model.decision import jury_probabilities
from cel_edge.model.heads import OK_ACCURACY, Head, unproven
from cel_edge.model.manifest import Method
from cel_edge.progress import Progress
from cel_edge.system.gpu import Device

from .stacking import fit_stack

_MOST_FAMILIAR = 20_000  # images, beyond which their statistics hardly change
_ENOUGH_VALIDATION = 250  # images, from which a model of one label needs no further evidence


@dataclass(frozen=True, kw_only=True)
class Options:
    method: Method = "complementary"
    paper: bool = False  # the paper fits neither temperatures nor weights
    beta: Sequence[float] | None = None
    ok_accuracy: float = OK_ACCURACY
    foreign: Sequence[Sample] = ()
    intended_use: str | None = None
    seed: int = 0
    read: ReadOptions = field(default_factory=ReadOptions)
    device: Device = "cpu"
    threads: int | None = None
    inherited: Model | None = None  # the model that training started from
    fresh: Mask | None = None  # for each image of the survey, whether that model was not fitted on it


class OutOfFold(NamedTuple):
    """The experts' logits for training images, each from a head that was fitted without its patient."""

    rows: Indices  # in the survey
    logits: dict[int, Logits]  # by member: images × outputs


class Calibration(NamedTuple):
    model: Model
    scores: Scores  # of the validation images
    answers: list[Answers]  # for the same, by head; for a stack they are out of fold


def calibrate(
    model: Model, data: TrainingSet, options: Options, out_of_fold: OutOfFold | None, progress: Progress
) -> Calibration:
    """Fit the cascade, the promise of `ok` and the checks for unusual images, and record what was used."""
    model = model.remembering(options.read, data.survey.for_processing, options.intended_use)
    classifier = Classifier(model, device=options.device, threads=options.threads)
    samples = [data.survey.samples[row] for row in data.validation]
    scores = score(classifier, samples, options.read, progress, summaries=True)

    heads, answers = fit_heads(model, scores.logits, data, options, out_of_fold)
    model = _with_checks(model.with_heads(heads), classifier, data, options, progress)
    digests = data.survey.digests
    model = with_fitted(
        model,
        trained=[digests[row] for row in data.train],
        calibrated=[digests[row] for row in data.validation],
        set_aside=[digests[row] for row in data.set_aside],
        inherited=options.inherited,
    )
    return Calibration(model, scores, answers)


def fit_heads(
    model: Model, logits: Logits, data: TrainingSet, options: Options, out_of_fold: OutOfFold | None
) -> tuple[list[Head], list[Answers]]:
    """The calibrated heads and their answers, from every member's logits for the validation images."""
    targets = data.targets[data.validation]
    patients = data.survey.clusters[data.validation]
    heads = []
    further = []
    for index, head in enumerate(model.heads):
        known = targets[:, index] >= 0
        own = logits[:, known, head.columns]
        labels = targets[known, index]
        members, evidence = _fit_members(head, own, labels, data, index, out_of_fold)
        head = replace(head, uncertain_below=0.0, promise=None)
        heads.append(_with_cascade(model, head, members, own, labels, patients[known], options))
        further.append(evidence if head.name is not None or len(labels) < _ENOUGH_VALIDATION else None)

    def answers_of(heads: list[Head], targets: Indices) -> list[Answers]:
        answers = replay_heads(heads, logits, targets, patients)
        return answers if stacked is None else [_out_of_fold(answers[0], stacked)]

    stacked = None
    if options.method == "stacked":
        stack, stacked = fit_stack(heads[0].cascade.stack_inputs(logits), targets[:, 0], patients)
        heads = [heads[0].with_cascade(stack=stack)]

    # An image that the starting model was fitted on shows nothing about new ones.
    fresh = np.ones(len(targets), bool) if options.fresh is None else options.fresh[data.validation]
    if fresh.any():
        evidence_by_head = zip(answers_of(heads, np.where(fresh[:, None], targets, -1)), further, strict=True)
        heads = [with_promise(answers, options.ok_accuracy, more) for answers, more in evidence_by_head]
    else:
        heads = [
            replace(head, promise=unproven(len(head.classes), "evidence", options.ok_accuracy))
            for head in heads
        ]
    return heads, answers_of(heads, targets)


def _fit_members(
    head: Head, logits: Logits, labels: Indices, data: TrainingSet, index: int, out_of_fold: OutOfFold | None
) -> tuple[Calibrated, Evidence | None]:
    """Each member's temperature, and the experts' own answers for the training images, if there are any.

    Those answers stand in for the whole model's, which is surer of its right answers, so they err on the
    side of caution. They are several times as many as the validation images, and cost nothing.
    """
    members = fit_temperatures(logits, labels)
    if out_of_fold is None or not out_of_fold.logits:
        return members, None

    temperatures = list(members.temperatures)
    no_offsets = members.offsets
    known = data.targets[out_of_fold.rows, index] >= 0
    rows = out_of_fold.rows[known]
    their_labels = data.targets[rows, index]
    experts = {member: values[known, head.columns] for member, values in out_of_fold.logits.items()}
    for member, values in experts.items():
        pooled = np.concatenate([logits[member], values])
        temperatures[member] = fit_temperature(pooled, np.concatenate([labels, their_labels]))
    jury = Calibrated(tuple(temperatures[member] for member in experts), no_offsets[: len(experts)]).jury()
    said = jury_probabilities(jury, np.stack(list(experts.values())))
    evidence = Evidence(their_labels, data.survey.clusters[rows], said.argmax(axis=1), margin(said))
    return Calibrated(tuple(temperatures), no_offsets), evidence


def _with_cascade(
    model: Model,
    head: Head,
    members: Calibrated,
    logits: Logits,
    labels: Indices,
    patients: Indices,
    options: Options,
) -> Head:
    chain = options.method == "complementary"
    if options.paper:
        return head if chain else head.with_cascade(alpha=None)
    if not chain:  # none of the members leads, so all of them run and the weights stay
        return replace(head, cascade=replace(members.cascade(head.cascade.weights), alpha=None))
    experts = [member.is_expert for member in model.manifest.members]
    return with_chain(head, members, experts, options.beta, logits, labels, patients)


def _out_of_fold(answers: Answers, probabilities: Floats) -> Answers:
    """A stack's answers, as layers that were fitted without each image give them."""
    probabilities = probabilities[answers.rows]
    said = probabilities.argmax(axis=1)
    margins = margin(probabilities)
    return replace(answers, probabilities=probabilities, said=said, margin=margins, certainty=margins)


def _with_checks(
    model: Model, classifier: Classifier, data: TrainingSet, options: Options, progress: Progress
) -> Model:
    def summarise(samples: Sequence[Sample]) -> Scores:
        return score(
            classifier, samples, options.read, progress, complements=False, summaries=True, any_kind=True
        )

    rows = np.concatenate([data.train, data.validation])
    rows = np.sort(np.random.default_rng(options.seed).permutation(rows)[:_MOST_FAMILIAR])
    samples = [data.survey.samples[row] for row in rows]
    foreign = summarise(options.foreign).summaries if options.foreign else None
    scores = summarise(samples)
    groups = data.survey.clusters[rows]
    model = with_familiarity(model, samples, scores, groups, progress, foreign)
    return refusing_swapped_colours(model, classifier, samples, scores, groups, options.read, progress)
