"""Everything that cel-edge raises. A message names the thing, the cause and the next step.

Messages and notes name a setting by its Python keyword, as `overwrite=`.
The command line words that as a flag.
"""

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Literal

KEYWORD = re.compile(r"`([a-z][a-z_]*)=`")

Cause = Literal[
    "bad_setting",
    "bad_data",
    "bad_model",
    "bad_image",  # readable, but not usable as it is given
    "not_found",
    "unsupported",
    "damaged",
    "too_large",
    "no_memory",
    "for_processing",
    "missing_extra",
    "device",
    "self_test",
    "cannot_write",
    "exists",
    "in_use",
    "cannot_resume",
    "no_better_than_chance",
    "training",
    "interrupted",
]


class CelEdgeError(Exception):
    """The base of all errors. The message is for people, and `cause` and `settings` are for programs."""

    cause: Cause = "bad_data"

    def __init__(self, message: str, cause: Cause | None = None) -> None:
        super().__init__(message)
        if cause is not None:
            self.cause = cause

    @property
    def settings(self) -> tuple[str, ...]:
        """The keywords that the message names."""
        return tuple(KEYWORD.findall(str(self)))


class ImageError(CelEdgeError):
    """One image cannot be read. Other images are not affected."""

    cause: Cause = "bad_image"


class DataError(CelEdgeError):
    """A folder of inputs or a labelled set cannot be used."""


class VideoError(DataError):
    """A source gave some frames, and then stalled, went away or turned out to be cut off."""

    cause: Cause = "interrupted"


class ModelError(CelEdgeError):
    """A model is missing, damaged or of a newer format."""

    cause: Cause = "bad_model"


class DeviceError(CelEdgeError):
    """The device that was asked for cannot run the model."""

    cause: Cause = "device"


class OutputError(CelEdgeError):
    """A result cannot be written, or would destroy something."""

    cause: Cause = "cannot_write"


class SettingError(CelEdgeError, ValueError):
    """An option or argument has a value that cannot be used."""

    cause: Cause = "bad_setting"


class TrainingError(CelEdgeError):
    """Training or export gave a result that must not be used."""

    cause: Cause = "training"


class MissingExtraError(CelEdgeError, ImportError):
    """A feature needs packages that a bare install leaves out."""

    cause: Cause = "missing_extra"


def needs_extra(feature: str, extra: str) -> str:
    """The message for a feature whose optional packages are not installed."""
    return f'{feature} needs the {extra} extra: run pip install ".[{extra}]" in the cel-edge checkout'


def require(feature: str, extra: str, *modules: str) -> None:
    """Raise MissingExtraError unless all of `modules` are installed. None of them is imported."""
    if not all(find_spec(module) for module in modules):
        raise MissingExtraError(needs_extra(feature, extra))


@contextmanager
def writing(destination: object) -> Iterator[None]:
    """Turn a full disk or a missing permission into an OutputError that names `destination`."""
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has seen enough, which is no fault
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL and destination == "standard output":
            raise BrokenPipeError from error  # which is how Windows says the same
        raise OutputError(f"{destination}: cannot be written ({error.strerror or error})") from error
