"""Tables of text, and figures in words. The terminal and the report both show them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...stats.intervals import Estimate

NONE = "–"


@dataclass(frozen=True)
class Cell:
    """A figure and its interval."""

    figure: str
    interval: str

    def __str__(self) -> str:
        return f"{self.figure} ({self.interval})"


@dataclass(frozen=True)
class Count:
    """A cell of a confusion matrix, which the report shades by its `part` of the row."""

    count: int
    part: float
    right: bool | None  # None for an answer that is withheld

    def __str__(self) -> str:
        return f"{self.count:,}"


Row = Sequence[str | Cell | Count]


@dataclass(frozen=True)
class Table:
    """`about` explains the table in the report. With `cards`, the report shows each row as a large figure."""

    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    about: str
    remarks: Sequence[str] = ()  # sentences that come before the rows
    cards: bool = False
    matrix: bool = False
    text: bool = False  # its cells are words, and not figures
    private: bool = False  # it names files


def percent(estimate: Estimate | None) -> str | Cell:
    return _cell(estimate, 100, 1, "%")


def decimal(estimate: Estimate | None) -> str | Cell:
    return _cell(estimate, 1, 3, "")


def plain_percent(value: float) -> str:
    return f"{_digits(value, 100, 1)}%"


def plain_decimal(value: float) -> str:
    return _digits(value, 1, 3)


def _cell(estimate: Estimate | None, scale: int, places: int, unit: str) -> str | Cell:
    if estimate is None:
        return NONE
    value, low, high = (_digits(v, scale, places) for v in (estimate.value, estimate.low, estimate.high))
    return Cell(value + unit, f"{low}–{high}")


def _digits(value: float, scale: int, places: int) -> str:
    """With as many more places as keep a figure that is short of perfect from looking perfect."""
    while 0 < value < 1 and round(value * scale, places) in (0, scale) and places < 6:
        places += 1
    return f"{value * scale:.{places}f}"
