"""Turn predictions into rows, with their heatmaps, and send them to a results file or standard output."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import ImageError
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..inference.exam import Per
from ..inference.prediction import Prediction, Status
from ..results.formats import Format
from ..results.heatmap_files import prepare_folder, write_heatmaps
from ..results.lines import print_line
from ..results.resume import ResultsFile
from ..results.rows import Rows

_LAST_FIELDS: dict[Per | None, tuple[str, ...]] = {
    None: ("frame",),
    "file": ("frame", "frames"),
    "folder": ("frame", "frames", "best"),
    "study": ("frame", "frames", "best", "study"),
}


def rows_for(classifier: Classifier, format: Format, per: Per | None, uid: bool, heatmaps: bool) -> Rows:
    extra = []
    if uid:
        extra.append("uid")
    if heatmaps:
        extra.append("heatmap")
    findings = classifier.model.manifest.findings is not None
    return Rows(format, classifier.model.hash, classifier.classes, findings, extra, _LAST_FIELDS[per])


class Writer:
    """`file` is None for standard output, and `heatmaps` is a folder, whose files it `may_replace`."""

    def __init__(
        self,
        rows: Rows,
        file: ResultsFile | None,
        heatmaps: Path | None,
        read: ReadOptions,
        *,
        may_replace: bool,
    ) -> None:
        self.file = file
        self.counts: Counter[Status] = Counter()
        self._rows = rows
        self._heatmaps = heatmaps
        self._read = read
        self._may_replace = may_replace

    def start(self) -> None:
        if self._heatmaps:
            prepare_folder(self._heatmaps, self._may_replace)
        if self.file:
            self.file.start()
        else:
            print_line(self._rows.header())

    def row(self, prediction: Prediction) -> dict[str, Any]:
        """This writes the heatmaps, and may be called from several threads."""
        row = prediction.as_dict()
        if "study" in self._rows.last:
            row["study"] = prediction.study
        if "uid" in self._rows.extra:
            row["uid"] = prediction.uid
        if self._heatmaps:
            try:
                write_heatmaps(prediction, row, self._heatmaps, self._read)
            except ImageError as error:  # it has gone or changed since it was classified
                failure = Prediction.failed(prediction.path, error, prediction.model)
                return self.row(replace(failure, frame=prediction.frame, study=prediction.study))
        return row

    def write(self, row: dict[str, Any], identity: bytes, frame: int | None = None) -> None:
        """`identity` and `frame` are as for `ResultsFile.write`."""
        line = self._rows.line(row)
        if self.file:
            self.file.write(identity, row["status"], line, frame)
        else:
            print_line(line)
        self.counts[row["status"]] += 1
