"""From trained members to a model folder and its summary: export, calibrate, measure and write."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from cel_edge.errors import TrainingError
from cel_edge.fitting.answers import Answers, replay, replay_heads
from cel_edge.fitting.scoring import Scores, score
from cel_edge.inference.classifier import Classifier
from cel_edge.model import Model, write_model
from cel_edge.model.heads import OK_ACCURACY
from cel_edge.model.wording import describe_promise
from cel_edge.stats.sign_test import compare

from ..experts.fit import FittedExpert
from ..export.assemble import assemble, uncalibrated_model
from ..job import Job, Trained
from ..loop.fit import Fitted
from ..settings import Settings
from ..targets import targets_of
from .calibrate import Options, OutOfFold, calibrate, fit_heads
from .card import model_card
from .doubts import Doubt, rank_labels, write_doubts
from .figures import Results, measure
from .summary import Summary
from .timing import time_model

_COMPARED_IMAGES = 7


def publish(job: Job, trained: Trained, given: Settings, folder: Path, overwrite: bool) -> Summary:
    """`given` are the settings as the user gave them, for the model card."""
    model = _export(job, trained)
    model, scores, answers = calibrate(
        model, job.data, _options(job), _out_of_fold(job, trained), job.progress
    )
    summary = _summarise(job, model, answers)
    card = model_card(model, given, trained.trainer.plan, summary, job.start.model if job.start else None)
    if trained.experts:  # before the model, since a run that has its model is never taken up again
        summary = replace(
            summary, doubtful_labels=write_doubts(_doubts(job, trained, scores), folder, overwrite)
        )
    write_model(model, card, folder, overwrite)
    return summary


def review(job: Job, model: Model) -> Summary:
    """The summary of a run whose model is already written."""
    data = job.data
    samples = [data.survey.samples[row] for row in data.validation]
    logits = score(_classifier(job, model), samples, job.settings.read_options, job.progress).logits
    if model.cascade.stack:  # its out-of-fold answers are not stored
        _, answers = fit_heads(model, logits, data, _options(job), None)
    else:
        answers = replay_heads(
            model.heads, logits, data.targets[data.validation], data.survey.clusters[data.validation]
        )
    return _summarise(job, model, answers)


def _export(job: Job, trained: Trained) -> Model:
    trainer = trained.trainer
    compared = trainer.validation[np.linspace(0, len(trainer.validation) - 1, _COMPARED_IMAGES).astype(int)]
    members: list[Fitted | FittedExpert] = [*trained.networks, *trained.experts]
    beta = job.plan.beta or (1 / len(members),) * len(members)
    try:
        exported = assemble(
            members,
            beta,
            trainer.feed.trunk,
            lambda spec: trainer.feed.cache.read(spec, compared),
            job.progress,
        )
    except TrainingError as error:
        kept = trainer.workspace.folder
        raise TrainingError(f"{error}. No model was written; the checkpoints are in {kept}") from error
    subsets = tuple(tuple(trainer.targets[rows].counts().ravel().tolist()) for rows in trained.subsets)
    record = msgspec.structs.replace(job.record, subsets=subsets)
    return uncalibrated_model(
        exported,
        job.data.classes,
        findings=job.data.findings,
        trim_borders=job.plan.trim_borders,
        training=record,
    )


def _options(job: Job) -> Options:
    settings = job.settings
    return Options(
        method=job.plan.method,
        paper=job.plan.paper,
        beta=job.plan.beta,
        ok_accuracy=settings.ok_accuracy or OK_ACCURACY,
        foreign=job.foreign,
        intended_use=settings.intended_use,
        seed=settings.seed,
        read=settings.read_options,
        device="auto" if job.device.type == "cuda" else "cpu",
        threads=settings.threads,
        inherited=_inherited(job),
        fresh=np.full(len(job.seen), job.has_fresh_evidence),
    )


def _inherited(job: Job) -> Model | None:
    """The start model, unless its images are this run's own.

    One of format 1 lists none, and recognises them only when its whole set is given again.
    """
    if job.start is None:
        return None
    whole_set_again = job.start.model.manifest.fitted is None and job.seen.any() and job.has_fresh_evidence
    return None if whole_set_again else job.start.model


def _classifier(job: Job, model: Model) -> Classifier:
    return Classifier(model, device=_options(job).device, threads=job.settings.threads)


def _out_of_fold(job: Job, trained: Trained) -> OutOfFold | None:
    if not trained.experts:
        return None
    rows = job.rows[trained.experts[0].rows]
    # A head that starts from the old one has, through it, learned the old one's images in every fold.
    inherits = any(expert.plan.start == "stored" for expert in trained.experts)
    kept = ~job.seen[rows] if inherits else np.ones(len(rows), bool)
    if not targets_of(job.data)[rows[kept]].counts().all():
        return None
    experts = enumerate(trained.experts, start=len(trained.networks))
    return OutOfFold(rows[kept], {member: expert.out_of_fold[kept] for member, expert in experts})


def _doubts(job: Job, trained: Trained, validation: Scores) -> list[Doubt]:
    rows = np.concatenate([job.rows[trained.experts[0].rows], job.data.validation])
    out_of_fold = np.stack([expert.out_of_fold for expert in trained.experts])
    logits = np.concatenate([out_of_fold, validation.logits[len(trained.networks) :]], axis=1)
    return rank_labels(job.data, rows, logits)


def _summarise(job: Job, model: Model, answers: list[Answers]) -> Summary:
    manifest = model.manifest
    assert manifest.training
    patients = job.data.survey.patients[job.data.validation]
    networks = [f"X_{index}" for index in range(len(job.plan.networks))]
    experts = [f"Expert {number}" for number in range(1, len(job.plan.experts) + 1)]
    return Summary(
        model=model.hash,
        classes=manifest.classes,
        members=(*networks, *experts),
        subsets=manifest.training.subsets,
        validation=measure(answers, job.sites[job.data.validation], _site_names(job)),
        test=_test_results(job, model),
        fresh_evidence=job.has_fresh_evidence,
        comparison=compare(
            np.concatenate([each.primary_right for each in answers]),
            np.concatenate([each.right for each in answers]),
            np.concatenate([patients[each.rows] for each in answers]),
        ),
        early_exit_rate=float(np.concatenate([each.early_exit for each in answers]).mean()),
        promise=tuple(describe_promise(model)),
        cautions=job.start.cautions(job.settings, job.seen) if job.start else (),
        size=sum(len(model.files[entry.file]) for entry in manifest.files()),
        timing=time_model(model),
    )


def _test_results(job: Job, model: Model) -> Results | None:
    """What `predict` gives for the images that were set aside."""
    data = job.data
    if not len(data.set_aside):
        return None
    classifier = _classifier(job, model)
    samples = [data.survey.samples[row] for row in data.set_aside]
    scores = score(classifier, samples, job.settings.read_options, job.progress)
    answers = replay(classifier, scores, data.targets[data.set_aside], data.survey.clusters[data.set_aside])
    return measure(answers, job.sites[data.set_aside], _site_names(job))


def _site_names(job: Job) -> dict[int, str]:
    return {
        int(place): sample.site
        for place, sample in zip(job.sites, job.data.survey.samples, strict=True)
        if sample.site
    }
