"""Keep libraries' warnings and log records from leaving the decoder, since pydicom's quote tag values.

`warnings.catch_warnings` would silence the host app's other threads as well, and is not thread-safe. The
filters here match only on a thread that is inside `quietly`, and so change nothing for anyone else.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

_quiet = ContextVar("quiet", default=False)


class _MatchesWhileQuiet(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _quiet.get() or super().__subclasscheck__(subclass)


class _AnyWarningWhileQuiet(Warning, metaclass=_MatchesWhileQuiet):
    pass


# A logger's filters do not apply to its children.
_LOGGERS = (
    "pydicom",
    "pydicom.pixels.decoders.base",
    "pydicom.pixels.processing",
    "pydicom.pixels.utils",
    "imagecodecs",
    "PIL.TiffImagePlugin",
)


@cache
def _filter_logs() -> None:
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(lambda _: not _quiet.get())


@contextmanager
def quietly() -> Iterator[None]:
    _filter_logs()
    # The first filter that matches wins, and the host may have added or reset filters since the last call.
    if not warnings.filters or warnings.filters[0][2] is not _AnyWarningWhileQuiet:
        warnings.simplefilter("ignore", _AnyWarningWhileQuiet)
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)
