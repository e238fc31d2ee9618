"""Classify files and folders into a results file or standard output: `cel-edge predict` as a function."""

import itertools
import os
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, get_args

from ..errors import DataError, ImageError, ModelError, SettingError, writing
from ..images import Crop, ImageFinder, ReadOptions, find_images
from ..inference.classifier import Classifier
from ..inference.prediction import Prediction, Status
from ..progress import LOGGED, Progress
from ..results import overlays
from ..results.resume import ResultsFile
from ..results.rows import Format, Rows, as_row
from ..system.files import StrPath
from ..system.gpu import Device
from ..system.parallel import ordered_map

_FORMAT_BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}


def predict_files(
    classifier: Classifier,
    inputs: Iterable[StrPath],
    output: StrPath | None = None,
    *,
    format: Format | None = None,
    heatmaps: StrPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    bits: int | None = None,
    crop: Crop | None = None,
    uid: bool = False,
    scheduler: str | None = None,
    worker_device: Device = "auto",
    progress: Progress = LOGGED,
) -> Counter[Status]:
    """Write a row for every image under `inputs`, and count the statuses, those of resumed rows included.

    `format` defaults to the output's extension, or else a table. `heatmaps` is a folder for overlays.
    `scheduler` is the address of a Dask cluster, whose workers then run the model on `worker_device`.
    """
    if resume and output is None:
        raise SettingError("--resume needs the results file, given with -o")
    suffix = Path(output or "").suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise SettingError(f"{output}: workbooks are not written; name a .csv file, which spreadsheets open")
    format = format or _FORMAT_BY_SUFFIX.get(suffix, "table")
    if format not in get_args(Format):
        raise SettingError(f"format must be one of {', '.join(get_args(Format))}, not {format!r}")
    read, folder = ReadOptions(bits, crop), None if heatmaps is None else Path(heatmaps)
    if folder and not classifier.model.manifest.heatmaps:
        raise ModelError(f"{classifier.model.folder}: this model has no heatmaps")
    rows = Rows(format, classifier.classes, ["uid"] * uid + ["heatmap"] * bool(folder))
    file = None if output is None else ResultsFile(Path(output), resume=resume, overwrite=overwrite)

    finder = find_images(inputs)
    paths = _at_least_one(finder)
    if folder:
        overlays.prepare_folder(folder, resume or overwrite)

    def finish(prediction: Prediction) -> dict[str, Any]:
        row = as_row(prediction) | ({"uid": prediction.uid} if uid else {})
        if folder:
            row["heatmap"] = None
            if prediction.heatmap is not None and prediction.path is not None:
                try:
                    row["heatmap"] = overlays.write_overlay(prediction.path, prediction.heatmap, folder, read)
                except ImageError as error:  # it has gone or changed since it was classified
                    return finish(
                        Prediction(
                            path=prediction.path, status="error", error=str(error), model=prediction.model
                        )
                    )
        return row

    with ExitStack() as stack:
        predict_many: Callable[..., Generator[Prediction, None, None]] = classifier.predict_many
        if scheduler is not None:  # first, so that a cluster that fails to start leaves the output as it is
            from .cluster import Cluster

            predict_many = stack.enter_context(Cluster(scheduler, classifier, worker_device)).predict_many
        write: Callable[[str, Status, str], None]
        if file is None:
            counts: Counter[Status] = Counter()
            write = _print
            _print("", "ok", rows.header())
        else:
            settings = repr((classifier.cascade.alpha, classifier.keep_unfamiliar, rows, read, str(folder)))
            counts = stack.enter_context(file).start(classifier.model.hash, settings, rows.header(), paths)
            write = file.write
        predictions = predict_many(paths, bits=bits, crop=crop, heatmap=bool(folder), uid=uid)
        stack.enter_context(closing(predictions))
        finished = stack.enter_context(
            closing(ordered_map(finish, predictions, classifier.threads if folder else 1))
        )
        for row in finished if file is None else progress.track(finished, "Classifying", None):
            write(row["path"], row["status"], rows.line(row))
            counts[row["status"]] += 1
    if finder.passed_over:
        progress.note(f"Passed over {finder.passed_over:,} hidden or non-image files")
    if 2 * counts["unfamiliar"] > counts.total() - counts["error"]:
        progress.note(
            "Most of these images are unlike the model's training images. If they are of the right kind, "
            "adapt the model to them with `cel-edge tune`."
        )
    return counts


def _at_least_one(finder: ImageFinder) -> Iterator[str]:
    """The finder's paths, once one of them is known to exist: a typing error must not replace any results."""
    found, seen = iter(finder), []
    for path in found:
        seen.append(path)
        if os.path.lexists(path):
            return itertools.chain(seen, found)
    cause = f"{seen[0]} does not exist" if seen else f"passed over {finder.passed_over} other files"
    raise DataError(f"no images found: {cause}")


def _print(_path: str, _status: Status, line: str) -> None:
    with writing("standard output"):
        sys.stdout.write(line)
        sys.stdout.flush()
