"""From a labelled set and settings to a job: read, audit and split the set, plan the run, and name it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch

from cel_edge.datasets import TrainingSet, prepare_training, read_sets
from cel_edge.datasets.held_out import record_held_out
from cel_edge.errors import DataError, SettingError
from cel_edge.fitting.foreign import read_foreign
from cel_edge.model import read_model, sha256
from cel_edge.model.manifest import Training
from cel_edge.progress import Progress
from cel_edge.system.files import StrPath

from .job import Job
from .loop.ranks import Ranks
from .networks.own_primary import checkpoint_channels
from .plan import Plan, make_plan
from .retraining.evidence import with_fresh_evidence
from .retraining.start import StartModel
from .settings import RANDOM_WEIGHTS, Settings


def prepare_job(
    sets: Sequence[StrPath], settings: Settings, device: torch.device, ranks: Ranks, progress: Progress
) -> Job:
    start = None
    if settings.start_from is not None:
        start = StartModel(read_model(settings.start_from), settings.backbone)
        settings = start.fill_in(settings)
    # These come before the set is read, so that a mistyped path costs no wait.
    foreign = []
    if settings.foreign is not None:
        foreign = read_foreign(settings.foreign, settings.read_options, settings.threads, progress)
    files = {
        "weights": _weights_hash(settings.primary or settings.weights),
        "start": start.model.hash if start else None,
        "foreign": sorted(
            Path(sample.name).stat().st_size for sample in foreign
        ),  # the sizes stand for the files
    }
    data = prepare_training(
        read_sets(sets, settings, progress),
        seed=settings.seed,
        test_share=settings.test_share,
        read=settings.read_options,
        threads=settings.threads,
        progress=progress,
    )
    _check_kind(data, settings)
    seen = np.zeros(len(data.survey.samples), bool)
    if start:
        data, seen = with_fresh_evidence(data, start.model, progress)
        settings = start.carry_over(settings, data, progress)
        for caution in start.cautions(settings, seen):
            progress.note(caution)
    plan = make_plan(
        settings,
        images=len(data.train),
        side=data.survey.side,
        colour=_in_colour(data, settings, start),
        inherited=start.inherited(data) if start else None,
    )
    fingerprint, held_out = record_held_out(data.survey, data.validation)
    run = _identity(data, settings, plan, ranks, files)
    record = Training(fingerprint=fingerprint, held_out=held_out, run=run, subsets=(), method=plan.method)
    return Job(
        settings=settings,
        data=data,
        plan=plan,
        record=record,
        start=start,
        seen=seen,
        foreign=foreign,
        device=device,
        ranks=ranks,
        progress=progress,
    )


def _check_kind(data: TrainingSet, settings: Settings) -> None:
    if data.findings and settings.method == "stacked":
        raise SettingError("a set of findings cannot be stacked; use `method=` average, or leave it out")
    if data.findings and settings.primary:
        raise SettingError("`primary=` takes a network of classes, but this is a set of findings")
    if settings.primary and not data.survey.in_split("val")[data.validation].all():
        raise DataError(
            "`primary=` needs a large enough val split that the checkpoint never trained on; "
            "calibrating on its training images would make the model too sure of itself"
        )
    if settings.primary and settings.test_share:
        raise SettingError(
            "`test_share=` would set aside images that the checkpoint may have trained on; "
            "with `primary=`, give the set a test split instead"
        )


def _in_colour(data: TrainingSet, settings: Settings, start: StartModel | None) -> bool:
    if settings.primary:
        return checkpoint_channels(settings) == 3
    return start.colour if start else data.survey.colour


def _identity(data: TrainingSet, settings: Settings, plan: Plan, ranks: Ranks, files: object) -> str:
    """A hash of all that decides the model, by which a resumed run knows its checkpoints."""
    survey = data.survey
    parts = {"train": data.train, "validation": data.validation, "set_aside": data.set_aside}
    record = {
        "images": {name: [survey.digests[row] for row in rows] for name, rows in parts.items()},
        "targets": {name: data.targets[rows].tolist() for name, rows in parts.items()},
        "classes": data.classes,
        "members": [dataclasses.asdict(member) for member in plan.members],
        "seed": plan.seed,
        "chooses_augment": plan.chooses_augment,
        "ranks": ranks.count,
        "combination": [plan.method, plan.paper, plan.beta],
        "reading": [settings.bits, settings.crop, plan.trim_borders],
        "promise": [settings.ok_accuracy, settings.intended_use],
        "checkpoint_classes": settings.classes,
        "files": files,
    }
    return sha256(msgspec.json.encode(record, order="sorted"))


def _weights_hash(weights: StrPath | None) -> str | None:
    if weights is None or weights == RANDOM_WEIGHTS:
        return None
    try:
        return sha256(Path(weights).read_bytes())
    except OSError as error:
        raise SettingError(f"{weights}: cannot read these weights ({error.strerror})") from error
