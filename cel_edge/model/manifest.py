"""manifest.json: its schema and the rules that a valid one keeps."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ..errors import ModelError

FORMAT = 2
MAX_SIZE = 4096
MAX_INTENDED_USE = 1000  # characters
FINDING_CLASSES = ("absent", "present")
ABSENT = 0
PRESENT = 1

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
Offsets = tuple[Annotated[float, Meta(ge=-1e3, le=1e3)], ...]
Count = Annotated[int, Meta(ge=0)]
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
    # For networks trained elsewhere: their filters, and the middle share of each side that is kept.
    interpolation: Literal["area", "bilinear", "bicubic", "bilinear-plain", "nearest"] = "area"
    crop_pct: Annotated[float, Meta(ge=0.1, le=1)] = 1.0

    @property
    def resized(self) -> int:
        """The side before `crop_pct` is cut out."""
        return math.floor(self.size / self.crop_pct)


class Member(HashedFile, frozen=True):
    weight: Annotated[float, Meta(gt=0, le=1)]
    temperature: Positive
    input: PixelInput | str  # pixels, or the name of one of the primary's outputs

    @property
    def is_expert(self) -> bool:
        return self.file.startswith("expert-")


class Unfamiliar(HashedFile, frozen=True):
    threshold: Positive


class Checks(_Section, frozen=True):
    """What keeps an image from being `ok` before it is so far away as to be unfamiliar."""

    unusual_from: Fraction  # a distance
    usual_distance: Positive  # the median of the class that lies farthest out
    spread: Positive  # the standard deviation of the distance's logarithm
    needs_colour: bool = False
    foreign: HashedFile | None = None
    colour_gate: bool = False  # whether the last row of `foreign` is against swapped red and blue


class Reading(_Section, frozen=True):
    """How the images that the model was fitted on were read, and so how others must be."""

    bits: Annotated[int, Meta(ge=8, le=16)] | None = None
    crop: tuple[Count, Count, Count, Count] | Literal["square"] | None = None
    for_processing: bool = False
    trim_borders: bool = False


class Jury(_Section, frozen=True):
    """A pool of the members' logits that measures doubt, and never chooses the label."""

    weights: tuple[Positive, ...]
    offset: Offsets


class ClassEvidence(_Section, frozen=True):
    images: Count
    ok: Count
    wrong: Count  # among those that were ok


class Promise(_Section, frozen=True, kw_only=True):
    """What `ok` is worth for one head, and the evidence for that."""

    rate: Fraction
    ok_from: tuple[Fraction | None, ...]  # for each label, the least certainty that is ok; null is never
    withheld: Literal["untuned", "chance", "evidence"] | None = None  # why nothing is ok
    jury: Jury | None = None
    patients: Count = 0
    classes: tuple[ClassEvidence, ...] = ()
    cross_validated: Count = 0  # further images, which only the experts answered


class Target(_Section, frozen=True):
    """A sensitivity that `tune` was asked for, and the rates that it then measured."""

    label: str
    rate: Fraction
    sensitivity: Fraction
    specificity: Fraction


class FindingSection(_Section, frozen=True, kw_only=True):
    """One finding's own calibration. The weights and α are those of the whole model."""

    temperatures: tuple[Positive, ...]
    offset: Offsets
    member_offsets: tuple[Offsets, ...] = ()
    promise: Promise | None = None


class SelfTest(HashedFile, frozen=True):
    tolerance: Fraction  # of a member's largest logit


class Training(_Section, frozen=True):
    fingerprint: Sha256  # of the labelled images outside the test split
    held_out: bytes  # a bit for each of them, set if it was validation data
    run: Sha256  # of the data and the settings together
    subsets: tuple[tuple[int, ...], ...]  # the size of each member's X_i, by class
    method: Method = "complementary"


