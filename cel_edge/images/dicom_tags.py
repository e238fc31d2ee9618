"""Read a DICOM file's tags, and find its pixels without reading them."""

import math
import re
import zlib
from functools import cache
from typing import Any, BinaryIO, NamedTuple, cast

from pydicom import Dataset, uid
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence
from pydicom.tag import BaseTag, Tag

from ..errors import ImageError
from .files import Content
from .limits import check_length

UNDEFINED_LENGTH = 0xFFFFFFFF
_UID = re.compile(r"(?=.{,64}\Z)[0-2](\.(0|[1-9][0-9]*)){2,}")
_PIXEL_KEYWORDS = {0x7FE00010: "PixelData", 0x7FE00008: "FloatPixelData", 0x7FE00009: "DoubleFloatPixelData"}


class PixelElement(NamedTuple):
    file: BinaryIO
    data: bytes | None  # all of `file`, if that is in memory
    start: int
    length: int
    keyword: str
    vr: str | None


def read_image_tags(content: Content) -> tuple[Dataset, PixelElement]:
    """The tags before the pixels, and where the pixels are."""
    dataset, element = read_any_tags(content)
    if "Rows" not in dataset:
        raise ImageError(
            "the DICOM file holds no image, or is cut off; export the image again", "unsupported"
        )
    if element is None:
        raise ValueError("the file ends before its pixels")
    return dataset, element


def read_study(content: Content) -> str | None:
    dataset, _ = read_any_tags(content)
    # An image that is cut off before its size still belongs to its study, and a report does not.
    is_image = "Rows" in dataset or "Image" in uid.UID(unique_id(dataset, "SOPClassUID") or "").name
    return unique_id(dataset, "StudyInstanceUID") if is_image else None


def read_any_tags(content: Content) -> tuple[Dataset, PixelElement | None]:
    deflated = uid.DeflatedExplicitVRLittleEndian.encode() in content.head(4096) and _is_deflated(
        content.file
    )
    found: list[tuple[str, str | None, int]] = []

    def at_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
        keyword = _PIXEL_KEYWORDS.get(int(tag))
        if keyword:
            found.append((keyword, vr, length))
        return keyword is not None

    dataset = read_partial(content.file, at_pixels, force=True)
    if not found:
        return dataset, None
    keyword, vr, length = found[-1]
    file = cast(BinaryIO, dataset.buffer) if deflated else content.file
    start = file.tell() + (12 if vr else 8)  # pydicom has stepped back to the element's own header.
    end_of_file = file.seek(0, 2)
    if length != UNDEFINED_LENGTH:
        length = min(length, end_of_file - start)
    return dataset, PixelElement(file, None if deflated else content.data, start, length, keyword, vr)


def _is_deflated(file: BinaryIO) -> bool:
    """pydicom inflates a whole file at once, however large it turns out, so the limit is checked here."""
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    deflated = bool(meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian)
    if deflated:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        length = 0
        while chunk := file.read(1 << 14):
            length += len(inflater.decompress(chunk))
            check_length(length + 1)
    file.seek(0)
    return deflated


def optional(dataset: Dataset, keyword: str) -> Any:
    """A tag's value, or None if it is missing or badly written. One such tag does not spoil a file."""
    tag = _tag(keyword)
    if tag not in dataset.keys():  # noqa: SIM118 (Dataset's own `in` takes several times as long)
        return None
    try:
        return dataset[tag].value
    except MemoryError:
        raise
    except Exception:  # pydicom raises every type on a bad value.
        return None


@cache
def _tag(keyword: str) -> BaseTag:
    return Tag(keyword)


def text(dataset: Dataset, keyword: str) -> str:
    return str(optional(dataset, keyword) or "").strip()


def unique_id(dataset: Dataset, keyword: str) -> str | None:
    """Only what has the form of a UID, since a badly made file may hold a name there."""
    value = text(dataset, keyword)
    return value if _UID.fullmatch(value) else None


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """A tag's values, or none unless they are all finite numbers."""
    value = optional(dataset, keyword)
    if value is None:
        return []
    try:
        values = [_as_float(each) for each in (value if isinstance(value, MultiValue | list) else [value])]
    except (TypeError, ValueError):
        return []
    return values if all(map(math.isfinite, values)) else []


def _as_float(value: Any) -> float:
    """Devices set to a European language write decimal commas. `4,096` could mean two things."""
    if isinstance(value, str) and not re.fullmatch(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*", value):
        return float(value.replace(",", "."))
    return float(value)


def number(dataset: Dataset, keyword: str) -> float | None:
    """The first of a tag's values."""
    return next(iter(numbers(dataset, keyword)), None)


def item(dataset: Dataset, keyword: str, index: int = 0) -> Dataset | None:
    """An item of a sequence, if there is one at `index`."""
    sequence = optional(dataset, keyword)
    if isinstance(sequence, Sequence) and index < len(sequence):
        return sequence[index]
    return None
