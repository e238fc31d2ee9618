"""Join images by their DICOM patient and study, except where an anonymiser has left a placeholder."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from ..arrays import Indices
from ..progress import Progress
from ..text import counted
from .groups import first_alike, join
from .samples import Sample

_PLACEHOLDER = re.compile(
    r"anon|anonym(ous|i[sz]ed)?|de-?identified|removed|redacted|unknown|none|null|n/?a|no ?id|patient( ?id)?"
    r"|0+|x+|\W+",
    re.IGNORECASE,
)
# A tag is a placeholder if it is on nearly all the files, and in several classes;
_NEARLY_ALL = 0.9
# or if it runs across the patients that the user named, and is on this share of a class.
_SHARE_ACROSS_GROUPS = 0.2


def patients_and_studies(
    samples: Sequence[Sample],
    patient_tags: Sequence[str | None],
    study_tags: Sequence[str | None],
    progress: Progress,
) -> tuple[Indices, Indices, bool]:
    """An id for each image's patient and one for its study, and whether any PatientID was of use.

    The frames of a file share both ids.
    """
    placeholders = _placeholders(samples, patient_tags)
    if placeholders:
        names = {
            sample.name for sample, tag in zip(samples, patient_tags, strict=True) if tag in placeholders
        }
        progress.note(
            f"The PatientID of {counted(len(names), 'DICOM file')} is a placeholder, "
            "as anonymisers leave them, and is not used"
        )
    # A converter may stamp one study on a whole folder.
    false_studies = _placeholders(samples, study_tags) | _on_most_of_a_class(samples, study_tags)
    files = first_alike(None if sample.frame is None else sample.name for sample in samples)
    patients = join(
        first_alike(sample.group for sample in samples),
        first_alike(None if tag in placeholders else tag for tag in patient_tags),
        first_alike(None if tag in false_studies else tag for tag in study_tags),
        files,
    )
    return patients, join(first_alike(study_tags), files), bool(set(patient_tags) - placeholders - {None})


def _placeholders(samples: Sequence[Sample], tags: Sequence[str | None]) -> set[str]:
    class_sizes = Counter(sample.stratum for sample in samples)
    holders = defaultdict(list)
    for sample, tag in zip(samples, tags, strict=True):
        if tag is not None:
            holders[tag].append(sample)
    tagged = sum(map(len, holders.values()))
    placeholders = set()
    for tag, own in holders.items():
        on_nearly_all = len(own) >= _NEARLY_ALL * tagged and len({sample.label for sample in own}) > 1
        groups = {sample.group for sample in own} - {None}
        by_class = Counter(sample.stratum for sample in own)
        is_large = any(count > _SHARE_ACROSS_GROUPS * class_sizes[name] for name, count in by_class.items())
        if _PLACEHOLDER.fullmatch(tag) or on_nearly_all or (len(groups) > 1 and is_large):
            placeholders.add(tag)
    return placeholders


def _on_most_of_a_class(samples: Sequence[Sample], tags: Sequence[str | None]) -> set[str]:
    class_sizes = Counter(sample.stratum for sample in samples)
    counts = Counter((tag, sample.stratum) for sample, tag in zip(samples, tags, strict=True))
    return {tag for (tag, name), count in counts.items() if tag is not None and count > class_sizes[name] / 2}
