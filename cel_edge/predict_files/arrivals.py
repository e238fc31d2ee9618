"""Which image files have arrived in some folders and have stopped changing. The caller gives the time."""

# Paths stay strings, so that they are spelled as the user gave them.
# ruff: noqa: PTH100, PTH112, PTH118, PTH206

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..images import find_images
from ..images.finder import is_passed_over, may_be_image
from ..results.resume import Facts, facts_of, identity

SETTLE = 1.0  # seconds for which a file must stay the same before it is read
PATIENCE = 10.0  # the same for a file that could not be read, before that is reported

# Browsers and transfer programs write under such a name, and rename the file when it is whole.
_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp", ".temp")


@dataclass
class Arrival:
    path: str
    facts: Facts
    since: float  # when it was first seen with these facts
    unreadable: bool = False  # at its first try

    def identity(self) -> bytes:
        """By the absolute path, so that a restart may spell the folder another way."""
        return identity([(os.path.abspath(self.path), self.facts)])

    def unchanged(self) -> bool:
        return facts_of(self.path) == self.facts


class Arrivals:
    """`done` holds the identities of the files that have their rows already."""

    def __init__(self, folders: Sequence[str], done: set[bytes]) -> None:
        self._folders = folders
        self._done = done
        self._waiting: dict[str, Arrival] = {}  # by absolute path, since one folder may lie inside another

    def scan(self, now: float) -> None:
        """Look at every file. Those that have gone are forgotten, so memory follows the folders' size."""
        there = list(filter(os.path.isdir, self._folders))
        present = self._consider(find_images(there), now)
        if present and len(there) == len(self._folders):  # an unmounted share must not lose its past
            self._done &= present

    def hear_of(self, folder: str, relative: str, now: float) -> None:
        """Look at one file, or at a new folder, that lies at `relative` under one of the folders."""
        path = os.path.join(folder, relative)
        if any(map(is_passed_over, relative.split(os.sep))):
            return
        if os.path.isdir(path):
            self._consider(find_images([path]), now)
        elif may_be_image(path):
            self._consider([path], now)

    def settled(self, now: float) -> list[Arrival]:
        """The files to read now, oldest first. Each stays here until it is passed to `finish`."""
        ready = []
        for arrival in list(self._waiting.values()):
            if not arrival.unchanged():
                del self._waiting[os.path.abspath(arrival.path)]
                self._consider([arrival.path], now)
            elif now - arrival.since >= (PATIENCE if arrival.unreadable else SETTLE):
                ready.append(arrival)
        return ready

    def finish(self, arrival: Arrival) -> None:
        del self._waiting[os.path.abspath(arrival.path)]
        self._done.add(arrival.identity())

    def _consider(self, paths: Iterable[str], now: float) -> set[bytes]:
        """Wait for those of `paths` that have no row, and return the identities of them all."""
        identities = set()
        for path in paths:
            facts = facts_of(path)
            if facts is None or path.lower().endswith(_UNFINISHED):
                continue
            arrival = Arrival(path, facts, now)
            own = arrival.identity()
            identities.add(own)
            if own not in self._done:
                self._waiting.setdefault(os.path.abspath(path), arrival)
        return identities
