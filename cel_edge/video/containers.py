"""Tell a whole video from one that is cut off, when it gives fewer frames than OpenCV expects.

OpenCV's count is often the file's length times the rate, and that length includes the sound. For MP4 it also
includes the frames that trimming has hidden. The container's own sizes say whether anything is missing.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from pathlib import Path

_MP4 = re.compile(rb".{4}(ftyp|moov|mdat|wide|free|skip)", re.DOTALL)
_MATROSKA = b"\x1a\x45\xdf\xa3"
_FLV = b"FLV"
_FLV_SIZE = b"\x08filesize\0"  # in the metadata, before the file's size
_ASF = b"\x30\x26\xb2\x75"
# Ogg and the MPEG streams state no length. FFmpeg measures it at the end of the file, wherever that is.
_MEASURED = re.compile(rb"OggS|\0\0\x01\xba|G.{187}G|.{4}G.{191}G", re.DOTALL)

_SLACK = 0.1  # seconds by which the picture may fall short of a stated length

Span = tuple[int, int]  # where some content starts and ends in the file


def is_whole(path: Path, seconds: float) -> bool:
    """Whether the file holds all that it says it does, given that its picture lasted `seconds`."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data[:256]
        try:
            if _MP4.match(start):
                return _mp4_is_whole(data, seconds)
            if start.startswith(_MATROSKA):
                return _matroska_is_whole(data)
            if start.startswith(_FLV):
                return _flv_is_whole(data)
            if start.startswith(_ASF):
                return _asf_is_whole(data)
        except (struct.error, LookupError, ValueError, ZeroDivisionError):  # a size that leads nowhere
            return False
        return bool(_MEASURED.match(start))


def _mp4_is_whole(data: mmap.mmap, seconds: float) -> bool:
    movie = _box(data, (0, len(data)), b"moov")
    if any(kind == b"mvex" for kind, _ in _boxes(data, movie)):  # in fragments, with no list of frames
        return max(end for _, (_, end) in _boxes(data, (0, len(data)))) == len(data)
    header, _ = _box(data, movie, b"mvhd")
    (ticks_per_second,) = struct.unpack_from(">I", data, header + (20 if data[header] else 12))
    for kind, track in _boxes(data, movie):
        if kind == b"trak":
            handler, _ = _box(data, _box(data, track, b"mdia"), b"hdlr")
            if data[handler + 8 : handler + 12] == b"vide":
                return bool(seconds + _SLACK >= _shown_ticks(data, track) / ticks_per_second)
    return False


def _shown_ticks(data: mmap.mmap, track: Span) -> int:
    """The length of the parts that the track's edit list shows."""
    start, end = _box(data, _box(data, track, b"edts"), b"elst")
    edits = struct.iter_unpack(">QqI" if data[start] else ">IiI", data[start + 8 : end])
    return sum(length for length, source_time, _ in edits if source_time >= 0)


def _box(data: mmap.mmap, within: Span, wanted: bytes) -> Span:
    for kind, content in _boxes(data, within):
        if kind == wanted:
            return content
    raise LookupError(wanted)


def _boxes(data: mmap.mmap, within: Span) -> Iterator[tuple[bytes, Span]]:
    place, end = within
    while place < end:
        size, kind = struct.unpack_from(">I4s", data, place)
        header = 8
        if size == 1:
            (size,) = struct.unpack_from(">Q", data, place + 8)
            header = 16
        elif size == 0:
            size = end - place
        if size < header:
            raise ValueError("a box is smaller than its header")
        yield kind, (place + header, place + size)
        place += size


def _matroska_is_whole(data: mmap.mmap) -> bool:
    """Whether the parts of the segment, which follows the header, lead from one to the next up to its end."""
    _, header_end = _element(data, 0)
    place, end = _element(data, header_end)
    while place < end:
        _, place = _element(data, place)
    return place == end <= len(data)


def _element(data: mmap.mmap, place: int) -> Span:
    """An element starts with its ID and its size. The first bit that is set in each gives its length."""
    if not data[place]:
        raise ValueError("no ID starts with a zero")
    place += 9 - data[place].bit_length()
    length = 9 - data[place].bit_length()
    size = int.from_bytes(data[place : place + length], "big") & ((1 << 7 * length) - 1)
    return place + length, place + length + size


def _flv_is_whole(data: mmap.mmap) -> bool:
    """Each tag has a header of 11 bytes that gives its size, and ends by repeating the size of both."""
    stated = data.find(_FLV_SIZE, 0, 4096)
    if stated >= 0 and struct.unpack_from(">d", data, stated + len(_FLV_SIZE))[0] > len(data):
        return False
    size = int.from_bytes(data[-4:], "big")
    tag = len(data) - 4 - size
    return tag > 0 and int.from_bytes(data[tag + 1 : tag + 4], "big") + 11 == size


def _asf_is_whole(data: mmap.mmap) -> bool:
    """Each object gives its size after a name of 16 bytes."""
    place = 0
    while place < len(data):
        (size,) = struct.unpack_from("<Q", data, place + 16)
        if size == 0:
            return False
        place += size
    return place == len(data)
