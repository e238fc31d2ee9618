"""The kinds of path that plainly name a patient, and those that only seem to."""

import posixpath
import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from ..images.formats import PICTURE_SUFFIX
from .classes import folded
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
    r"(.*[^a-z])?(batch|part|set|fold|folder|chunk|shard|images|split|train|val|test|version|week|month"
    r"|class|label|category|group|grade|stage|type|level|site|cent(er|re)|hospital|device|cam|camera)"
    r"[-_ (]*\d+\)?"
    r"|(aug|augmented|augmentation|rot|rotated?|flip|zoom|copy|v)[-_ ]*\d+"  # a copy of the whole set
    r"|\d+x\d*"  # a magnification or a size
    r"|\d{3}(apple|canon|nikon|olymp|andro|media|msdcf|gopro|_fuji|_pana)"  # a camera's own folder
    r"|((img|image|photo|pic|scan|screenshot)[-_ ])?(19|20)\d\d"
    r"|(.*\D)?(19|20)\d\d[-_]?[01]\d([-_]?[0-3]\d)?"
)
_YEAR = r"(19|20)\d\d"
_DAY_OR_MONTH = r"(0[1-9]|[12]\d|3[01])"
_DATE = re.compile(
    rf"(?<![\da-z])({_YEAR}[-_./]?(0[1-9]|1[0-2])[-_./]?{_DAY_OR_MONTH}|{_YEAR}/(0[1-9]|1[0-2])"
    rf"|{_DAY_OR_MONTH}[-_.]?{_DAY_OR_MONTH}[-_.]?{_YEAR})(?!\d)"
)
# With fewer than this many to a class, numbered names may be kinds of the class, and so may any names.
_FEWEST_NUMBERED = 3
_FEWEST_NAMED = 8
_MOST_IN_A_NAMED_FOLDER = 50  # images, on average
_MOST = 0.8


class Clue(NamedTuple):
    patient: str
    qualifier: str = ""
    """A word after the number, which may mean that the number is another patient's in another split."""


def find_clues(samples: list[Sample]) -> dict[int, Clue]:
    """By position. Each rule is given the images that the rules before it could not place."""
    # A folder that holds the whole set is no patient, whatever it is called.
    folder = posixpath.commonpath([posixpath.dirname(sample.name).lstrip("/") for sample in samples])
    shortened = samples
    if folder:
        shortened = [replace(sample, name=sample.name.partition(f"{folder}/")[2]) for sample in samples]
    clues: dict[int, Clue] = {}
    for rule in (_called_a_patient, _folder_for_each, _number_then_image):
        rest = {row: sample for row, sample in enumerate(shortened) if row not in clues}
        clues.update(rule(rest))
    return clues


def own_parts(sample: Sample) -> list[str]:
    """The folders and the stem of a sample's path, in lower case, without those of its class and split."""
    *folders, base = sample.name.casefold().split("/")
    label = folded(sample.label)
    own = [folder for folder in folders if folder not in SPLIT_NAMES and folded(folder) != label]
    return [*own, PICTURE_SUFFIX.sub("", base)]


def _called_a_patient(samples: dict[int, Sample]) -> dict[int, Clue]:
    clues = {}
    doubtful = {}
    for row, sample in samples.items():
        path = "/".join(own_parts(sample))
        match = _CALLED_A_PATIENT.search(path)
        if match is None or match["word"] == folded(sample.label):  # `person/person_1.png` names its class
            continue
        patient = match["word"] + (match["number"].lstrip("0") or "0")
        is_view = match["next"] is None or re.fullmatch(_VIEW, match["next"])
        clue = Clue(patient, "" if is_view else match["next"])
        if match["word"] not in _DOUBTFUL_WORDS:
            clues[row] = clue
        elif match[0] != path.rpartition("/")[2]:  # `case_1.png`, `case_2.png` only count the images
            doubtful[row] = clue
    if _are_many(samples, {row: clue.patient for row, clue in doubtful.items()}, _FEWEST_NUMBERED):
        clues.update(doubtful)
    return clues | _finer_where_lumped(samples, clues)


