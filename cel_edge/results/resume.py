"""A results file that can be carried on after a crash.

A hidden journal beside it starts with a hash of the run's model and settings. Then comes a record for each
row, written before the row: which input it was, where the row ends, its status, and its place in a clip.
"""

import hashlib
import os
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple, get_args

from ..errors import OutputError, writing
from ..inference.prediction import Status
from ..system.files import check_output, locked
from .guards import refuse_image_or_model
from .lines import AppendedFile, encode
from .rows import Rows

_RECORD = struct.Struct("<8sQB")
_STATUSES: tuple[Status, ...] = get_args(Status)
# The last byte of a record is the status's index, plus one of these for the row of a frame.
_FIRST_FRAME = 0x10
_LATER_FRAME = 0x20

Facts = tuple[int, int]  # a file's size, and its time of modification in nanoseconds


def facts_of(path: str) -> Facts | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs as much as a small image's decoding)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def identity(files: Iterable[tuple[str, Facts | None]]) -> bytes:
    """A hash that changes when one of these files does."""
    return hashlib.blake2b(encode("".join(map(repr, files))), digest_size=8).digest()


class Record(NamedTuple):
    input: bytes  # its identity
    end: int
    status: Status
    part: int  # 0, _FIRST_FRAME or _LATER_FRAME


class Done(NamedTuple):
    counts: Counter[Status]
    # The journal cannot tell whether the last input, if it is a clip, was finished. Its rows are not kept.
    redo_last: bool


class ResultsFile:
    """A context that holds the file's lock. Call `read_done`, `start`, and `write` for each row to come."""

    def __init__(self, path: Path, rows: Rows, settings: str, *, resume: bool, overwrite: bool) -> None:
        """`settings` spells out whatever else decides the rows. Nothing is changed before `start`."""
        self._path = path
        self._rows = rows
        self._resume = resume
        self._overwrite = overwrite
        self._mark = hashlib.sha256(encode(repr(rows) + settings)).digest()
        self._open = ExitStack()
        self._records = 0
        self._end = 0

    def __enter__(self) -> "ResultsFile":
        check_output(self._path, overwrite=True)  # before the lock, which would make the folder
        with ExitStack() as stack:
            stack.enter_context(locked(self._path))
            refuse_image_or_model(self._path)
            check_output(self._path, overwrite=self._resume or self._overwrite, resumable=True)
            self._open = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()

    def read_done(self, take: Callable[[bytes], None]) -> Done:
        """What a resumed run keeps. `take` is called with the identity of each input that has rows."""
        kept: Counter[Status] = Counter()
        clip: Counter[Status] = Counter()  # the rows of the latest input, if it has one for each frame
        end = 0
        with writing(self._path):
            if not (self._resume and self._path.is_file() and self._path.stat().st_size):
                return Done(kept, redo_last=False)
            for record in self._whole_records():
                if record.part != _LATER_FRAME:
                    take(record.input)
                    kept.update(clip)
                    clip.clear()
                    self._end = end
                end = record.end
                if record.part:
                    clip[record.status] += 1
                else:
                    kept[record.status] += 1
                    self._end = end
            self._check_unedited(end)
        self._records = kept.total()
        return Done(kept, redo_last=bool(clip))

    def start(self) -> None:
        """Drop all but the rows that `read_done` kept."""
        kept = len(self._mark) + self._records * _RECORD.size if self._records else 0
        self._file = self._append_to(self._path, self._end if self._records else 0)
        # A pipe or a device cannot be resumed, and has no place for a journal beside it.
        self._journal = self._append_to(self._journal_path, kept) if self._path.is_file() else None
        if not self._records:
            if self._journal:
                self._journal.append(self._mark)
            self._file.append(encode(self._rows.header()))

    def write(self, input: bytes, status: Status, line: str, frame: int | None = None) -> None:
        """`input` is an `identity`. `frame` is for an input that has a row for each of its frames."""
        content = encode(line)
        if self._journal:
            code = _STATUSES.index(status)
            if frame is not None:
                code += _LATER_FRAME if frame else _FIRST_FRAME
            self._journal.append(_RECORD.pack(input, self._file.length + len(content), code))
        self._file.append(content)

    def refusal(self, cause: str) -> OutputError:
        return OutputError(
            f"{self._path}: cannot resume, as {cause}; start again with `overwrite=` in place of `resume=`",
            "cannot_resume",
        )

    @property
    def _journal_path(self) -> Path:
        return self._path.with_name(f".{self._path.name}.resume")

    def _append_to(self, path: Path, keep: int) -> AppendedFile:
        return self._open.enter_context(closing(AppendedFile(path, keep)))

    def _whole_records(self) -> Iterator[Record]:
        """The records whose rows were written to their end."""
        if not self._journal_path.is_file():
            raise self.refusal(f"{self._journal_path.name}, the record of its run, is missing")
        size = self._path.stat().st_size
        last_end = 0
        with self._journal_path.open("rb") as journal:
            if journal.read(len(self._mark)) != self._mark:
                raise self.refusal("the model or the settings have changed")
            while len(content := journal.read(_RECORD.size)) == _RECORD.size:
                input, end, code = _RECORD.unpack(content)
                if not last_end < end <= size:
                    return
                part = code & (_FIRST_FRAME | _LATER_FRAME)
                yield Record(input, end, _STATUSES[code - part], part)
                last_end = end

    def _check_unedited(self, end: int) -> None:
        """A power cut can leave whole rows that the journal lacks. Any other line there is the user's."""
        if not end:
            return
        with self._path.open("rb") as file:
            file.seek(end - 1)
            at_line_end = file.read(1) == b"\n"
            whole = (line.decode(errors="replace") for line in file if line.endswith(b"\n"))
            if not at_line_end or not all(map(self._rows.could_have_written, whole)):
                raise self.refusal("it has been edited")
