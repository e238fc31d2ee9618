"""Divide images by a column of their sheet: by each value, or by bands of a number such as age."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..arrays import Floats, Indices
from ..datasets import Sample
from ..datasets.classes import folded
from ..errors import SettingError
from ..text import listed

BLANK = "(blank)"
MIXED = "(mixed)"  # for an exam whose images differ in the column
MOST_SUBGROUPS = 50

_FEW_NUMBERS = 6  # so few are grades or codes, and each is a subgroup
_NAMES_A_CODE = re.compile(r"\b(id|code|site|centre|center|hospital|clinic|scanner|device|batch|fold)\b")
# A number as a spreadsheet or a DICOM age gives it: 58, 58.5, 58,5, 058Y, 011M, or 90+ for the oldest.
_NUMBER = re.compile(r"([-+]?\d{1,15}(?:[.,]\d+)?)(?:\+| ?y(?:rs?|ears?)?)?|(\d{3})([mwd])")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_IN_A_YEAR = {"m": 12.0, "w": 52.18, "d": 365.25}


@dataclass(frozen=True, eq=False)
class Division:
    column: str
    cells: list[str]  # by image, as the sheet has them
    values: list[str]  # the name of each subgroup
    subgroup: Indices  # by image


def find_columns(asked: Sequence[str], samples: Sequence[Sample]) -> list[str]:
    """The sheet's own heading for each name in `asked`."""
    headings = list(dict.fromkeys(heading for sample in samples for heading in sample.columns))
    if asked and not headings:
        raise SettingError(
            "`by=` names a column of a sheet, and this set has none beside its paths and labels"
        )
    found = []
    for name in asked:
        matches = [heading for heading in headings if _plain(heading) == _plain(name)]
        if name in headings:
            matches = [name]
        if len(matches) != 1:
            raise SettingError(f"`by=` is '{name}', but the sheet's other columns are {listed(headings, 30)}")
        found.append(matches[0])
    return list(dict.fromkeys(found))


def _plain(heading: str) -> str:
    return folded(heading.replace("_", " "))


def divide(column: str, cells: Sequence[str]) -> Division:
    """Values that differ only in case or spacing are one subgroup, which takes the commonest spelling."""
    numbers = {cell: number for cell in set(cells) if (number := _number(cell)) is not None}
    places: dict[str, tuple[float, str]] = {}  # for each cell, its subgroup's place in the order and its name
    spellings: dict[float | str, str] = {}
    for cell, _ in Counter(cells).most_common():
        name = spellings.setdefault(numbers.get(cell, folded(cell)), " ".join(cell.split()) or BLANK)
        places[cell] = (numbers.get(cell, math.inf), name)
    if len(set(numbers.values())) > _FEW_NUMBERS and not _NAMES_A_CODE.search(_plain(column)):
        edges = _edges(np.array([numbers[cell] for cell in cells if cell in numbers]))
        names = _band_names(edges)
        for cell, number in numbers.items():
            band = int(np.searchsorted(edges, number, side="right"))
            places[cell] = (band, names[band])
    ordered = sorted(set(places.values()))
    if len(ordered) > MOST_SUBGROUPS:
        raise SettingError(
            f"`by=` '{column}' would give {len(ordered):,} subgroups, and {MOST_SUBGROUPS} is the most; "
            "add a column with fewer values to the sheet"
        )
    position = {place: at for at, place in enumerate(ordered)}
    subgroup = np.array([position[places[cell]] for cell in cells], np.intp)
    return Division(column, list(cells), [name for _, name in ordered], subgroup)


def _number(cell: str) -> float | None:
    text = folded(cell)
    if _THOUSANDS.fullmatch(text):
        text = text.replace(",", "")
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    if match[1]:
        return float(match[1].replace(",", "."))
    return int(match[2]) / _IN_A_YEAR[match[3]]


def _edges(numbers: Floats) -> list[float]:
    """The quartiles, moved to round numbers. A stray age of 411 does not move them."""
    quartiles = np.quantile(numbers, (0.25, 0.5, 0.75), method="nearest")
    if quartiles[0] == quartiles[2]:  # most images have one value, so divide the values instead
        quartiles = np.quantile(np.unique(numbers), (0.25, 0.5, 0.75), method="nearest")
    widest = (quartiles[2] - quartiles[0]) / 2
    power = 10.0 ** math.floor(math.log10(widest))
    step = 5 * power if 5 * power <= widest else power
    if (numbers == numbers.round()).all():
        step = max(step, 1.0)
    rounded = {float(f"{round(quartile / step) * step:.12g}") for quartile in quartiles}
    inside = sorted(edge for edge in rounded if numbers.min() < edge <= numbers.max())
    return inside or [float(np.unique(numbers)[1])]


def _band_names(edges: Sequence[float]) -> list[str]:
    between = [f"{low:.12g} to under {high:.12g}" for low, high in pairwise(edges)]
    return [f"under {edges[0]:.12g}", *between, f"{edges[-1]:.12g} and over"]
