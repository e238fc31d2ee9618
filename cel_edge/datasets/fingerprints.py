"""Identify images and labelled sets by their content."""

import hashlib
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from ..images import Frame, Source
from ..images.files import Content, unreadable
from .samples import Sample

_PIECE_BYTES = 1 << 20


def digest(source: Source) -> bytes:
    """SHA-256 of a file's bytes, or of an array's in row order. A frame has the digest of its file.

    Raises `ImageError` if the file is unreadable.
    """
    if isinstance(source, np.ndarray):
        return hashlib.sha256(source.tobytes()).digest()
    if isinstance(source, bytes | bytearray | memoryview):
        return hashlib.sha256(source).digest()
    # In pieces, since a clip may be larger than the memory.
    hasher = hashlib.sha256()
    try:
        with closing(Content(source.path if isinstance(source, Frame) else source)) as content:
            while piece := content.file.read(_PIECE_BYTES):
                hasher.update(piece)
    except OSError as error:
        raise unreadable(error) from None
    return hasher.digest()


def fingerprint(samples: Sequence[Sample], digests: Sequence[bytes]) -> str:
    """Hex SHA-256 of the sorted UTF-8 lines `<hex digest> <label>\\n`, one for each sample.

    Released models store this, so it must never change.
    """
    lines = (
        f"{image.hex()} {sample.label}\n".encode(errors="surrogateescape")
        for sample, image in zip(samples, digests, strict=True)
    )
    return hashlib.sha256(b"".join(sorted(lines))).hexdigest()
