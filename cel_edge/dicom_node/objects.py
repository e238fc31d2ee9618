"""What every result has in common: UIDs that never vary, its image's patient and study, and our mark."""

import io
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version

import highdicom
from pydicom import Dataset
from pydicom.uid import UID

from .codes import PROCESSING_EQUIPMENT
from .origin import MAKER, Origin, key_of

_UTF_8 = "ISO_IR 192"


@dataclass(frozen=True)
class Author:
    """The model and the settings that results come from."""

    model: str  # its hash
    settings: str  # a key of all else that changes what a report says

    @property
    def name(self) -> str:
        return f"{MAKER} model {self.model}"

    @property
    def device_uid(self) -> UID:
        return derived_uid("device", self.model)

    def result_key(self, origin: Origin, *, failed: bool = False) -> str:
        """A failure has a key of its own, so that a sound copy of a damaged image is still answered."""
        return key_of(origin.key, self.model, self.settings, "failed" if failed else "answered")

    def series_uid(self, origin: Origin, kind: str) -> UID:
        """Each series of images has one series of results of each kind."""
        return derived_uid("series", kind, origin.study, origin.series, self.model, self.settings)


def derived_uid(*parts: str) -> UID:
    """The same UID for the same parts, so that an archive sees a result that comes twice as one."""
    return UID(f"2.25.{int(key_of(*parts), 16)}")


@cache
def software_version() -> str:
    try:
        return version("cel-edge")
    except PackageNotFoundError:  # run from a clone that was never installed
        return "unknown"


def encode(result: Dataset, origin: Origin, author: Author) -> bytes:
    """Mark a result that was built with no patient, move it into its image's study, and give its file.

    highdicom refuses or changes values that real devices write, such as a sex of "U". An archive needs
    them as they are, so they are copied here.
    """
    result.ManufacturerModelName = author.name
    result.SoftwareVersions = software_version()
    result.DeviceUID = author.device_uid
    equipment = highdicom.ContributingEquipment(
        MAKER, PROCESSING_EQUIPMENT, manufacturer_model_name=author.name, software_versions=software_version()
    )
    equipment.DeviceUID = author.device_uid
    result.ContributingEquipmentSequence = [equipment]

    # The image's character set is one that the archive knows, but it may lack the letters of a class.
    if not all(each.value.isascii() for each in result.iterall() if isinstance(each.value, str)):
        result.SpecificCharacterSet = _UTF_8
    elif origin.character_set:
        result.SpecificCharacterSet = origin.character_set
    result.update(origin.patient_and_study)

    file = io.BytesIO()
    result.save_as(file, enforce_file_format=True)
    return file.getvalue()
