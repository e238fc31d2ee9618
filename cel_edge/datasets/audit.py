"""Report copies and leaks in a surveyed set, and choose the images to leave out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Indices, Mask
from ..progress import Progress
from ..text import counted, listed
from .groups import first_alike, varies
from .survey_images import Survey

# Where splits overlap, the higher one keeps its images.
_RANKS = {None: 0, "train": 0, "val": 1, "test": 2}


@dataclass(frozen=True)
class Audit:
    """Counts of images, except for `groups_across_splits`, which counts patients."""

    identical: int
    """Beyond the first of each set of equal files."""
    near_identical: int
    """Distinct files beyond the first of each cluster of copies."""
    under_two_labels: int
    """Identical or near-identical to an image of another class."""
    groups_across_splits: int
    copies_across_splits: int
    """Validation or test images with a copy in training, and test images with one in validation."""
    left_out: int


def audit(found: Survey, progress: Progress) -> tuple[Audit, Mask]:
    """The counts, and for each image whether it must stay out of training and validation."""
    names = [sample.name for sample in found.samples]
    labels = first_alike(sample.label for sample in found.samples)
    ranks = np.array([_RANKS[sample.split] for sample in found.samples], np.intp)
    files = first_alike(found.digests)

    def report(marked: Mask, finding: str, parts: Indices, differing: Indices) -> int:
        """Note the marked images, some with a partner: one of the same part that differs from it."""

        def examples() -> Iterator[str]:
            _, firsts = np.unique(parts[marked], return_index=True)
            for at in np.flatnonzero(marked)[np.sort(firsts)[:3]]:
                partners = np.flatnonzero((parts == parts[at]) & (differing != differing[at]))
                yield f"{names[at]} and {names[min(partners, key=lambda other: files[other] != files[at])]}"

        if count := int(marked.sum()):
            progress.note(f"{finding}: {counted(count, 'image')}, such as {'; '.join(examples())}")
        return count

    everyone = np.arange(len(names))
    first_frames = np.array([not sample.frame for sample in found.samples], bool)
    repeats = first_frames & (files != everyone)
    identical = report(repeats, "Identical to another", files, everyone)
    nearly = first_frames & ~repeats & (first_alike(found.copies.tolist()) != everyone)
    near_identical = report(nearly, "Near-identical to another", found.copies, files)
    two_labels = report(varies(found.copies, labels), "Copies under two labels", found.copies, labels)
    copied = _outranked(found.copies, -ranks)
    copies_across = report(copied, "Held out, but with a copy in another split", found.copies, ranks)
    crossing = varies(found.patients, ranks)
    groups_across = len(np.unique(found.patients[crossing]))
    report(crossing, f"Of {counted(groups_across, 'patient')} in more than one split", found.patients, ranks)

    left_out = np.zeros(len(names), bool)
    for marked, reason in (
        (_outranked(found.copies, ranks), "copies of a validation or test image"),
        (_outranked(found.clusters, ranks), "from a patient of the validation or test split"),
        (varies(files, labels) & (ranks < _RANKS["test"]), "the same file under two labels"),
    ):
        if new := [names[at] for at in np.flatnonzero(marked & ~left_out)]:
            progress.note(f"Left out {counted(len(new), 'image')}, {reason}: {listed(new)}")
        left_out |= marked
    counts = Audit(identical, near_identical, two_labels, groups_across, copies_across, int(left_out.sum()))
    return counts, left_out


def _outranked(parts: Indices, ranks: Indices) -> Mask:
    """For each image, whether another of its part has a higher rank."""
    highest = np.full(len(parts), ranks.min(initial=0))
    np.maximum.at(highest, parts, ranks)
    return np.asarray(ranks < highest[parts])