class Manifest(_Section, frozen=True, kw_only=True):
    format: int = 1  # `encode` writes the lowest that holds the rest
    classes: Annotated[tuple[Annotated[str, Meta(min_length=1)], ...], Meta(min_length=1)]  # or findings
    members: Annotated[tuple[Member, ...], Meta(min_length=1)]
    alpha: Fraction | None
    offset: Offsets
    uncertain_below: Fraction = 0.0
    unfamiliar: Unfamiliar | None = None
    heatmaps: tuple[HashedFile, ...] | None = None
    self_test: SelfTest | None = None
    stack: HashedFile | None = None
    training: Training | None = None
    # The rest are those of format 2.
    intended_use: Annotated[str, Meta(max_length=MAX_INTENDED_USE)] | None = None
    reading: Reading = Reading()
    member_offsets: tuple[Offsets, ...] = ()
    promise: Promise | None = None
    targets: tuple[Target, ...] = ()
    checks: Checks | None = None
    fitted: HashedFile | None = None
    findings: tuple[FindingSection, ...] | None = None

    def __post_init__(self) -> None:
        if len(set(self.classes)) != len(self.classes):
            raise ValueError("a class is named twice")
        if not math.isclose(sum(member.weight for member in self.members), 1, abs_tol=1e-6):
            raise ValueError("the members' weights must sum to 1")
        if isinstance(self.members[0].input, str):
            raise ValueError("the primary must take pixels")
        if self.heatmaps is not None and len(self.heatmaps) != len(self.members):
            raise ValueError("`heatmaps` must have a file for each member")
        if self.stack and self.alpha is not None:
            raise ValueError("with a `stack` every member runs, so `alpha` must be null")
        if self.findings is not None:
            self._check_findings(self.findings)
        elif len(self.classes) < 2:
            raise ValueError("`classes` must have a length >= 2")
        else:
            self._check_head(self, len(self.classes))

    def _check_findings(self, findings: tuple[FindingSection, ...]) -> None:
        if len(findings) != len(self.classes):
            raise ValueError("`findings` must have an entry for each name in `classes`")
        if self.stack or self.promise or self.member_offsets or any(self.offset):
            raise ValueError("a model of findings has no `stack`, and its calibration is in `findings`")
        for finding in findings:
            if len(finding.temperatures) != len(self.members):
                raise ValueError("a finding must have a temperature for each member")
            self._check_head(finding, len(FINDING_CLASSES))

    def _check_head(self, head: "Manifest | FindingSection", classes: int) -> None:
        jury = head.promise.jury if head.promise else None
        offsets = [head.offset, *head.member_offsets]
        if jury:
            offsets.append(jury.offset)
        if any(len(offset) != classes for offset in offsets):
            raise ValueError("`offset` must have a value for each class")
        if len(head.member_offsets) not in (0, len(self.members)):
            raise ValueError("`member_offsets` must have a row for each member")
        if jury and len(jury.weights) != len(self.members):
            raise ValueError("a `jury` must have a weight for each member")
        if head.promise and len(head.promise.ok_from) != classes:
            raise ValueError("`ok_from` must have a value for each class")
        if head.promise and len(head.promise.classes) not in (0, classes):
            raise ValueError("a promise's `classes` must have an entry for each class")

    @property
    def outputs(self) -> int:
        """How many logits each member gives for an image."""
        return len(self.classes) if self.findings is None else len(FINDING_CLASSES) * len(self.findings)

    @property
    def lowest_format(self) -> int:
        inputs = [member.input for member in self.members if isinstance(member.input, PixelInput)]
        newer_filter = any(each.interpolation not in _FORMAT_1_FILTERS for each in inputs)
        newer_key = any(getattr(self, key) != absent for key, absent in _FORMAT_2_KEYS.items())
        return 2 if newer_filter or newer_key else 1

    def files(self) -> Iterator[HashedFile]:
        yield from self.members
        yield from self.heatmaps or ()
        foreign = self.checks.foreign if self.checks else None
        for section in (self.unfamiliar, self.self_test, self.stack, self.fitted, foreign):
            if section:
                yield section

    def encode(self) -> bytes:
        """In the lowest format that holds it, which as many releases as possible can open."""
        keys = msgspec.structs.asdict(self) | {"format": self.lowest_format}
        for key, absent in _FORMAT_2_KEYS.items():
            if keys[key] == absent:
                del keys[key]
        return msgspec.json.format(msgspec.json.encode(keys)) + b"\n"


_FORMAT_1_FILTERS = ("area", "bilinear", "bicubic")
# Each with the value that it has when it is absent.
_FORMAT_2_KEYS: dict[str, object] = {
    "intended_use": None,
    "reading": Reading(),
    "member_offsets": (),
    "promise": None,
    "targets": (),
    "checks": None,
    "fitted": None,
    "findings": None,
}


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
