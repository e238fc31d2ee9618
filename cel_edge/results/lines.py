"""Write whole lines, at once, to a file or to standard output."""

import sys
from contextlib import suppress
from pathlib import Path

from ..errors import writing


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def print_line(line: str) -> None:
    with writing("standard output"):
        sys.stdout.write(line)
        sys.stdout.flush()


class AppendedFile:
    """A file that grows by whole pieces: each is passed on at once, and one that does not fit is taken back.

    It starts with the first `keep` bytes of what the file held. It may also be a pipe or a device.
    """

    def __init__(self, path: Path, keep: int = 0) -> None:
        self._path = path
        self.length = keep
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab", buffering=0)
            if path.is_file():
                self._file.truncate(keep)

    def append(self, content: bytes) -> None:
        rest = content
        try:
            while rest:  # an unbuffered write takes only what fits, and fails on the next call
                rest = rest[self._file.write(rest) :]
        except OSError:
            with suppress(OSError):
                self._file.truncate(self.length)
            with writing(self._path):
                raise
        self.length += len(content)

    def close(self) -> None:
        with writing(self._path):
            self._file.close()
