"""Find the files that a sheet names."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from ...errors import DataError
from ...images import find_images
from ...images.formats import PICTURE_SUFFIX
from ...text import listed


def tidy_name(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/"))


def locate(sheet: Path, names: set[str]) -> dict[str, str]:
    """For each name, the POSIX path of its file, relative to the sheet unless the name is absolute.

    A name whose file is missing maps to itself. Raises `DataError` if all are, or if two files fit one name.
    """
    folder = sheet.parent
    places = {name: name for name in names if os.path.isfile(folder / name)}  # noqa: PTH113
    lost = sorted(names - set(places))
    if lost and not all(name.startswith("../") for name in lost):
        files = FileIndex(folder, _images_under(folder))
        # Where most names are whole paths, the rest are missing: a namesake elsewhere is another image.
        elsewhere = len(places) <= len(lost)
        for name in lost:
            matches = files.matching(name, elsewhere)
            if len(matches) > 1:
                raise DataError(
                    f"{sheet}: '{name}' could be {listed(matches, 2, ' or ')}; "
                    "give whole paths with their extensions, or move the sheet into the images' folder"
                )
            if matches:
                places[name] = matches[0]
    if not places:
        raise DataError(
            f"{sheet}: none of its images exists, such as {folder / lost[0]}; "
            "put them in a folder beside the sheet, or give their paths relative to it"
        )
    return {name: places.get(name, name) for name in names}


class FileIndex:
    """Files under a folder, by their relative POSIX paths, to be found by part of a path."""

    def __init__(self, folder: Path, files: list[str]) -> None:
        self._above = _parts(folder.absolute().as_posix())
        self._by_stem: defaultdict[str, list[str]] = defaultdict(list)
        self._by_folder_and_stem: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for file in files:
            parts = _parts(file)
            self._by_stem[_stem(parts[-1])].append(file)
            self._by_folder_and_stem[(self._above + parts)[-2], _stem(parts[-1])].append(file)

    def matching(self, name: str, elsewhere: bool) -> list[str]:
        """The files that `name` fits best. Only with `elsewhere` may they lie in another folder."""
        *folders, base = _parts(name)
        is_absolute = re.match("/|[A-Za-z]:/", name) is not None
        if folders and not is_absolute:
            candidates = self._by_folder_and_stem.get((folders[-1], _stem(base)), [])
        else:
            candidates = self._by_stem.get(_stem(base), [])
        ranked = defaultdict(list)
        for file in candidates:
            *its_folders, its_base = _parts(file)
            in_place = its_folders == folders
            # A path from another computer ends in the file's, and any other is the end of the file's.
            moved = _ends_with(folders, its_folders) if is_absolute else False
            if in_place or (elsewhere and (moved or _ends_with(self._above + its_folders, folders))):
                is_exact = base in (its_base, PICTURE_SUFFIX.sub("", its_base))
                ranked[in_place, is_exact].append(file)
        return ranked[max(ranked)] if ranked else []


def _images_under(folder: Path) -> list[str]:
    prefix = os.path.join(folder, "")  # noqa: PTH118
    paths = (path for path in find_images([prefix]) if not path.endswith(os.sep))
    return [path.removeprefix(prefix).replace(os.sep, "/") for path in paths]


def _parts(path: str) -> list[str]:
    """Windows ignores letter case. macOS stores accents apart from letters, and keyboards join them."""
    return unicodedata.normalize("NFC", path).casefold().split("/")


def _stem(base: str) -> str:
    """Without the extension, the leading zeros that spreadsheets drop, or the `.0` that they add."""
    stem = PICTURE_SUFFIX.sub("", base)
    number = re.fullmatch(r"0*(\d+)(\.0)?", stem)
    return number[1] if number else stem


def _ends_with(parts: list[str], end: list[str]) -> bool:
    return not end or parts[-len(end) :] == end
