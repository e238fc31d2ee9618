"""The settings of every task that takes a labelled set."""

from dataclasses import dataclass
from typing import TypedDict

from ..images import Crop, ReadOptions
from ..system.gpu import Device


class DataKeywords(TypedDict, total=False):
    """The fields of `DataSettings`, for the functions that take them as keywords."""

    group: str | None
    path_column: str | None
    label_column: str | None
    group_column: str | None
    split_column: str | None
    bits: int | None
    crop: Crop | None
    device: Device
    threads: int | None


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    """`group` is a regular expression whose match in an image's relative path names its patient.

    The four column settings are for a sheet whose headings are not the usual ones.
    """

    group: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None
    bits: int | None = None
    crop: Crop | None = None
    device: Device = "auto"
    threads: int | None = None

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(self.bits, self.crop)
