"""Read a file without hanging on a pipe or filling the memory."""

import errno
import io
import mmap
import os
import stat
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import BinaryIO, TypeVar, cast

from ..errors import ImageError
from .formats import SIGNATURE_BYTES, Encoded
from .limits import MAX_DEPTH, check_length
from .memory import no_memory

Result = TypeVar("Result")

_LARGE_BYTES = 16 << 20


def read_bytes(path: str | os.PathLike[str], count: int = -1) -> bytes:
    """All of a regular file, or its first `count` bytes. An `ImageError` leaves the path to the caller."""
    file, status = _open(path)
    with file:
        if count < 0:
            check_length(status.st_size)
        try:
            return file.read(count)
        except OSError as error:
            raise unreadable(error) from None
        except MemoryError:
            raise no_memory() from None


def unreadable(error: OSError) -> ImageError:
    if error.errno == errno.ENOMEM:
        return no_memory()
    return ImageError(f"cannot be read ({error.strerror}); check the path and its permissions", "bad_image")


class Content:
    """The bytes of an encoded image. A large file stays on disk, and is read only as far as is needed."""

    def __init__(self, source: str | os.PathLike[str] | bytes, whole_if_small: bool = True) -> None:
        self.data: bytes | None = None
        self.file: BinaryIO
        self._identity: tuple[int, ...] | None = None
        if isinstance(source, bytes):
            self._hold(source)
            return
        file, status = _open(source)
        self.length = status.st_size
        self._identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
        if self.length > (_LARGE_BYTES if whole_if_small else 0):
            self.file = _BoundedReader(file, self.length)
            self.signature = self.head(SIGNATURE_BYTES)
            return
        with file:
            self._hold(file.read())

    def _hold(self, data: bytes) -> None:
        check_length(len(data))
        self.data = data
        self.file = io.BytesIO(data)
        self.length = len(data)
        self.signature = data[:SIGNATURE_BYTES]

    def head(self, count: int) -> bytes:
        self.file.seek(0)
        head = self.file.read(count)
        self.file.seek(0)
        return head

    def whole(self) -> bytes:
        check_length(self.length)
        return self.head(self.length) if self.data is None else self.data

    def parse(self, parser: Callable[[Encoded], Result]) -> Result:
        """Let `parser` look through the bytes without their being read into memory."""
        if self.data is not None:
            return parser(self.data)
        with mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return parser(mapped)

    def remembered(self, subject: Hashable, find: Callable[[], Result]) -> Result:
        """What `find` gave for this very file before. It keeps reading a clip by single frames linear."""
        if self._identity is None:
            return find()
        kept = _kept(self._identity, subject)
        if not kept:
            kept.append(find())
        return cast(Result, kept[0])

    def close(self) -> None:
        self.file.close()


@lru_cache(maxsize=64)
def _kept(identity: tuple[int, ...], subject: Hashable) -> list[object]:
    return []


class _BoundedReader(io.BufferedReader):
    """Python allocates whatever `read` is asked for, and a damaged length field asks for gigabytes."""

    def __init__(self, file: io.FileIO, length: int) -> None:
        super().__init__(file)
        self._length = length

    def read(self, size: int | None = -1, /) -> bytes:
        left = max(self._length - self.tell(), 0)
        size = left if size is None or size < 0 else min(size, left)
        if size:
            check_length(size)
        return super().read(size)


def _open(path: str | os.PathLike[str]) -> tuple[io.FileIO, os.stat_result]:
    try:
        # os.stat, because building a Path takes longer than reading a small image.
        status = os.stat(path)  # noqa: PTH116
        if stat.S_ISDIR(status.st_mode):
            os.scandir(path).close()  # The finder hands over folders that it could not list: say why.
            raise ImageError(
                f"this is a folder, and folders are searched only {MAX_DEPTH} deep; give the images in it",
                "bad_image",
            )
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("this is a pipe or a device; save the image to a file first", "bad_image")
        return io.FileIO(path), status
    except FileNotFoundError:
        raise ImageError(
            "no such file; check the path, and where it leads if it is a link", "not_found"
        ) from None
    except OSError as error:
        raise unreadable(error) from None
    except ValueError:
        raise ImageError("no file can have this name; check the path", "not_found") from None
