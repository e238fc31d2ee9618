"""Read patients from images' paths: by the user's pattern, or where the paths plainly give them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..progress import Progress
from ..text import counted, listed
from .groups import first_alike, join
from .path_clues import Clue, find_clues, own_parts
from .samples import Sample


def with_matched_patients(
    samples: list[Sample], pattern: re.Pattern[str], progress: Progress
) -> list[Sample]:
    """The whole match of `pattern` in a sample's name is its patient."""
    grouped = []
    for sample in samples:
        match = pattern.search(sample.name)
        grouped.append(replace(sample, group=match[0] if match and match[0] else None))
    if alone := [sample.name for sample in grouped if sample.group is None]:
        progress.note(
            f"`group=` did not match {len(alone):,} of {counted(len(samples), 'image')}, "
            f"which stand alone: {listed(alone)}"
        )
    return grouped


def with_inferred_patients(samples: list[Sample], progress: Progress) -> list[Sample]:
    """Name the patients if the paths plainly give them, and say so."""
    clues = find_clues(samples)
    if not clues:
        _suggest_subfolders(samples, progress)
        return samples

    rows = sorted(clues)
    placed = [samples[row] for row in rows]
    groups = _groups(placed, [clues[row] for row in rows])
    grouped = list(samples)
    for row, group in zip(rows, groups, strict=True):
        grouped[row] = replace(samples[row], group=group, group_inferred=True)
    busiest, _ = Counter(groups).most_common(1)[0]
    example = [sample.name for sample, group in zip(placed, groups, strict=True) if group == busiest]
    progress.note(
        f"The paths of {len(placed):,} of {counted(len(samples), 'image')} name "
        f"{counted(len(set(groups)), 'patient')}, whose images are kept together, such as "
        f"{' and '.join(example[:2])}. If that is wrong, name the patients with `group=`"
    )
    return grouped


def without_unsplittable_guesses(samples: Sequence[Sample], progress: Progress) -> list[Sample]:
    """Forget the patients that were inferred for a class, if it could not be trained on and split by them."""
    patients: defaultdict[str | None, set[tuple[str, str | None]]] = defaultdict(set)
    for sample in samples:
        patients[sample.split].add((sample.stratum, sample.group if sample.group_inferred else None))
    in_test = {group for _, group in patients["test"]} - {None}
    held_out = in_test | ({group for _, group in patients["val"]} - {None})
    offered = patients["train"] | patients[None]
    trainable = {label for label, group in offered if group not in held_out}
    usable = Counter(label for label, group in offered | patients["val"] if group not in in_test)
    unsplittable = {
        label
        for label, _ in offered
        if (label, None) not in offered and (label not in trainable or usable[label] < 2)
    }
    if unsplittable:
        classes = listed(sorted(unsplittable), 10) or "training"
        progress.note(
            f"Too few patients of their own were found for {classes}, "
            "so one patient's images may lie on both sides of a split, and the figures may be too good"
        )
    return [
        replace(sample, group=None, group_inferred=False)
        if sample.group_inferred and sample.split != "test" and sample.stratum in unsplittable
        else sample
        for sample in samples
    ]


def _groups(samples: list[Sample], clues: list[Clue]) -> list[str]:
    """A name for each sample's patient.

    Within a split a number is one patient, since to join two is safer than to part one. Across the
    publisher's splits, to join two would leave training images out, so the qualifier must agree too.
    """
    within = first_alike((sample.split, clue.patient) for sample, clue in zip(samples, clues, strict=True))
    firsts = within if _numbered_afresh(samples, clues) else join(within, first_alike(clues))
    names: dict[int, str] = {}
    used: Counter[str] = Counter()
    for first in sorted(set(firsts.tolist())):
        patient = clues[first].patient
        names[first] = f"{patient} ({used[patient] + 1})" if used[patient] else patient
        used[patient] += 1
    return [names[first] for first in firsts.tolist()]


def _numbered_afresh(samples: list[Sample], clues: list[Clue]) -> bool:
    """Whether a number in two splits is two patients, because each split counts from the start.

    Then a held-out split has just the first of the training numbers, or the very same paths.
    A split that was drawn by image has a patient's other files, and patients from all over.
    """
    patients = defaultdict(set)
    paths = defaultdict(set)
    for sample, clue in zip(samples, clues, strict=True):
        patients[sample.split].add(clue.patient)
        paths[sample.split].add((clue.patient, sample.label, *own_parts(sample)))
    in_order = sorted(patients["train"], key=lambda patient: (len(patient), patient))
    for split in ("val", "test"):
        shared = patients[split] & patients["train"]
        are_first = 1 < len(shared) < len(in_order) and patients[split] == set(in_order[: len(shared)])
        with_same_paths = {path[0] for path in paths[split] & paths["train"]}
        if are_first or len(with_same_paths) > len(shared) / 2:
            return True
    return False


def _suggest_subfolders(samples: list[Sample], progress: Progress) -> None:
    folders = {(sample.split, sample.stratum, *own_parts(sample)[:-1]) for sample in samples}
    if len(folders) > len({folder[:2] for folder in folders}):
        progress.note("The classes have subfolders. If each is a patient, give `group=` '[^/]+(?=/[^/]+$)'")
