"""A stream's rows, and its closing message with the answer for the whole exam."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..errors import VideoError
from ..inference.classifier import Classifier
from ..inference.exam import Exam
from ..inference.prediction import Prediction, Status
from ..inference.steadier import Steady
from ..progress import Progress
from ..results.formats import Format
from ..results.rows import Rows, describe_answer, describe_frames
from .sources import Frame

_FRAME_FIELDS = ("frame", "time", "dropped", "steady_status", "steady_label", "steady_confidence")
_EXAM_FIELDS = ("frame", "frames")


class Report:
    """`name` is the source's. With `exam_only` there is one row, at the end, and none for the frames."""

    def __init__(
        self,
        classifier: Classifier,
        name: str,
        format: Format,
        exam_only: bool,
        write: Callable[[str], None],
        progress: Progress,
    ) -> None:
        self.counts: Counter[Status] = Counter()
        self._name = name
        self._exam_only = exam_only
        self._write = write
        self._progress = progress
        self._exam = Exam(classifier.heads)
        self._dropped = 0
        findings = classifier.model.manifest.findings is not None
        fields: tuple[str, ...] = _EXAM_FIELDS if exam_only else _FRAME_FIELDS
        if findings and not exam_only:
            fields += ("steady_findings",)
        self._rows = Rows(format, classifier.model.hash, classifier.classes, findings, last=fields)
        write(self._rows.header())

    def add(self, frame: Frame, steady: Steady) -> None:
        prediction = replace(steady.prediction, path=self._name, frame=frame.number)
        self._dropped = frame.number - self.counts.total()
        self._exam.add(prediction)
        self.counts[prediction.status] += 1
        if not self._exam_only:
            self._write(self._rows.line(self._frame_row(prediction, steady, round(frame.time, 6))))

    def finish(self) -> None:
        self._note_dropped()
        if not self.counts:
            return
        row = self._exam.result().as_dict()
        if self._exam_only:
            self._write(self._rows.line(row))
        answer = ", ".join(filter(None, [row["status"], describe_answer(row) or row["error"]]))
        self._progress.note(f"Whole exam: {answer} ({describe_frames(row)})")

    def fail(self, error: VideoError) -> None:
        """A program that reads only the rows must not take them for complete, nor keep the last label."""
        self._note_dropped()
        failure = Prediction.failed(self._name, error, self._rows.model)
        if self._exam_only:
            self._write(self._rows.line(failure.as_dict()))
        else:
            self._write(self._rows.line(self._frame_row(failure, Steady("error", None, None, failure), None)))

    def abandon(self) -> None:
        """The frames that were never read might have changed the exam's answer, so it gets none."""
        if self._exam_only:
            self.fail(VideoError(f"{self._name}: the run was stopped before the end of the file"))

    def _note_dropped(self) -> None:
        if self._dropped:
            total = self._dropped + self.counts.total()
            self._progress.note(f"Dropped {self._dropped:,} of {total:,} frames to keep up")

    def _frame_row(self, prediction: Prediction, steady: Steady, time: float | None) -> dict[str, Any]:
        row = prediction.as_dict() | {
            "frame": prediction.frame,
            "time": time,
            "dropped": self._dropped,
            "steady_status": steady.status,
            "steady_label": steady.label,
            "steady_confidence": steady.confidence,
        }
        if self._rows.findings:
            findings = steady.findings
            row["steady_findings"] = findings and {name: each.as_dict() for name, each in findings.items()}
        return row
