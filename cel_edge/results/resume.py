"""A results file that can be carried on after a crash.

A hidden journal beside it starts with a hash of the run's model and settings. Then comes a record for each
row, written before the row: which input it was, where the row ends, and its status.
"""

import hashlib
import os
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, get_args

from ..errors import OutputError, writing
from ..inference.prediction import Status
from ..system.files import lock
from .guards import refuse_image_or_model

_RECORD = struct.Struct("<8sQB")
_STATUSES: tuple[Status, ...] = get_args(Status)


def _identity(path: str) -> bytes:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs as much as a small image's decoding)
        facts = (status.st_size, status.st_mtime_ns)
    except (OSError, ValueError):
        facts = None
    return hashlib.blake2b(repr((path, facts)).encode(errors="backslashreplace"), digest_size=8).digest()


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


class ResultsFile(ExitStack):
    """Call `start`, then `write` for each input that `start` left in `paths`."""

    def __init__(self, path: Path, *, resume: bool, overwrite: bool) -> None:
        super().__init__()
        self._path, self._journal_path = path, path.with_name(f".{path.name}.resume")
        with writing(path):
            exists = path.is_file()
            refuse_image_or_model(path)
        self._resume, self._end = resume, 0
        if exists and not (resume or overwrite):
            raise OutputError(f"{path}: already exists; name another file, or pass --resume or --overwrite")

    def start(self, model: str, settings: str, header: str, paths: Iterator[str]) -> Counter[Status]:
        """Take from `paths` the inputs that already have a row, and count their statuses."""
        mark = hashlib.sha256(encode(model + settings)).digest()
        done: Counter[Status] = Counter()
        with writing(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.enter_context(self._path.open("ab", buffering=0))
            # A pipe or a device cannot be resumed, and has no place for a journal beside it.
            regular = self._path.is_file()
            if regular:
                lock(self._file, self._path)
                if self._resume and self._path.stat().st_size:
                    self._end = self._skip_done(mark, model, paths, done)
                self._file.truncate(self._end)
            self._journal = self.enter_context(
                (self._journal_path if regular else Path(os.devnull)).open("ab", buffering=0)
            )
            if regular:
                self._journal.truncate(len(mark) + done.total() * _RECORD.size if done else 0)
            if not done:
                self._append(self._journal, mark)
                self._append(self._file, encode(header))
                self._end = len(encode(header))
        return done

    def write(self, path: str, status: Status, line: str) -> None:
        content = encode(line)
        self._end += len(content)
        with writing(self._path):
            self._append(self._journal, _RECORD.pack(_identity(path), self._end, _STATUSES.index(status)))
            self._append(self._file, content)

    @staticmethod
    def _append(file: BinaryIO, content: bytes) -> None:
        while content:  # an unbuffered write takes only what fits, and fails on the next call
            content = content[file.write(content) :]

    def _skip_done(self, mark: bytes, model: str, paths: Iterator[str], done: Counter[Status]) -> int:
        """Where the last whole row ends."""
        if not self._journal_path.is_file():
            raise self._refusal(f"{self._journal_path.name}, the record of its run, is missing")
        size, kept = self._path.stat().st_size, 0
        with self._journal_path.open("rb") as journal:
            if journal.read(len(mark)) != mark:
                raise self._refusal("the model or the settings have changed")
            while len(record := journal.read(_RECORD.size)) == _RECORD.size:
                identity, end, status = _RECORD.unpack(record)
                if not kept < end <= size:
                    break
                path = next(paths, None)
                if path is None or _identity(path) != identity:
                    raise self._refusal(
                        f"the inputs have changed, from row {done.total() + 1} ({path or 'the end'})"
                    )
                done[_STATUSES[status]] += 1
                kept = end
        with self._path.open("rb") as file:
            file.seek(max(kept - 1, 0))
            # A power cut can leave whole rows that the journal lacks. Any other line there is the user's.
            whole = (line for line in file if line.endswith(b"\n"))
            if kept and (file.read(1) != b"\n" or any(encode(model) not in line for line in whole)):
                raise self._refusal("it has been edited")
        return kept

    def _refusal(self, cause: str) -> OutputError:
        return OutputError(
            f"{self._path}: cannot resume, as {cause}; start again with --overwrite in place of --resume"
        )
