"""Read a CSV file of paths and labels, as people and spreadsheets write it."""

import csv
import io
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ..errors import DataError
from ..progress import Progress
from ..text import counted, listed
from .classes import folded
from .samples import SPLIT_NAMES, Sample
from .settings import DataSettings

# Headings without case, spaces or punctuation. A column named as the role itself wins over these.
_HEADINGS = {
    "path": r"(image|img|file|imagefile)(name|path)?|(relative)?path",
    "label": r"labels?|class(name)?|diagnosis|category",
    "group": r"(group|patient|subject)(id)?",
    "split": r"split|subset|set|partition",
}
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
# What spreadsheets, R, pandas and people put for a missing value. `none` can be a finding.
_BLANK = re.compile(r"|-+|\?+|n/?a|nan|null|<na>|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


def read_table(path: Path, options: DataSettings, progress: Progress) -> list[Sample]:
    """The samples that a CSV file lists, sorted by name. Rows are numbered as a spreadsheet shows them."""
    text = path.read_text(encoding="utf-8-sig")
    separator, header_row, columns = _find_header(path, text, options)
    rows = islice(_rows(path, text, separator), header_row - 1, None)
    _, header = next(rows)
    width = max(at for at, heading in enumerate(header, 1) if heading)
    samples: dict[Sample, None] = {}
    first: dict[str, tuple[int, str]] = {}
    faults = []
    for number, row in rows:
        cells = {role: row[at] if at < len(row) else "" for role, at in columns.items()}
        if not any(row) or row == header or _TOTAL.fullmatch(cells["path"]):
            continue
        try:
            if any(row[width:]):
                raise ValueError(
                    f"more cells than the header; put quotes around cells that hold '{separator}'"
                )
            sample = _sample(path.parent, cells)
            first_row, label = first.setdefault(sample.name, (number, sample.label))
            if folded(label) != folded(sample.label):
                raise ValueError(f"{sample.name} is '{sample.label}' here but '{label}' in row {first_row}")
            samples[sample] = None
        except ValueError as fault:
            faults.append(f"row {number}: {fault}")
    if faults:
        raise DataError(
            f"{path}: {listed(faults, 10, '; ')}. Correct or remove {counted(len(faults), 'row')}"
        )
    if not samples:
        raise DataError(f"{path}: no rows below the header; add a row for each image")
    if not any(Path(str(sample.source)).is_file() for sample in samples):
        raise DataError(
            f"{path}: none of its images exists, such as {path.parent / next(iter(first))}; "
            "give paths with their extensions, relative to the CSV file"
        )
    if "group" in columns and options.group is not None:
        progress.note(f"--group names the patients, in place of the column '{header[columns['group']]}'")
    elif "group" in columns and (alone := [sample.name for sample in samples if sample.group is None]):
        progress.note(
            f"No group is given for {counted(len(alone), 'image')}, which stand alone: {listed(alone)}"
        )
    return sorted(samples, key=lambda sample: sample.name)


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, or else an unclosed quote swallows the rest of the file in silence.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, row in enumerate(reader, 1):
            yield number, [cell.strip() for cell in row]
    except csv.Error as error:
        raise DataError(f"{path}: row {number + 1} is not valid CSV ({error}); check its quotes") from None


def _find_header(path: Path, text: str, options: DataSettings) -> tuple[str, int, dict[str, int]]:
    """The separator, the header's row number, and the column of each role."""
    asked = {role: getattr(options, f"{role}_column") for role in _HEADINGS}
    candidates = []
    for separator in _SEPARATORS:
        with suppress(DataError):  # Quotes are out of place under the wrong separator.
            for number, row in islice(_rows(path, text, separator), _TITLE_ROWS):
                found = {role: _matching(row, role, name) for role, name in asked.items()}
                likeness = (bool(found["path"]) + bool(found["label"]), sum(map(bool, row)), -number)
                candidates.append((likeness, separator, number, row, found))
    if not candidates:
        raise DataError(f"{path}: no header row; begin the file with path,label")
    _, separator, number, row, found = max(candidates, key=lambda candidate: candidate[0])
    for role, name in asked.items():
        if len(found[role]) > 1:
            rivals = " and ".join(f"'{row[at]}'" for at in found[role])
            raise DataError(f"{path}: {rivals} could each be the {role}; choose with --{role}-column")
        if not found[role] and (name is not None or role in ("path", "label")):
            raise DataError(
                f"{path}: no column '{name or role}' in row {number} ({listed(row, 12)}); "
                f"add a header that has it, or name another column with --{role}-column"
            )
    return separator, number, {role: at[0] for role, at in found.items() if at}


def _matching(row: list[str], role: str, name: str | None) -> list[int]:
    headings = [_bare(cell) for cell in row]
    exact = [at for at, heading in enumerate(headings) if heading == _bare(name or role)]
    if exact or name is not None:
        return exact
    return [at for at, heading in enumerate(headings) if re.fullmatch(_HEADINGS[role], heading)]


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading))


def _sample(folder: Path, cells: dict[str, str]) -> Sample:
    """Raises `ValueError` with what is wrong with the row."""
    if not cells["path"]:
        raise ValueError("no path")
    name = posixpath.normpath(cells["path"].replace("\\", "/"))
    if (label := _value(cells["label"])) is None:
        raise ValueError(f"{name} has no label")
    split = SPLIT_NAMES.get(folded(cells.get("split", "")))
    if split is None and "split" in cells:
        raise ValueError(f"the split '{cells['split']}' is not train, val or test")
    return Sample(name, _located(folder, name), label, split, _group(cells.get("group", "")))


def _located(folder: Path, name: str) -> str:
    """macOS stores accents apart from their letters, and keyboards type them joined."""
    if not name.isascii() and not (folder / name).exists():
        forms = (folder / unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
        return str(next(filter(Path.exists, forms), folder / name))
    return str(folder / name)


def _group(cell: str) -> str | None:
    """One spelling of a patient's number: to join two patients is safer than to part one."""
    if re.fullmatch(r"\d[.,]\d+[eE]\+\d+", cell):
        raise ValueError("a spreadsheet has rounded the group to an exponent; format that column as text")
    if (group := _value(folded(cell))) is None:
        return None
    return re.sub(r"(?<=\d)[ ,.'](?=\d{3}\b)", "", group).lstrip("0") or "0"


def _value(cell: str) -> str | None:
    """None for a missing value. Whole numbers lose the `.0` that pandas and spreadsheets give them."""
    return None if _BLANK.fullmatch(cell) else re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", cell)
