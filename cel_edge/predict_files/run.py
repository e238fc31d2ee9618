"""Classify files and folders into a results file or standard output: `cel-edge predict` as a function."""

import itertools
import os
import threading
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import DataError, ModelError, SettingError, require
from ..images import Crop, ReadOptions
from ..inference.classifier import Classifier
from ..inference.exam import Per, check_per
from ..inference.prediction import Status
from ..progress import LOGGED, Progress
from ..results.formats import Format, choose_format
from ..results.resume import ResultsFile
from ..system.files import StrPath
from ..system.gpu import Device
from ..system.parallel import ordered_map
from .answers import Answer, PredictEach, answers_for
from .hints import Hints
from .remaining import at_least_one, skip_done
from .units import Unit, Units, native
from .writer import Writer, rows_for

if TYPE_CHECKING:
    from .cluster import Cluster


def predict_files(
    classifier: Classifier,
    inputs: Iterable[StrPath | None],
    output: StrPath | None = None,
    *,
    format: Format | None = None,
    per: Per | None = None,
    heatmaps: StrPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    bits: int | None = None,
    crop: Crop | None = None,
    uid: bool = False,
    watch: bool = False,
    stop: threading.Event | None = None,
    scheduler: str | None = None,
    worker_device: Device = "auto",
    progress: Progress = LOGGED,
) -> Counter[Status]:
    """Write a row for every frame under `inputs`, and count the statuses, those of resumed rows included.

    `format` defaults to the output's extension, or else a table. `per` gives a row for each exam instead.
    `heatmaps` is a folder for overlays. A None among the inputs has every row so far written before the next
    input is asked for. With `watch` the inputs are folders, whose files get a row each until `stop` is set.
    `scheduler` is the address of a Dask cluster, whose workers then run the model on `worker_device`.
    """
    if resume and output is None:
        raise SettingError("`resume=` needs the results file, given with `output=`")
    check_per(per)
    if heatmaps is not None and not classifier.model.manifest.heatmaps:
        raise ModelError(f"{classifier.model.folder}: this model has no heatmaps")
    if watch:
        folders = _folders_to_watch(inputs, per, scheduler)
        per = "file"
        resume = resume or not overwrite
    read = classifier.model.read_options(bits, crop)
    folder = None if heatmaps is None else Path(heatmaps)
    rows = rows_for(classifier, choose_format(output, format, "table"), per, uid, folder is not None)
    file = None
    if output is not None:
        settings = repr((classifier.cascade.alpha, classifier.keep_unfamiliar, read, str(folder), watch))
        file = ResultsFile(Path(output), rows, settings, resume=resume, overwrite=overwrite)
    writer = Writer(rows, file, folder, read, may_replace=resume or overwrite)
    run = _Run(classifier, read, folder is not None, uid, writer, Hints(classifier, read, progress), progress)

    if watch:
        run.watch(folders, stop or threading.Event())
    else:
        found = Units(inputs, per)
        units = at_least_one(found, may_destroy=output is not None and os.path.lexists(output))
        run.classify(units, per, scheduler, worker_device)
        run.hints.finish(found)
    return writer.counts


def _folders_to_watch(inputs: Iterable[StrPath | None], per: Per | None, scheduler: str | None) -> list[str]:
    if per not in (None, "file"):
        raise SettingError(
            f"`watch=` gives a row for each file, since it cannot know when a {per} is complete"
        )
    if scheduler is not None:
        raise SettingError("`watch=` runs on this machine, and takes no `scheduler=`")
    require("watching a folder", "watch", "watchfiles")
    folders = []
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else filter(None, inputs):
        if not Path(given).is_dir():
            raise DataError(f"{given}: is not a folder; `watch=` takes folders that exist", "not_found")
        folders.append(native(os.fspath(given)))
    if not folders:
        raise SettingError("`watch=` needs a folder")
    return folders


@dataclass(frozen=True)
class _Run:
    classifier: Classifier
    read: ReadOptions
    heatmap: bool
    uid: bool
    writer: Writer
    hints: Hints
    progress: Progress

    def classify(
        self, units: Iterator[Unit | None], per: Per | None, scheduler: str | None, worker_device: Device
    ) -> None:
        file = self.writer.file
        with ExitStack() as stack:
            if file:
                units, self.writer.counts = skip_done(units, stack.enter_context(file))
            runner: Classifier | Cluster = self.classifier
            if scheduler is not None:  # before the output starts, so that a failed cluster leaves it as it is
                from . import cluster

                runner = stack.enter_context(cluster.Cluster(scheduler, self.classifier, worker_device))
            self.writer.start()
            finished = self._finished(units, partial(runner.predict_each, **self._options), per)
            stack.enter_context(closing(finished))
            for answer, row in self.progress.track(finished, "Classifying", None) if file else finished:
                identity = answer.unit.identity() if file else b""
                self.writer.write(row, identity, answer.prediction.frame if per is None else None)
                self.hints.add(answer.prediction)

    def watch(self, folders: list[str], stop: threading.Event) -> None:
        from ..inference.queue import PredictionQueue
        from .watch import watch_folders

        done: set[bytes] = set()
        with ExitStack() as stack:
            if self.writer.file:
                self.writer.counts = stack.enter_context(self.writer.file).read_done(done.add).counts
            self.writer.start()
            queue = stack.enter_context(PredictionQueue(self.classifier))
            submit = partial(queue.submit, wait=True, **self._options)
            self.progress.note(f"Watching {', '.join(folders)}")
            for identity, prediction in stack.enter_context(
                closing(watch_folders(folders, done, submit, stop))
            ):
                self.writer.write(self.writer.row(prediction), identity)

    def _finished(
        self, units: Iterator[Unit | None], predict_each: PredictEach, per: Per | None
    ) -> Generator[tuple[Answer, dict[str, Any]], None, None]:
        """Each answer with its row. The work looks ahead, and so is finished off at each pause."""

        def finish(answer: Answer) -> tuple[Answer, dict[str, Any]]:
            return answer, self.writer.row(answer.prediction)

        for is_pause, burst in itertools.groupby(units, key=lambda unit: unit is None):
            if not is_pause:
                with closing(
                    answers_for(filter(None, burst), predict_each, per, self.classifier.heads)
                ) as answers:
                    yield from ordered_map(finish, answers, self.classifier.threads if self.heatmap else 1)

    @property
    def _options(self) -> dict[str, Any]:
        return {"bits": self.read.bits, "crop": self.read.crop, "heatmap": self.heatmap, "uid": self.uid}
