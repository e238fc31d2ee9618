"""Calibrate an exported model. It runs through the runtime, so what is calibrated is what will run."""

from dataclasses import replace

import numpy as np

from cel_edge.arrays import Floats, Indices, Logits
from cel_edge.datasets import TrainingSet, class_indices
from cel_edge.fitting.calibration import fit_average, fit_cascade, fit_uncertain
from cel_edge.fitting.familiarity import with_familiarity
from cel_edge.fitting.scoring import score
from cel_edge.inference.classifier import Classifier
from cel_edge.model import Model
from cel_edge.progress import Progress

from ..plan import Plan
from ..settings import Settings
from .stacking import fit_stack

_MOST_FAMILIAR = 20_000  # images, beyond which their statistics hardly change


def score_validation(
    model: Model, data: TrainingSet, settings: Settings, progress: Progress
) -> tuple[Logits, Indices]:
    """Every member's logits, and the labels."""
    samples = [data.survey.samples[row] for row in data.validation]
    classifier = Classifier(model, device="cpu", threads=settings.threads)
    return score(classifier, samples, settings.read_options, progress).logits, class_indices(
        samples, data.classes
    )


def with_thresholds(
    model: Model, plan: Plan, logits: Logits, labels: Indices, data: TrainingSet
) -> tuple[Model, Floats]:
    """The calibrated model and its answers for the validation images, which for a stack are out of fold."""
    patients = data.survey.clusters[data.validation]
    if plan.paper:
        cascade = model.cascade if plan.method == "complementary" else replace(model.cascade, alpha=None)
    elif plan.method == "complementary":
        cascade = fit_cascade(logits, labels, plan.weights, patients)
    else:
        cascade = fit_average(logits, labels, model.cascade.weights)
    probabilities = cascade.replay(logits).probabilities
    if plan.method == "stacked":
        stack, probabilities = fit_stack(cascade.without_offset(logits), labels, patients)
        cascade = replace(cascade, stack=stack)
    return model.with_cascade(cascade, fit_uncertain(probabilities, labels)), probabilities


def with_familiar_images(model: Model, data: TrainingSet, settings: Settings, progress: Progress) -> Model:
    rows = np.concatenate([data.train, data.validation])
    rows = np.sort(np.random.default_rng(settings.seed).permutation(rows)[:_MOST_FAMILIAR])
    classifier = Classifier(model, device="cpu", threads=settings.threads)
    samples = [data.survey.samples[row] for row in rows]
    scores = score(classifier, samples, settings.read_options, progress, complements=False, summaries=True)
    return with_familiarity(model, samples, scores.summaries, data.survey.clusters[rows], progress)
