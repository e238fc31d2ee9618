"""One decoding pass over a labelled set, to learn what belongs together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Indices, Mask
from ..errors import ImageError
from ..images import ReadOptions, decode, read_bytes
from ..progress import LOGGED, Progress
from ..system.parallel import ordered_map
from .fingerprints import digest
from .groups import first_alike, join
from .samples import Sample, Split
from .similarity import THUMBNAIL, near_identical

_DECODED_SIDE = 128  # px
# A pixel has colour if its channels differ by more than JPEG's noise, an image if more of its pixels do
# than a marker covers, and a set if more than a few of its images do.
_COLOUR_LEVELS, _COLOUR_PIXELS, _COLOUR_IMAGES = 12, 0.02, 0.25


@dataclass(frozen=True, eq=False)
class Survey:
    """The readable samples, in order, with a digest and three ids for each.

    Images share a `patients` id by group or DICOM PatientID, a `copies` id if they are identical or nearly
    so, and a `clusters` id by any chain of those. The ids follow from content, not from order or file names.
    `side` is the median shorter side in pixels, exact below 128. `colour` is False for grey stored as colour.
    """

    samples: list[Sample] = field(repr=False)
    digests: list[bytes] = field(repr=False)
    unreadable: list[tuple[Sample, str]]
    patients: Indices
    copies: Indices
    clusters: Indices
    side: int
    colour: bool
    studies: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    for_processing: bool = False

    def in_split(self, split: Split) -> Mask:
        return np.array([sample.split == split for sample in self.samples], bool)


class _Look(NamedTuple):
    digest: bytes
    thumbnail: bytes
    patient: str | None
    side: int
    colour: bool


def survey(
    samples: Sequence[Sample],
    *,
    read: ReadOptions = ReadOptions(),  # noqa: B008
    clips: bool = False,
    threads: int | None = None,
    progress: Progress = LOGGED,
) -> Survey:
    """Decode every sample once. An unreadable one is listed with its cause, and raises nothing."""
    # Arrays need no decoding, so threads would only fight over the interpreter.
    threads = threads if any(isinstance(sample.source, str) for sample in samples) else 1
    results = progress.track(
        ordered_map(lambda s: _look(s, read), samples, threads), "Reading images", len(samples)
    )
    readable, looks, unreadable = [], [], []
    for sample, result in zip(samples, results, strict=True):
        if isinstance(result, str):
            unreadable.append((sample, result))
        else:
            readable.append(sample)
            looks.append(result)
    if not looks:
        nothing = np.empty(0, np.intp)
        return Survey([], [], unreadable, nothing, nothing, nothing, 0, False)

    side = int(np.median([look.side for look in looks]))
    colour = sum(look.colour for look in looks) > _COLOUR_IMAGES * len(looks)
    order = sorted(range(len(looks)), key=lambda at: (looks[at].digest, readable[at].label))
    by_content = [readable[at] for at in order], [looks[at] for at in order]
    patients, copies = _patients(*by_content, progress), _copies(*by_content, side, progress)
    back = np.argsort(order)
    digests = [look.digest for look in looks]
    clusters = join(patients, copies)
    studies = first_alike(sample.name for sample in readable)
    return Survey(
        readable, digests, unreadable, patients[back], copies[back], clusters[back], side, colour, studies
    )


def _look(sample: Sample, read: ReadOptions) -> _Look | str:
    try:
        source = read_bytes(sample.source) if isinstance(sample.source, str) else sample.source
        picture = decode(source, size=_DECODED_SIDE, options=read)
    except ImageError as error:
        return str(error)
    small = cv2.resize(picture.pixels, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    colour = False
    if small.ndim == 3:
        colour = bool((np.ptp(small, axis=2) > _COLOUR_LEVELS).mean() > _COLOUR_PIXELS)
        small = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    return _Look(
        digest(source), small.tobytes(), picture.patient or None, min(picture.pixels.shape[:2]), colour
    )


def _patients(samples: list[Sample], looks: list[_Look], progress: Progress) -> Indices:
    groups = first_alike(sample.group for sample in samples)
    tagged = {(look.patient, s.label) for s, look in zip(samples, looks, strict=True) if look.patient}
    if len(tagged) > 1 and len({patient for patient, _ in tagged}) == 1:
        progress.note(
            "All DICOM files, of every class, have one PatientID, as anonymisers leave them. "
            "It is not used; name the patients with --group"
        )
        return groups
    return join(groups, first_alike(look.patient for look in looks))


def _copies(samples: list[Sample], looks: list[_Look], side: int, progress: Progress) -> Indices:
    distinct, same = np.unique(first_alike(look.digest for look in looks), return_inverse=True)
    thumbnails = np.frombuffer(b"".join(looks[at].thumbnail for at in distinct), np.uint8)
    labels = first_alike(samples[at].label for at in distinct)
    near = near_identical(thumbnails.reshape(-1, THUMBNAIL, THUMBNAIL), labels, side, progress)
    return distinct[near[same]].astype(np.intp)
