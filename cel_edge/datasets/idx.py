"""Read IDX files, the format of MNIST."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError
from .samples import SPLIT_NAMES, Sample, Split

_NAME = re.compile(r"(?P<part>.*?)[-_.]?(?P<kind>images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?", re.IGNORECASE)
_SPLITS: dict[str, Split] = {**SPLIT_NAMES, "t10k": "test"}
_UNSIGNED_BYTES = b"\0\0\x08"


def read_idx(folder: Path) -> list[Sample]:
    """The samples of the IDX files in `folder`, which are none if it has no such files."""
    parts: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        if (match := _NAME.fullmatch(path.name)) and path.is_file() and not path.name.startswith("."):
            # A file often lies beside its own gzipped form, which sorts after it.
            parts.setdefault(match["part"].lower(), {}).setdefault(match["kind"].lower(), path)
    splits = {part: _SPLITS.get(re.split("[-_.]", part)[-1]) for part in parts}
    if len(parts) > 1 and (None in splits.values() or len(set(splits.values())) < len(parts)):
        raise DataError(
            f"{folder}: the IDX files {', '.join(parts)} are not the splits of one set; "
            "keep one pair each for train, val and test"
        )
    samples = []
    for part, files in parts.items():
        if len(files) < 2:
            [(kind, path)] = files.items()
            missing = "labels" if kind == "images" else "images"
            raise DataError(f"{path}: its file of {missing} is missing; put it in the same folder")
        images = _load(files["images"], 3)
        labels = _load(files["labels"], 1)
        if len(images) != len(labels):
            raise DataError(
                f"{files['labels']} has {len(labels):,} labels for {len(images):,} images; "
                "take both files from the same set"
            )
        names = _class_names(folder / "classes.txt", int(labels.max()) + 1)
        split = splits[part]
        samples += [
            Sample(f"{split or 'images'}/{number}", image, names[label], split)
            for number, (image, label) in enumerate(zip(images, labels, strict=True))
        ]
    return samples


def parse_idx(data: bytes, dimensions: int) -> NDArray[np.uint8]:
    """The array in an IDX file's bytes. Raises `ValueError`, with the cause, for anything else."""
    start = 4 + 4 * dimensions
    if len(data) < start or data[:4] != _UNSIGNED_BYTES + bytes([dimensions]):
        raise ValueError(f"not an IDX file of unsigned bytes in {dimensions} dimensions")
    shape = struct.unpack_from(f">{dimensions}I", data, 4)
    if 0 in shape:
        raise ValueError("it is empty")
    if len(data) - start != math.prod(shape):
        raise ValueError(f"its header gives {math.prod(shape):,} bytes but it holds {len(data) - start:,}")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def _load(path: Path, dimensions: int) -> NDArray[np.uint8]:
    data = path.read_bytes()
    try:
        # By content, because browsers unpack a download and keep its name.
        return parse_idx(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data, dimensions)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path}: {error}; download or copy it again") from None


def _class_names(path: Path, count: int) -> list[str]:
    if not path.exists():
        return [str(number) for number in range(count)]
    names = [line.strip() for line in path.read_text(encoding="utf-8-sig").rstrip().splitlines()]
    if len(names) < count or "" in names or len(set(names)) < len(names):
        raise DataError(f"{path}: give a different name on each line, for the labels 0 to {count - 1}")
    return names
