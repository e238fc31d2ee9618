"""One decoding pass over a labelled set, to learn what belongs together."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Indices, Mask
from ..errors import ImageError
from ..images import Frame, Picture, ReadOptions, frames
from ..progress import LOGGED, Progress
from ..system.parallel import ordered_map
from ..text import counted
from .fingerprints import digest
from .groups import first_alike, join
from .patient_tags import patients_and_studies
from .samples import Sample, Split
from .similarity import THUMBNAIL, near_identical

MAX_FRAMES = 16  # of one file: neighbouring frames add little, and a long clip must not outweigh the rest
# A few raw images among processed ones are strays, which must not teach a model to accept their kind.
_RAW_SHARE = 0.1
_RAW_STRAY = "the DICOM image is marked FOR PROCESSING, and few others of this set are"
_DECODED_SIDE = 128  # px
# A pixel has colour if its channels differ by more than JPEG's noise, an image if more of its pixels do
# than a marker covers, and a set if more than a few of its images do.
_COLOUR_LEVELS = 12
_COLOUR_PIXELS = 0.02
_COLOUR_IMAGES = 0.25


@dataclass(frozen=True, eq=False)
class Survey:
    """The readable samples, in order, with the digest of its file and four ids for each.

    Images share a `patients` id by group or DICOM tags, a `copies` id if they are identical or nearly so, and
    a `clusters` id by any chain of those. They share a `studies` id by DICOM study or by file.
    The ids follow from content, not from order or file names.
    """

    samples: list[Sample] = field(repr=False)
    digests: list[bytes] = field(repr=False)
    unreadable: list[tuple[Sample, str]]
    patients: Indices
    copies: Indices
    clusters: Indices
    side: int
    """The median shorter side in pixels, exact below 128."""
    colour: bool
    """False for grey that is stored as colour."""
    studies: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    for_processing: bool = False
    """Whether any image is DICOM that is marked FOR PROCESSING."""
    names_patients: bool = False
    """Whether any image's patient is known."""

    def in_split(self, split: Split) -> Mask:
        return np.array([sample.split == split for sample in self.samples], bool)


class _Seen(NamedTuple):
    """What is kept of a decoded image."""

    sample: Sample
    digest: bytes
    thumbnail: bytes
    side: int
    colour: bool
    patient: str | None
    study: str | None
    for_processing: bool


def survey(
    samples: Sequence[Sample],
    *,
    read: ReadOptions = ReadOptions(),  # noqa: B008
    clips: bool = False,
    threads: int | None = None,
    progress: Progress = LOGGED,
) -> Survey:
    """Decode every sample once. An unreadable one is listed with its cause, and raises nothing.

    A file of several frames becomes a sample for each of up to `MAX_FRAMES` evenly spaced frames.
    With `clips` it stays one sample, and only its first frame is looked at.
    """
    if not any(isinstance(sample.source, str) for sample in samples):
        threads = 1  # Arrays need no decoding, so threads would only fight over the interpreter.
    results = ordered_map(lambda sample: _decoded(sample, read, clips), samples, threads)
    seen: list[_Seen] = []
    unreadable = []
    for sample, result in zip(samples, progress.track(results, "Reading images", len(samples)), strict=True):
        if isinstance(result, str):
            unreadable.append((sample, result))
        else:
            seen += result
    if 0 < sum(image.for_processing for image in seen) < _RAW_SHARE * len(seen):
        strays = {image.sample.name: image.sample for image in seen if image.for_processing}
        unreadable += [(sample, _RAW_STRAY) for sample in strays.values()]
        seen = [image for image in seen if not image.for_processing]
    if not seen:
        nothing = np.empty(0, np.intp)
        return Survey([], [], unreadable, nothing, nothing, nothing, 0, False)
    if clip_count := sum(image.sample.frame == 0 for image in seen):
        progress.note(
            f"Of {counted(clip_count, 'file')} with several frames, up to {MAX_FRAMES} evenly spaced "
            "frames each are used as images, with the file's label and patient"
        )

    side = int(np.median([image.side for image in seen]))
    order = sorted(range(len(seen)), key=lambda at: (seen[at].digest, seen[at].sample.label))
    by_content = [seen[at] for at in order]
    patients, studies, tags_name_patients = patients_and_studies(
        [image.sample for image in by_content],
        [image.patient for image in by_content],
        [image.study for image in by_content],
        progress,
    )
    copies = _copies(by_content, side, progress)
    back = np.argsort(order)
    return Survey(
        samples=[image.sample for image in seen],
        digests=[image.digest for image in seen],
        unreadable=unreadable,
        patients=patients[back],
        copies=copies[back],
        clusters=join(patients, copies)[back],
        side=side,
        colour=sum(image.colour for image in seen) > _COLOUR_IMAGES * len(seen),
        studies=studies[back],
        for_processing=any(image.for_processing for image in seen),
        names_patients=any(image.sample.group for image in seen) or tags_name_patients,
    )


def _decoded(sample: Sample, read: ReadOptions, clips: bool) -> list[_Seen] | str:
    """What the sample's file shows, or why it cannot be read."""
    path = sample.source if isinstance(sample.source, str) else None
    try:
        with closing(frames(sample.source, size=_DECODED_SIDE, options=read)) as pictures:
            chosen = _evenly_spaced(islice(pictures, 1) if clips else pictures)
        file_digest = digest(sample.source)
    except ImageError as error:
        return str(error)
    if clips or path is None or chosen[0].frame is None:
        return [_seen(sample, file_digest, chosen[0])]
    return [
        _seen(replace(sample, source=Frame(path, picture.frame), frame=picture.frame), file_digest, picture)
        for picture in chosen
        if picture.frame is not None
    ]


def _evenly_spaced(pictures: Iterable[Picture]) -> list[Picture]:
    """Every picture, or every second, or every fourth, and so on: the most that are within `MAX_FRAMES`."""
    chosen = []
    step = 1
    for number, picture in enumerate(pictures):
        if number % step == 0:
            chosen.append(picture)
        if len(chosen) > MAX_FRAMES:
            chosen = chosen[::2]
            step *= 2
    return chosen


def _seen(sample: Sample, file_digest: bytes, picture: Picture) -> _Seen:
    small = cv2.resize(picture.pixels, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    colour = False
    if small.ndim == 3:
        colour = bool((np.ptp(small, axis=2) > _COLOUR_LEVELS).mean() > _COLOUR_PIXELS)
        small = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    return _Seen(
        sample=sample,
        digest=file_digest,
        thumbnail=small.tobytes(),
        side=min(picture.pixels.shape[:2]),
        colour=colour,
        patient=picture.patient or None,
        study=picture.study_uid or None,
        for_processing=picture.for_processing,
    )


def _copies(seen: list[_Seen], side: int, progress: Progress) -> Indices:
    pictures = first_alike((image.digest, image.sample.frame) for image in seen)
    distinct, same = np.unique(pictures, return_inverse=True)
    thumbnails = np.frombuffer(b"".join(seen[at].thumbnail for at in distinct), np.uint8)
    classes = first_alike(seen[at].sample.label for at in distinct)
    near = near_identical(thumbnails.reshape(-1, THUMBNAIL, THUMBNAIL), classes, side, progress)
    return join(distinct[near[same]], first_alike(image.digest for image in seen))
