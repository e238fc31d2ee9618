"""Read a list of paths from a pipe whose writer may wait for each row before it sends the next path."""

import codecs
import io
import os
import select
from collections.abc import Iterator

from ..errors import DataError

_CHUNK = 1 << 20
_LONGEST_LINE = 1 << 17  # bytes; Windows allows the longest paths, of 32,767 characters


def read_paths(stream: io.BufferedIOBase) -> Iterator[str | None]:
    """The path on each line, and None wherever the next path may be long in coming."""
    unfinished = b""
    while chunk := stream.read1(_CHUNK):
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield from map(_path, filter(bytes.strip, lines))
        if len(unfinished) > _LONGEST_LINE:
            raise _not_a_list()
        if not _has_more(stream):
            yield None
    if unfinished.strip():
        yield _path(unfinished)


def _path(line: bytes) -> str:
    if b"\0" in line or line.startswith(b"\x89PNG"):
        raise _not_a_list()
    try:
        return os.fsdecode(line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r"))
    except UnicodeDecodeError:  # on Windows, where a name is not just any bytes
        raise _not_a_list() from None


def _has_more(stream: io.BufferedIOBase) -> bool:
    try:
        readable, _, _ = select.select([stream], [], [], 0)
    except (OSError, ValueError):  # Windows can ask only sockets
        return False
    return bool(readable)


def _not_a_list() -> DataError:
    return DataError("standard input must be a list of paths in UTF-8, one on each line")
