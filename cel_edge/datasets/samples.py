"""What a labelled set is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..errors import DataError, ImageError
from ..images import Pixels, ReadOptions, Source, decode

Split = Literal["train", "val", "test"]

SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class Sample:
    """One labelled image. `name` is its POSIX path relative to the set, and `source` what `decode` takes."""

    name: str
    source: Source = field(compare=False)
    label: str
    """The class. In a set of findings, it is those that are present, as `spell_findings` writes them."""
    split: Split | None = None
    group: str | None = field(default=None, repr=False)
    """The patient, where one is known."""
    findings: Mapping[str, bool | None] | None = field(default=None, hash=False)
    """Whether each finding of the set is present, with None for unknown. None in a set of classes."""
    columns: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The other cells of the image's row in a sheet, by heading."""
    site: str | None = None
    """Which set it came from, where several were read as one."""
    frame: int | None = None
    """Its place in a file of several frames, from 0. A survey makes a sample of each frame."""
    group_inferred: bool = field(default=False, repr=False)
    """Whether `group` comes from the image's path, or a sheet beside it, without the user's asking."""

    @property
    def stratum(self) -> str:
        """The class. Findings do not divide a set into classes, so theirs is empty."""
        return self.label if self.findings is None else ""

    def pixels(self, size: int, grey: bool, read: ReadOptions) -> Pixels:
        """Decode a sample that a survey has found readable."""
        try:
            return decode(self.source, size=size, grey=grey, options=read).pixels
        except ImageError as error:
            raise self.changed(error) from error

    def changed(self, cause: object) -> DataError:
        return DataError(f"{self.name}: changed while it was in use ({cause})")