def _finer_where_lumped(samples: dict[int, Sample], clues: dict[int, Clue]) -> dict[int, Clue]:
    """If a whole class has one number, as in `patient_0_17_1`, more of the name is the patient's."""
    rows_of_class = defaultdict(list)
    for row in clues:
        rows_of_class[samples[row].stratum].append(row)
    finer = {}
    for rows in rows_of_class.values():
        longer = {
            row: Clue(re.sub(r"[-_ /][^-_ /]*$", "", "/".join(own_parts(samples[row])))) for row in rows
        }
        if len({clues[row].patient for row in rows}) == 1 and len(set(longer.values())) >= _FEWEST_NUMBERED:
            finer.update(longer)
    return finer


def _folder_for_each(samples: dict[int, Sample]) -> dict[int, Clue]:
    """The outermost level of folders that are many, and are not batches, grades or dates."""
    folders = {row: own_parts(sample)[:-1] for row, sample in samples.items()}
    for level in range(max(map(len, folders.values()), default=0)):
        names = {row: parts[level] for row, parts in folders.items() if len(parts) > level}
        distinct = set(names.values())
        paths = {"/".join(folders[row][: level + 1]) for row in names}
        if _hold_many_patients(distinct) or sum(map(_is_a_day, paths)) > len(paths) / 2:
            continue
        numbered = sum(bool(re.search(r"\d", name)) for name in distinct) >= _MOST * len(distinct)
        if not numbered and len(names) > _MOST_IN_A_NAMED_FOLDER * len(distinct):
            continue
        if _are_many(samples, names, _FEWEST_NUMBERED if numbered else _FEWEST_NAMED):
            return {row: Clue("/".join(folders[row][: level + 1])) for row in names}
    return {}


def _number_then_image(samples: dict[int, Sample]) -> dict[int, Clue]:
    patients = {}
    images = set()
    parts_of_dates = set()
    for row, sample in samples.items():
        stem = own_parts(sample)[-1]
        if match := _NUMBER_THEN_IMAGE.fullmatch(stem):
            patients[row] = match["patient"]
            images.add(match["image"])
            if any(date.start() < match.end("patient") <= date.end() for date in _DATE.finditer(stem)):
                parts_of_dates.add(match["patient"])
    distinct = set(patients.values())
    if not patients or _hold_many_patients(distinct) or len(parts_of_dates) > len(distinct) / 2:
        return {}
    classes = {samples[row].stratum for row in patients}
    of_those_classes = sum(sample.stratum in classes for sample in samples.values())
    # A running number does not start again, and in `17_0` for class 0 no patient has a second image.
    starts_again = len(images) <= len(patients) / 2
    places = {(samples[row].split, samples[row].stratum, patient) for row, patient in patients.items()}
    plain = starts_again and len(places) < len(patients) and len(patients) >= _MOST * of_those_classes
    if plain and _are_many(samples, patients, _FEWEST_NUMBERED):
        return {row: Clue(patient) for row, patient in patients.items()}
    return {}


def _is_a_day(folders: str) -> bool:
    """Such as `2024/01/05` or `05.01.2024 clinic`, but not `2024-01-05 P17`, which has another number."""
    return _DATE.search(folders) is not None and not re.search(r"\d", _DATE.sub("", folders))


def _hold_many_patients(names: set[str]) -> bool:
    """By most of the names, since a patient's number may happen to look like a date."""
    return sum(bool(_NOT_A_PATIENT.fullmatch(name)) for name in names) > len(names) / 2


def _are_many(samples: dict[int, Sample], patients: dict[int, str], fewest: int) -> bool:
    """Whether there are `fewest` to a class on average. A class's own prefix or folder is one."""
    pairs = {(samples[row].stratum, patient) for row, patient in patients.items()}
    return len(pairs) >= fewest * len({label for label, _ in pairs})
