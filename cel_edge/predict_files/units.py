"""Group the images under the inputs into units: a file, the files of a folder, or those of a DICOM study."""

# Paths stay strings, so that they are spelled as the user gave them.
# ruff: noqa: PTH100, PTH112, PTH120

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..images import find_images, study_of
from ..inference.exam import Per
from ..results.resume import facts_of, identity
from ..system.files import StrPath


class Unit(NamedTuple):
    name: str  # the `path` of its row
    paths: tuple[str, ...]
    study: str | None = None

    def identity(self) -> bytes:
        return identity((path, facts_of(path)) for path in self.paths)


class Units:
    """Iterates lazily over units. None among the inputs marks a pause, and is passed on in its place.

    `passed_over` counts the other files met so far, and `without_study` the images that name no study.
    """

    def __init__(self, inputs: Iterable[StrPath | None], per: Per | None) -> None:
        self._inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        self._per = per
        self.passed_over = 0
        self.without_study = 0

    def __iter__(self) -> Iterator[Unit | None]:
        if self._per == "folder":
            return self._folders()
        if self._per == "study":
            return self._studies()
        return self._files()

    def _files(self) -> Iterator[Unit | None]:
        for given in self._inputs:
            if given is None:
                yield None
            else:
                for path in self._images(given):
                    yield Unit(path, (path,))

    def _folders(self) -> Iterator[Unit | None]:
        """Files that are named one by one come last, since a later input may lie in the same folder."""
        named: list[str] = []
        answered: set[str] = set()
        for given in self._inputs:
            if given is None:
                yield None
            elif os.path.isdir(given):
                for unit in _by_folder(self._images(given)):
                    answered.update(map(os.path.abspath, unit.paths))
                    yield unit
            else:
                named.append(os.fspath(given))
        # A second row for a folder, from only some of its views, could be `ok` where the whole is not.
        yield from _by_folder(path for path in named if os.path.abspath(path) not in answered)

    def _studies(self) -> Iterator[Unit]:
        """A study may lie in any number of folders, so none is complete before the inputs end."""
        groups: dict[tuple[str | None, str], list[str]] = {}
        for unit in filter(None, self._files()):
            study = study_of(unit.name)
            self.without_study += study is None
            groups.setdefault((study, "" if study else unit.name), []).append(unit.name)
        for (study, _), paths in groups.items():
            yield Unit(paths[0], tuple(dict.fromkeys(paths)), study)

    def _images(self, given: StrPath) -> Iterator[str]:
        path = os.fspath(given)
        if not os.path.isdir(path):
            yield path
            return
        finder = find_images([native(path)])
        yield from finder
        self.passed_over += finder.passed_over


def native(folder: str) -> str:
    """With the system's own separator, so that on Windows the paths under it do not mix two."""
    return folder.replace(os.altsep, os.sep) if os.altsep else folder


def _by_folder(paths: Iterable[str]) -> Iterator[Unit]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(os.path.dirname(os.path.abspath(path)), []).append(path)
    for group in groups.values():
        yield Unit(os.path.dirname(group[0]) or os.curdir, tuple(dict.fromkeys(group)))
