"""Divide a labelled set into images to calibrate on and others to judge by."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Indices
from ..datasets import Sample, Survey, class_indices, split_off
from ..datasets.held_out import find_held_out
from ..errors import DataError
from ..model.manifest import Manifest
from ..text import listed

LEAST_CALIBRATED, MOST_CALIBRATED = 10, 256
LEAST_JUDGED, MOST_JUDGED = 100, 5000
LEAST_PATIENTS = 30


@dataclass(frozen=True, eq=False)
class Selection:
    calibration: list[Sample]
    judged: list[Sample]
    labels: Indices  # of the judged images
    patients: Indices  # of the same; copies count as one patient
    source: str  # where they come from, in words
    shortfall: str | None  # why they are too few to judge by


def select(manifest: Manifest, found: Survey) -> Selection:
    """No patient or picture is on both sides, and no test image is calibrated on."""
    labels = class_indices(found.samples, manifest.classes)
    test = np.array([sample.split == "test" for sample in found.samples], bool)
    _check_calibration(int((~test).sum()))

    def shortfall(rows: Indices) -> str | None:
        images, patients = len(rows), len(np.unique(found.clusters[rows]))
        if images < LEAST_JUDGED or patients < LEAST_PATIENTS:
            return (
                f"{images} images of {patients} patients are too few to judge by "
                f"({LEAST_JUDGED} of {LEAST_PATIENTS} are needed)"
            )
        missing = [name for index, name in enumerate(manifest.classes) if index not in labels[rows]]
        return f"there is no image of {listed(missing)} to judge by" if missing else None

    judged, source = np.flatnonzero(test), "the test split"
    if shortfall(judged):
        # Images that a model trained on are far from its boundaries, and would hide the changes.
        others, source = find_held_out(manifest, found), "those that training held out"
        if others is None:
            rows, source = np.flatnonzero(~test), "a part split off"
            share = min(max(2 / 3, 1 - MOST_CALIBRATED / len(rows)), MOST_JUDGED / len(rows))
            others = rows[split_off(labels[rows], found.clusters[rows], share, seed=0)]
        judged, source = np.union1d(judged, others), "the test split and " * int(test.any()) + source

    free = np.flatnonzero(~np.isin(found.clusters, found.clusters[judged]))
    _check_calibration(len(free))
    # The order of the digests is a shuffle that file names have no part in. The classes then take turns,
    # so that a rare one's activations are in range too.
    free = np.array(sorted(free, key=lambda row: found.digests[row]))
    turns = np.empty(len(free), int)
    for label in np.unique(labels[free]):
        turns[labels[free] == label] = np.arange(np.count_nonzero(labels[free] == label))
    calibration = free[np.argsort(turns, kind="stable")[:MOST_CALIBRATED]]
    return Selection(
        [found.samples[row] for row in calibration],
        [found.samples[row] for row in judged],
        labels[judged],
        np.unique(found.clusters[judged], return_inverse=True)[1],
        source,
        shortfall(judged),
    )


def _check_calibration(count: int) -> None:
    if count < LEAST_CALIBRATED:
        raise DataError(
            f"only {count} images are left to calibrate on, and {LEAST_CALIBRATED} are needed; "
            "give a few hundred images of different patients outside the test split"
        )
