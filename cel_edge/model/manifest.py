"""manifest.json: its schema and the rules that a valid one keeps."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ..errors import ModelError

FORMAT = 1
MAX_SIZE = 4096

# The names of the members' outputs.
LOGITS = "logits"
FEATURES = "features"  # the trunk's output, which a tail takes
SUMMARY = "summary"  # the same, pooled, for the distance from the training images
LAST_MAP = "map"  # the last feature map, which a heatmap graph takes
HEATMAP = "heatmap"  # a heatmap graph's output

# A plain name, so that no file lies outside the model's folder.
FileName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_][A-Za-z0-9_.-]*\Z", max_length=128)]
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(ge=1e-6, le=1e12)]
Method = Literal["complementary", "average", "stacked"]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class HashedFile(_Section, frozen=True):
    file: FileName
    sha256: Sha256


class PixelInput(_Section, frozen=True):
    size: Annotated[int, Meta(ge=1, le=MAX_SIZE)]
    channels: Literal[1, 3]
    fit: Literal["stretch", "crop"] = "stretch"
    # For networks trained elsewhere: Pillow's filters, and the middle share of each side that is kept.
    interpolation: Literal["area", "bilinear", "bicubic"] = "area"
    crop_pct: Annotated[float, Meta(ge=0.1, le=1)] = 1.0

    @property
    def resized(self) -> int:
        """The side before `crop_pct` is cut out."""
        return math.floor(self.size / self.crop_pct)


class Member(HashedFile, frozen=True):
    weight: Annotated[float, Meta(gt=0, le=1)]
    temperature: Positive
    input: PixelInput | str  # pixels, or the name of one of the primary's outputs


class Unfamiliar(HashedFile, frozen=True):
    threshold: Positive


class SelfTest(HashedFile, frozen=True):
    tolerance: Fraction  # of a member's largest logit


class Training(_Section, frozen=True):
    fingerprint: Sha256  # of the labelled images outside the test split
    held_out: bytes  # a bit for each of them, set if it was validation data
    run: Sha256  # of the data and the settings together
    subsets: tuple[tuple[int, ...], ...]  # the size of each member's X_i, by class
    method: Method = "complementary"


class Manifest(_Section, frozen=True, kw_only=True):
    format: int = FORMAT
    classes: Annotated[tuple[Annotated[str, Meta(min_length=1)], ...], Meta(min_length=2)]
    members: Annotated[tuple[Member, ...], Meta(min_length=1)]
    alpha: Fraction | None
    offset: tuple[Annotated[float, Meta(ge=-1e3, le=1e3)], ...]
    uncertain_below: Fraction = 0.0
    unfamiliar: Unfamiliar | None = None
    heatmaps: tuple[HashedFile, ...] | None = None
    self_test: SelfTest | None = None
    stack: HashedFile | None = None
    training: Training | None = None

    def __post_init__(self) -> None:
        if len(set(self.classes)) != len(self.classes):
            raise ValueError("a class is named twice")
        if len(self.offset) != len(self.classes):
            raise ValueError("`offset` must have a value for each class")
        if not math.isclose(sum(member.weight for member in self.members), 1, abs_tol=1e-6):
            raise ValueError("the members' weights must sum to 1")
        if isinstance(self.members[0].input, str):
            raise ValueError("the primary must take pixels")
        if self.heatmaps is not None and len(self.heatmaps) != len(self.members):
            raise ValueError("`heatmaps` must have a file for each member")
        if self.stack and self.alpha is not None:
            raise ValueError("with a `stack` every member runs, so `alpha` must be null")

    def files(self) -> Iterator[HashedFile]:
        yield from self.members
        yield from self.heatmaps or ()
        yield from (section for section in (self.unfamiliar, self.self_test, self.stack) if section)

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class _Version(msgspec.Struct):
    format: Annotated[int, Meta(ge=1)]


def parse_manifest(text: bytes, name: str) -> Manifest:
    """Read a manifest, or raise a ModelError that starts with `name`."""
    try:
        version = msgspec.json.decode(text, type=_Version).format
        if version > FORMAT:
            raise ModelError(f"{name}: format {version} is newer than format {FORMAT}; upgrade cel-edge")
        return msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ModelError(f"{name}: not a valid manifest ({error}); copy the model again") from error
