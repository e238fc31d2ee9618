"""A whole training run: labelled images in, model folder out."""

from contextlib import ExitStack
from pathlib import Path

import torch

from cel_edge.datasets import prepare_training, read_labelled
from cel_edge.datasets.held_out import record_held_out
from cel_edge.errors import DataError, OutputError, SettingError
from cel_edge.model import MANIFEST, Model, check_destination, read_model, sha256
from cel_edge.model.manifest import Training
from cel_edge.progress import Progress
from cel_edge.system.files import StrPath

from .job import Job
from .loop.device import choose_device, own_torch_state
from .loop.ranks import Ranks, join_ranks
from .loop.workspace import Workspace
from .networks.own_primary import checkpoint_channels
from .plan import make_plan
from .publish.summary import Summary
from .settings import RANDOM_WEIGHTS, Settings


class _Silent(Progress):
    def note(self, message: str) -> None:
        pass


def run(
    data: StrPath, output: StrPath, settings: Settings, *, resume: bool, overwrite: bool, progress: Progress
) -> Summary:
    folder = Path(output)
    device = choose_device(settings.device, progress)
    with (
        join_ranks(device) as ranks,
        own_torch_state(device, settings.seed, settings.threads),
        ExitStack() as stack,
    ):
        progress = progress if ranks.leader else _Silent()
        if ranks.leader:
            check_destination(folder, overwrite or resume)
        workspace = stack.enter_context(Workspace(folder, resume=resume, overwrite=overwrite))
        job = prepare_job(data, settings, device, ranks, progress)
        finished = _finished(folder, job.record.run) if resume and not overwrite else None
        trained = None if finished else job.train(workspace)
        summary = None
        if ranks.leader:
            if trained:
                summary = job.publish(*trained, folder, overwrite)
            elif finished:
                progress.note(f"{folder} is already finished")
                summary = job.review(finished)
            del trained  # Windows cannot remove a cache that is still mapped
            workspace.remove()
        summary = ranks.gather(summary)[0]
    assert summary
    return summary


def prepare_job(
    data: StrPath, settings: Settings, device: torch.device, ranks: Ranks, progress: Progress
) -> Job:
    """Read, audit and split the set, and plan the run."""
    weights = _weights_hash(settings.primary or settings.weights)
    samples = read_labelled(data, settings.data_options, progress)
    prepared = prepare_training(
        samples, seed=settings.seed, read=settings.read_options, threads=settings.threads, progress=progress
    )
    survey = prepared.survey
    if settings.primary and any(survey.samples[row].split != "val" for row in prepared.validation):
        raise DataError(
            f"{data}: --primary needs a large enough val split that the checkpoint never trained on; "
            "calibrating on its training images would make the model too sure of itself"
        )
    colour = checkpoint_channels(settings) == 3 if settings.primary else survey.colour
    plan = make_plan(settings, images=len(prepared.train), side=survey.side, colour=colour)
    fingerprint, held_out = record_held_out(survey, prepared.validation)
    order = [survey.digests[row] for row in prepared.train]
    facts = (
        fingerprint,
        held_out,
        order,
        plan,
        weights,
        settings.classes,
        settings.read_options,
        ranks.count,
    )
    run = sha256(repr(facts).encode())
    record = Training(fingerprint=fingerprint, held_out=held_out, run=run, subsets=(), method=plan.method)
    return Job(settings, prepared, plan, record, device, ranks, progress)


def _finished(folder: Path, run: str) -> Model | None:
    """The model in `folder`, if it is this very run's."""
    if not (folder / MANIFEST).exists():
        return None
    model = read_model(folder)
    if model.manifest.training and model.manifest.training.run == run:
        return model
    raise OutputError(
        f"{folder}: holds a model from other data or settings; add --overwrite to --resume to replace it"
    )


def _weights_hash(weights: StrPath | None) -> str | None:
    if weights is None or weights == RANDOM_WEIGHTS:
        return weights and RANDOM_WEIGHTS
    try:
        return sha256(Path(weights).read_bytes())
    except OSError as error:
        raise SettingError(f"{weights}: cannot read these weights ({error.strerror})") from error
