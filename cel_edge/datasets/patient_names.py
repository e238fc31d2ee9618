"""Read patients from images' paths: by the user's pattern, or where the paths plainly give them."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..images.formats import PICTURE_SUFFIX
from ..progress import Progress
from ..text import counted, listed
from .classes import folded
from .groups import first_alike, join
from .samples import SPLIT_NAMES, Sample

# Words that tell one patient's images apart.
_VIEW = (
    "left|right|l|r|od|os|ap|pa|lat|lateral|frontal|cc|mlo|view|frame|f|slice|img|image|photo|scan"
    "|study|series|visit|day|aug"
)
# Such as `person12`, `Patient-03`, `sub_a7b2` or `subject 01-003_pa`, and the word that follows.
_CALLED_A_PATIENT = re.compile(
    r"(?<![a-z])(?P<word>patient|person|subject|participant|subj|sub|pat|pt|pid|mrn|case)"
    r"(?:[-_ ]?(?:id|no))?[-_ #]*"
    rf"(?P<number>(?:(?<![a-z])(?!(?:{_VIEW})\d)[a-z]+|[a-z]?)\d+"
    rf"(?:(?!(?:{_VIEW})\d)[a-z]+\d+)*(?:-\d{{3,}}(?=[/_]))?)"
    r"(?:[-_ ]+(?P<next>[a-z]+))?"
)
_DOUBTFUL_WORDS = ("sub", "pat", "pt", "case")  # also short for subtype, pattern and part
# Such as `00000002_000`, `IM-0115-0001` or `17_left`: a number, then which of its images this is.
_NUMBER_THEN_IMAGE = re.compile(rf"(?P<patient>.*?\d)(?P<image>(?:[-_ ](?:(?:{_VIEW})\d{{0,6}}|\d{{1,4}}))+)")
# Numbered things that hold many patients.
_NOT_A_PATIENT = re.compile(
    r"(.*[^a-z])?(batch|part|set|fold|chunk|shard|images|class|label|grade|stage|type|level|site|cent(er|re)"
    r"|hospital|device|cam|camera)[-_ ]*\d+|\d+x|(.*\D)?(19|20)\d\d[-_]?[01]\d([-_]?[0-3]\d)?|(19|20)\d\d"
)
# With fewer than this many to a class, numbered names may be kinds of the class, and so may any names.
_FEWEST_NUMBERED = 3
_FEWEST_NAMED = 8
_MOST_IN_A_NAMED_FOLDER = 50  # images, on average
_MOST = 0.8


class _Clue(NamedTuple):
    patient: str
    qualifier: str = ""
    """A word after the number, which may mean that the number is another patient's in another split."""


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
    """Each rule is given the images that the rules before it could not place."""
    # A folder that holds the whole set is no patient, whatever it is called.
    folder = posixpath.commonpath([posixpath.dirname(sample.name).lstrip("/") for sample in samples])
    shortened = samples
    if folder:
        shortened = [replace(sample, name=sample.name.partition(f"{folder}/")[2]) for sample in samples]
    clues: dict[int, _Clue] = {}
    for rule in (_called_a_patient, _folder_for_each, _number_then_image):
        rest = {row: sample for row, sample in enumerate(shortened) if row not in clues}
        clues.update(rule(rest))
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


def _called_a_patient(samples: dict[int, Sample]) -> dict[int, _Clue]:
    clues = {}
    doubtful = {}
    for row, sample in samples.items():
        path = "/".join(_own_parts(sample))
        match = _CALLED_A_PATIENT.search(path)
        if match is None:
            continue
        patient = match["word"] + (match["number"].lstrip("0") or "0")
        is_view = match["next"] is None or re.fullmatch(_VIEW, match["next"])
        clue = _Clue(patient, "" if is_view else match["next"])
        if match["word"] not in _DOUBTFUL_WORDS:
            clues[row] = clue
        elif match[0] != path.rpartition("/")[2]:  # `case_1.png`, `case_2.png` only count the images
            doubtful[row] = clue
    if _are_many(samples, {row: clue.patient for row, clue in doubtful.items()}, _FEWEST_NUMBERED):
        clues.update(doubtful)
    return clues


