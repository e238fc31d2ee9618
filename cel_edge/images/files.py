"""Read a file without hanging on a pipe or filling the memory."""

import mmap
import os
import stat
from collections.abc import Callable

from ..errors import ImageError
from .limits import check_length

_LARGE_BYTES = 16 << 20


def read_bytes(
    path: str | os.PathLike[str], count: int = -1, *, vet: Callable[[mmap.mmap], object] | None = None
) -> bytes:
    """All of a regular file, or its first `count` bytes. An `ImageError` leaves the path to the caller.

    `vet` sees a large file before it is read, and so can refuse it by its header alone.
    """
    try:
        # os.stat and open, because building a Path takes longer than reading a small image.
        status = os.stat(path)  # noqa: PTH116
        if stat.S_ISDIR(status.st_mode):
            os.scandir(path).close()  # The finder hands over folders that it could not list: say why.
            raise ImageError("this is a folder; give the image files in it")
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("this is a pipe or a device; save the image to a file first")
        if count < 0:
            check_length(status.st_size)
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            if vet and status.st_size > _LARGE_BYTES:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                    vet(mapped)
            return file.read(count)
    except FileNotFoundError:
        raise ImageError(
            "no such file; check the path, and where it leads if it is a link", "not_found"
        ) from None
    except OSError as error:
        raise ImageError(f"cannot be read ({error.strerror}); check the path and its permissions") from None
    except ValueError:
        raise ImageError("no file can have this name; check the path") from None
