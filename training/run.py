"""A whole training run: labelled images in, model folder out."""

import gc
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from cel_edge.errors import OutputError
from cel_edge.model import MANIFEST, Model, check_destination, read_model
from cel_edge.progress import Progress
from cel_edge.system.files import StrPath

from .job import Job
from .loop.device import choose_device, own_torch_state
from .loop.ranks import join_ranks
from .loop.workspace import Workspace
from .preparation import prepare_job
from .publish.finish import publish, review
from .publish.summary import Summary
from .settings import Settings


class _Silent(Progress):
    def note(self, message: str) -> None:
        pass


def run(
    sets: Sequence[StrPath],
    output: StrPath,
    settings: Settings,
    *,
    resume: bool,
    overwrite: bool,
    progress: Progress,
) -> Summary:
    folder = Path(output)
    device = choose_device(settings.device, progress)
    workspace = Workspace(folder, resume=resume, overwrite=overwrite)
    with join_ranks(device) as ranks, own_torch_state(device, settings.seed, settings.threads):
        if ranks.leader:
            check_destination(folder, overwrite or resume)
        with workspace.claimed() if ranks.leader else nullcontext():
            job = prepare_job(sets, settings, device, ranks, progress if ranks.leader else _Silent())
            finished = _finished(folder, job.record.run) if resume and not overwrite else None
            if finished:
                job.progress.note(f"{folder} is already finished")
                summary = review(job, finished) if ranks.leader else None
            else:
                summary = _train(job, workspace, folder, overwrite, settings)
            if ranks.leader:
                gc.collect()  # Windows cannot remove a cache that is still mapped
                workspace.remove(job.record.run)
        summary = ranks.gather(summary)[0]
    assert summary is not None
    return summary


def _train(job: Job, workspace: Workspace, folder: Path, overwrite: bool, given: Settings) -> Summary | None:
    trained = job.train(workspace)
    return publish(job, trained, given, folder, overwrite) if job.ranks.leader else None


def _finished(folder: Path, run: str) -> Model | None:
    """The model in `folder`, if it is this very run's."""
    if not (folder / MANIFEST).exists():
        return None
    model = read_model(folder)
    if model.manifest.training and model.manifest.training.run == run:
        return model
    raise OutputError(
        f"{folder}: holds a model from other data or settings; add `overwrite=` to `resume=` to replace it",
        "exists",
    )
