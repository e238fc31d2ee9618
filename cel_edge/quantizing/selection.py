"""Divide a labelled set into images to calibrate on and others to judge by."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Indices
from ..datasets import Sample, Survey, split_off, targets
from ..errors import DataError
from ..fitting.fitted import roles
from ..model import Model
from ..text import listed

LEAST_CALIBRATED = 10
MOST_CALIBRATED = 256
LEAST_JUDGED = 100
MOST_JUDGED = 5000
LEAST_PATIENTS = 30


@dataclass(frozen=True, eq=False)
class Selection:
    calibration: list[Sample]
    judged: list[Sample]
    targets: Indices  # of the judged images, by head
    patients: Indices  # of the same; copies count as one patient
    source: str  # where they come from, in words
    shortfall: str | None  # why they are too few to judge by


def select(model: Model, found: Survey) -> Selection:
    """No patient or picture is on both sides, and no test image is calibrated on."""
    manifest = model.manifest
    answers = targets(found.samples, manifest.classes, manifest.findings is not None)
    labels = answers[:, 0] if manifest.findings is None else (answers == 1).any(axis=1).astype(np.intp)
    known = roles(model, found)
    test = found.in_split("test") | known.set_aside
    _check_calibration(int((~test).sum()))

    def shortfall(rows: Indices) -> str | None:
        images = len(rows)
        patients = len(np.unique(found.clusters[rows]))
        if images < LEAST_JUDGED or patients < LEAST_PATIENTS:
            return (
                f"{images} images of {patients} patients are too few to judge by "
                f"({LEAST_JUDGED} of {LEAST_PATIENTS} are needed)"
            )
        if manifest.findings is not None:
            return None
        missing = [name for index, name in enumerate(manifest.classes) if index not in labels[rows]]
        return f"there is no image of {listed(missing)} to judge by" if missing else None

    # Images that a model trained on are far from its boundaries, and would hide the changes.
    learned = np.isin(found.clusters, found.clusters[known.trained]) & ~known.calibrated & ~test
    judged = np.flatnonzero(test & ~known.trained)
    sources = ["the test split"] if len(judged) else []
    if shortfall(judged):
        others = np.flatnonzero(~test & ~learned)
        if learned.sum() >= min(MOST_CALIBRATED, len(others) / 2):
            sources.append("those that it did not train on")
        else:
            share = min(max(2 / 3, 1 - MOST_CALIBRATED / len(others)), MOST_JUDGED / len(others))
            names = manifest.classes if manifest.findings is None else ("no finding", "any finding")
            others = others[split_off(np.array(names)[labels[others]], found.clusters[others], share, seed=0)]
            sources.append("a part split off")
        judged = np.union1d(judged, others)
    if not len(judged):
        raise DataError("the model trained on all of these images, so none can judge it; give others")

    free = np.flatnonzero(~test & ~np.isin(found.clusters, found.clusters[judged]))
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
        answers[judged],
        np.unique(found.clusters[judged], return_inverse=True)[1],
        " and ".join(sources),
        shortfall(judged),
    )


def _check_calibration(count: int) -> None:
    if count < LEAST_CALIBRATED:
        raise DataError(
            f"only {count} images are left to calibrate on, and {LEAST_CALIBRATED} are needed; "
            "give a few hundred images of different patients outside the test split"
        )
