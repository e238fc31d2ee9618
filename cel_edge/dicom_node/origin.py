"""The tags of a received image that its results need, to be filed with it."""

import hashlib
import re
from dataclasses import dataclass, field

from pydicom import Dataset
from pydicom.uid import UID

from ..errors import ImageError
from ..images.causes import discreetly
from ..images.dicom import read_tags
from ..images.dicom_tags import number, optional

MAKER = "cel-edge"  # the Manufacturer of every result, by which the node knows its own

# An archive files an object by its study and its patient together, so all of these go into each result.
_PATIENT_AND_STUDY = (
    "PatientName",
    "PatientID",
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "StudyDescription",
    "AccessionNumber",
    "IssuerOfAccessionNumberSequence",
    "ReferringPhysicianName",
)
_IDENTITY = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
# Looser than the standard, since devices write leading zeros. It still keeps names out of the rows.
_UID = re.compile(r"[0-9.]{1,64}")
_LARGEST_NUMBER = 2**31 - 1  # that DICOM allows; some devices write a time stamp, which is larger


def key_of(*parts: str) -> str:
    """A name for `parts` that gives none of them away, and is safe as a file's name."""
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:32]


@dataclass(frozen=True, repr=False)
class Origin:
    """Where an image belongs. It holds a patient's name, and so has no printed form."""

    study: str
    series: str
    instance: str
    sop_class: str
    number: int  # in its series
    laterality: str  # "L", "R", or empty
    may_show_identity: bool  # whether a name may be burned into the pixels
    character_set: str | list[str] | None
    patient_and_study: Dataset = field(compare=False)

    @property
    def key(self) -> str:
        # Not the instance's UID alone, which some anonymisers repeat from study to study.
        return key_of(self.study, self.series, self.instance)


def read_origin(content: bytes) -> Origin | None:
    """The origin of an image, or None for one of the node's results. No message quotes a tag."""
    tags = read_tags(content)
    return discreetly("DICOM", lambda: None if _is_own(tags) else _origin(tags))


def is_image_class(sop_class: str) -> bool:
    """False for reports, presentation states and the like, and for maps such as doses and segmentations."""
    return "Image Storage" in UID(sop_class).name


def _is_own(tags: Dataset) -> bool:
    equipment = [tags, *(optional(tags, "ContributingEquipmentSequence") or ())]
    return any(item.get("Manufacturer") == MAKER for item in equipment)


def _origin(tags: Dataset) -> Origin:
    for keyword in _IDENTITY:
        if not _UID.fullmatch(str(tags.get(keyword) or "")):
            raise ImageError(f"{keyword} is missing or is not a UID")
    copied = Dataset()
    for keyword in _PATIENT_AND_STUDY:
        if optional(tags, keyword) is not None:
            copied.add(tags[keyword])
    list(copied.iterall())  # decodes the text inside sequences, while its character set is known
    sides = [tags.get(keyword) for keyword in ("Laterality", "ImageLaterality")]
    place = int(number(tags, "InstanceNumber") or 1)
    return Origin(
        study=str(tags.StudyInstanceUID),
        series=str(tags.SeriesInstanceUID),
        instance=str(tags.SOPInstanceUID),
        sop_class=str(tags.SOPClassUID),
        number=place if 1 <= place <= _LARGEST_NUMBER else 1,
        laterality=next((side for side in sides if side in ("L", "R")), ""),
        may_show_identity=tags.get("BurnedInAnnotation") != "NO",
        character_set=tags.get("SpecificCharacterSet") or None,
        patient_and_study=copied,
    )
