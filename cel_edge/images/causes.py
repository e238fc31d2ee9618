"""Turn whatever a library raises on a bad file into the ImageError that names its cause."""

import errno
from collections.abc import Callable
from typing import TypeVar

from ..errors import ImageError
from .files import unreadable
from .limits import damaged
from .memory import no_memory
from .privacy import quietly

Result = TypeVar("Result")


def with_cause(kind: str, read: Callable[[], Result]) -> Result:
    """What `read` gives for a file of this `kind`. Libraries raise every type on a bad one."""
    try:
        return read()
    except (ImageError, ImportError):
        raise
    except MemoryError:
        failure = no_memory()
    except OSError as error:
        # Pillow's own errors have no number, and EINVAL comes from seeking to a damaged offset.
        failure = damaged(kind) if error.errno in (None, errno.EINVAL) else unreadable(error)
    except Exception:
        failure = damaged(kind)
    raise failure  # Out here, so that the library's error, which may quote a tag, is not chained to it.


def discreetly(kind: str, read: Callable[[], Result]) -> Result:
    """As `with_cause`, and without the library's warnings and log records."""
    with quietly():
        return with_cause(kind, read)
