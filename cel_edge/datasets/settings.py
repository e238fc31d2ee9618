"""The settings of every task that takes a labelled set."""

from dataclasses import dataclass

from ..images import Crop, ReadOptions
from ..system.gpu import Device
from . import DataOptions


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    group: str | None = None  # a regular expression whose match in an image's path names its patient
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None
    bits: int | None = None
    crop: Crop | None = None
    device: Device = "auto"
    threads: int | None = None

    @property
    def data_options(self) -> DataOptions:
        return DataOptions(
            self.group, self.path_column, self.label_column, self.group_column, self.split_column
        )

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(self.bits, self.crop)
