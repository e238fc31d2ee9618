"""Find the files that a sheet names."""

# Paths stay strings, since a sheet may have a million of them.
# ruff: noqa: PTH113, PTH118, PTH208

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...errors import DataError
from ...images import find_images
from ...images.formats import PICTURE_SUFFIX
from ...text import listed

_Key = tuple[str, ...]
"""Some folders and a stem."""


def tidy_name(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/"))


def locate(sheet: Path, names: set[str]) -> dict[str, str]:
    """For each name, the POSIX path of its file, relative to the sheet unless the name is absolute.

    A name whose file is missing maps to itself. Raises `DataError` if all are, or if two files fit one name.
    Where most names are exact, the rest are not looked for as widely, since a namesake is another image.
    """
    folder = sheet.parent
    places = {name: exact for name in names if (exact := _exactly(folder, name))}
    loosely = len(places) <= len(names) / 2
    lost = names - set(places)
    nearby = FileIndex(folder, _images_in(folder, {posixpath.dirname(name) for name in lost}))
    places |= _one_each(sheet, {name: nearby.in_place(name, loosely) for name in lost})
    if len(places) <= len(names) / 2:
        below = FileIndex(folder, _images_under(folder))
        places |= _one_each(sheet, {name: below.anywhere(name) for name in names - set(places)})
    places = places or _without_top_folder(folder, names)
    if not places:
        raise DataError(
            f"{sheet}: none of its images exists, such as {folder / min(names)}; "
            "put them in a folder beside the sheet, or give their paths relative to it",
            "not_found",
        )
    return {name: places.get(name, name) for name in names}


class FileIndex:
    """Files, by their POSIX paths relative to a folder, to be found by names that are not quite those."""

    def __init__(self, folder: Path, files: Iterable[str]) -> None:
        self._above = tuple(_plain(folder.absolute().as_posix()).split("/"))
        self._by_path: defaultdict[_Key, list[str]] = defaultdict(list)
        self._by_end: defaultdict[_Key, list[str]] = defaultdict(list)
        for file in files:
            key = _key(file)
            self._by_path[key].append(file)
            for start in range(1, len(key)):
                self._by_end[key[start:]].append(file)

    def in_place(self, name: str, loosely: bool) -> list[str]:
        """The files in the folder that `name` gives. Only `loosely` may they have another extension."""
        files = self._by_path.get(_key(name), [])
        return _spelled_alike(name, files) or (files if loosely else [])

    def anywhere(self, name: str) -> list[str]:
        """The files whose paths end as `name` does, or with which a path from elsewhere ends."""
        key = _key(name)
        files = self._by_path.get(key) or self._by_end.get(key, [])
        is_absolute = re.match("/|[A-Za-z]:/", name) is not None
        for start in range(1, len(key)):
            if not files and (is_absolute or key[:start] == self._above[-start:]):
                files = self._by_path.get(key[start:], [])
        return files if len(files) < 2 else _spelled_alike(name, files) or files


def _exactly(folder: Path, name: str) -> str | None:
    """macOS stores accents apart from their letters, and keyboards type them joined."""
    forms = (
        [name] if name.isascii() else [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    )
    return next((form for form in forms if os.path.isfile(os.path.join(folder, form))), None)


def _without_top_folder(folder: Path, names: set[str]) -> dict[str, str]:
    """Every path may begin with the publisher's name for the sheet's folder, which has been renamed.

    A folder must remain in the path, or `train/1.png` would find the namesake of another split.
    """
    if len({name.partition("/")[0] for name in names}) > 1:
        return {}
    rests = {name: name.partition("/")[2] for name in names if name.count("/") > 1}
    return {name: exact for name, rest in rests.items() if (exact := _exactly(folder, rest))}


def _one_each(sheet: Path, matches: dict[str, list[str]]) -> dict[str, str]:
    if unclear := [name for name, files in matches.items() if len(files) > 1]:
        name = min(unclear)
        raise DataError(
            f"{sheet}: '{name}' could be {listed(sorted(matches[name]), 2, ' or ')}; "
            "give whole paths with their extensions, or move the sheet into the images' folder"
        )
    return {name: files[0] for name, files in matches.items() if files}


def _images_in(folder: Path, subfolders: set[str]) -> list[str]:
    files = []
    for subfolder in subfolders:
        with suppress(OSError):  # The sheet's folders need not exist here.
            names = os.listdir(folder / subfolder)
            files += [posixpath.join(subfolder, name) for name in names if PICTURE_SUFFIX.search(name)]
    return files


def _images_under(folder: Path) -> list[str]:
    prefix = os.path.join(folder, "")
    paths = (path for path in find_images([prefix]) if not path.endswith(os.sep))
    return [path.removeprefix(prefix).replace(os.sep, "/") for path in paths]


def _spelled_alike(name: str, files: list[str]) -> list[str]:
    """Those whose own name is the same, with or without its extension."""
    wanted = _plain(posixpath.basename(name))
    own_names = {file: _plain(posixpath.basename(file)) for file in files}
    return [file for file, own in own_names.items() if wanted in (own, PICTURE_SUFFIX.sub("", own))]


def _key(path: str) -> _Key:
    """Without the extension, the leading zeros that spreadsheets drop, or the `.0` that they add."""
    *folders, base = _plain(path).split("/")
    stem = PICTURE_SUFFIX.sub("", base)
    number = re.fullmatch(r"0*(\d+)(\.0)?", stem)
    return (*folders, number[1] if number else stem)


def _plain(path: str) -> str:
    """Windows ignores letter case."""
    return unicodedata.normalize("NFC", path).casefold()