def _folder_for_each(samples: dict[int, Sample]) -> dict[int, _Clue]:
    """The outermost level of folders that are many, and are not batches, grades or dates."""
    folders = {row: _own_parts(sample)[:-1] for row, sample in samples.items()}
    for level in range(max(map(len, folders.values()), default=0)):
        names = {row: parts[level] for row, parts in folders.items() if len(parts) > level}
        distinct = set(names.values())
        if _hold_many_patients(distinct):
            continue
        numbered = sum(bool(re.search(r"\d", name)) for name in distinct) >= _MOST * len(distinct)
        if not numbered and len(names) > _MOST_IN_A_NAMED_FOLDER * len(distinct):
            continue
        if _are_many(samples, names, _FEWEST_NUMBERED if numbered else _FEWEST_NAMED):
            return {row: _Clue("/".join(folders[row][: level + 1])) for row in names}
    return {}


def _number_then_image(samples: dict[int, Sample]) -> dict[int, _Clue]:
    patients = {}
    images = set()
    for row, sample in samples.items():
        if match := _NUMBER_THEN_IMAGE.fullmatch(_own_parts(sample)[-1]):
            patients[row] = match["patient"]
            images.add(match["image"])
    if not patients or _hold_many_patients(set(patients.values())):
        return {}
    classes = {samples[row].stratum for row in patients}
    of_those_classes = sum(sample.stratum in classes for sample in samples.values())
    # A running number does not start again, and in `17_0` for class 0 no patient has a second image.
    starts_again = len(images) <= len(patients) / 2
    places = {(samples[row].split, samples[row].stratum, patient) for row, patient in patients.items()}
    plain = starts_again and len(places) < len(patients) and len(patients) >= _MOST * of_those_classes
    if plain and _are_many(samples, patients, _FEWEST_NUMBERED):
        return {row: _Clue(patient) for row, patient in patients.items()}
    return {}


def _hold_many_patients(names: set[str]) -> bool:
    """By most of the names, since a patient's number may happen to look like a date."""
    return sum(bool(_NOT_A_PATIENT.fullmatch(name)) for name in names) > len(names) / 2


def _are_many(samples: dict[int, Sample], patients: dict[int, str], fewest: int) -> bool:
    """Whether there are `fewest` to a class on average. A class's own prefix or folder is one."""
    pairs = {(samples[row].stratum, patient) for row, patient in patients.items()}
    return len(pairs) >= fewest * len({label for label, _ in pairs})


def _groups(samples: list[Sample], clues: list[_Clue]) -> list[str]:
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


def _numbered_afresh(samples: list[Sample], clues: list[_Clue]) -> bool:
    """Whether a number in two splits is two patients, because each split counts from the start.

    Then a held-out split has just the first of the training numbers, or the very same paths.
    A split that was drawn by image has a patient's other files, and patients from all over.
    """
    patients = defaultdict(set)
    paths = defaultdict(set)
    for sample, clue in zip(samples, clues, strict=True):
        patients[sample.split].add(clue.patient)
        paths[sample.split].add((clue.patient, sample.label, *_own_parts(sample)))
    in_order = sorted(patients["train"], key=lambda patient: (len(patient), patient))
    for split in ("val", "test"):
        shared = patients[split] & patients["train"]
        are_first = 1 < len(shared) < len(in_order) and patients[split] == set(in_order[: len(shared)])
        with_same_paths = {path[0] for path in paths[split] & paths["train"]}
        if are_first or len(with_same_paths) > len(shared) / 2:
            return True
    return False


def _suggest_subfolders(samples: list[Sample], progress: Progress) -> None:
    folders = {(sample.split, sample.stratum, *_own_parts(sample)[:-1]) for sample in samples}
    if len(folders) > len({folder[:2] for folder in folders}):
        progress.note("The classes have subfolders. If each is a patient, give `group=` '[^/]+(?=/[^/]+$)'")


def _own_parts(sample: Sample) -> list[str]:
    """The folders and the stem of a sample's path, in lower case, without those of its class and split."""
    *folders, base = sample.name.casefold().split("/")
    label = folded(sample.label)
    own = [folder for folder in folders if folder not in SPLIT_NAMES and folded(folder) != label]
    return [*own, PICTURE_SUFFIX.sub("", base)]
