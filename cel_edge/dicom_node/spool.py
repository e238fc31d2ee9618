"""The folder that holds each image until it is answered, and each result until it is delivered.

    images/KEY.TRIES.dcm    an image that waits, and how often work on it has begun
    results/KEY/NAME.dcm    the results for one image; the folder appears whole or not at all
    set-aside/KEY.dcm       an image for which not even a report of the error could be made
    done.sqlite             the keys of the results that were made

Each step is on disk before the one before it is deleted: the image, then its results, then their key.
A process that is killed between any two steps therefore loses nothing, and makes no result twice.
"""

import re
import shutil
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..errors import OutputError, writing
from ..system.files import locked, sync_folder, whole_file, whole_folder
from .ledger import Ledger

_LEDGER = "done.sqlite"
_IMAGE = re.compile(r"(?P<key>[0-9a-f]{32})\.(?P<tries>[0-9]+)\.dcm")
_RESULTS = re.compile(r"[0-9a-f]{32}")
_BLOCK = 4096  # the least room that a file takes
# Kept free on the disk, so that the images which were accepted can still be given their results.
_RESERVE = 64 << 20


@contextmanager
def open_spool(folder: Path, most_bytes: int) -> Iterator["Spool"]:
    """Make the spool or take it up where it was left, and keep other nodes out of it."""
    with writing(folder):
        if folder.exists() and not folder.is_dir():
            raise OutputError(f"{folder}: is a file; name a folder for the spool")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        names = {path.name for path in folder.iterdir()} - {"lost+found"}
        if names and _LEDGER not in names:
            raise OutputError(f"{folder}: holds other files; name an empty folder for the spool", "exists")
        folder.chmod(0o700)
        (folder / _LEDGER).touch(mode=0o600)
    with locked(folder / _LEDGER), closing(Ledger(folder / _LEDGER)) as ledger:
        yield Spool(folder, ledger, most_bytes)


class Spool:
    """Made by `open_spool`. Safe to share between threads. A disk that fails gives an OutputError."""

    def __init__(self, folder: Path, ledger: Ledger, most_bytes: int) -> None:
        self.folder = folder
        self.done = ledger
        self._most_bytes = most_bytes
        self._storing = threading.Lock()
        self._changed = threading.Condition()  # guards all that follows
        self._used = 0
        self._tries: dict[str, int] = {}  # of every image in the spool
        self._image_bytes: dict[str, int] = {}
        self._untaken: deque[str] = deque()
        self._result_bytes: dict[Path, int] = {}  # oldest first
        self._has_new_results = threading.Event()
        with writing(folder):
            self._recover()

    @property
    def counts(self) -> tuple[int, int]:
        """How many images wait to be answered, and how many results wait to be delivered."""
        with self._changed:
            return len(self._tries), len(self._result_bytes)

    def add_image(self, key: str, content: bytes, result_key: str) -> bool:
        """Keep an image safely. Gives False, and drops it, if it waits already or `result_key` is done."""
        with self._storing:
            # In this order, because an image leaves the spool only after its result is done.
            if key in self._tries or result_key in self.done:
                return False
            size = _room_for(len(content))
            self._check_room(size)
            with whole_file(self.folder / "images" / f"{key}.0.dcm") as file:
                file.write(content)
            self._list_image(key, 0, size)
            return True

    def take_image(self, timeout: float) -> str | None:
        """The next image's key, or None if none comes in time: first those interrupted, then the oldest."""
        with self._changed:
            if self._changed.wait_for(lambda: self._untaken, timeout):
                return self._untaken.popleft()
            return None

    def image_path(self, key: str) -> Path:
        return self.folder / "images" / f"{key}.{self._tries[key]}.dcm"

    def tries(self, key: str) -> int:
        return self._tries[key]

    def set_tries(self, key: str, tries: int) -> None:
        """The count is in the file's name, where it outlasts a crash and needs no room on the disk."""
        path = self.image_path(key)
        with writing(self.folder):
            path.rename(path.with_name(f"{key}.{tries}.dcm"))
        self._tries[key] = tries

    def remove_image(self, key: str) -> None:
        with writing(self.folder):
            self.image_path(key).unlink(missing_ok=True)
        with self._changed:
            del self._tries[key]
            self._used -= self._image_bytes.pop(key)

    def set_aside(self, key: str) -> Path:
        """Move an image out of the way for a person to look at. It still counts towards the limit."""
        target = self.folder / "set-aside" / f"{key}.dcm"
        with writing(self.folder):
            target.parent.mkdir(mode=0o700, exist_ok=True)
            self.image_path(key).replace(target)
        with self._changed:
            del self._tries[key]
            del self._image_bytes[key]
        return target

    def add_results(self, key: str, files: Mapping[str, bytes]) -> None:
        """Keep an image's results, record `key` as done, and only then offer them for delivery."""
        folder = self.folder / "results" / key
        if files:
            # Results may be larger than their images. With none to deliver, waiting would free nothing.
            if self._used > self._most_bytes and self._result_bytes:
                raise OutputError(f"{self.folder}: is full of results that are not yet delivered")
            with whole_folder(folder) as staging:
                for name, content in files.items():
                    (staging / name).write_bytes(content)
        self.done.add(key)
        for name, content in files.items():
            self._list_result(folder / name, _room_for(len(content)))

    def results(self) -> list[Path]:
        """The results that wait to be delivered, oldest first."""
        with self._changed:
            self._has_new_results.clear()
            return list(self._result_bytes)

    def wait_for_new_results(self, timeout: float) -> bool:
        """Whether a result has been added since `results` was last called, or is added in time."""
        return self._has_new_results.wait(timeout)

    def remove_result(self, path: Path) -> None:
        with writing(self.folder):
            path.unlink(missing_ok=True)
        with suppress(OSError):  # it holds the image's other results
            path.parent.rmdir()
        with self._changed:
            self._used -= self._result_bytes.pop(path)

    def _check_room(self, size: int) -> None:
        if self._used + size > self._most_bytes:
            raise OutputError(f"{self.folder}: has reached `spool_size=`")
        with writing(self.folder):
            disk = shutil.disk_usage(self.folder)
        if disk.free - size < min(_RESERVE, disk.total // 4):
            raise OutputError(f"{self.folder}: its disk is nearly full")

    def _list_image(self, key: str, tries: int, size: int) -> None:
        with self._changed:
            self._tries[key] = tries
            self._image_bytes[key] = size
            self._used += size
            self._untaken.append(key)
            self._changed.notify()

    def _list_result(self, path: Path, size: int) -> None:
        with self._changed:
            self._result_bytes[path] = size
            self._used += size
            self._has_new_results.set()

    def _recover(self) -> None:
        for path in _whole_entries(self.folder / "images"):
            if match := _IMAGE.fullmatch(path.name):
                self._list_image(match["key"], int(match["tries"]), _room_for(path.stat().st_size))
        self._untaken = deque(sorted(self._untaken, key=lambda key: self._tries[key] == 0))
        for folder in _whole_entries(self.folder / "results"):
            if _RESULTS.fullmatch(folder.name):
                if folder.name not in self.done:
                    self.done.add(folder.name)
                for path in sorted(folder.iterdir()):
                    self._list_result(path, _room_for(path.stat().st_size))
                with suppress(OSError):  # only an empty folder goes
                    folder.rmdir()
        self._used += sum(_room_for(path.stat().st_size) for path in self.folder.glob("set-aside/*"))
        sync_folder(self.folder)
        sync_folder(self.folder.parent)


def _whole_entries(folder: Path) -> list[Path]:
    """What `folder` holds, oldest first, after deleting the hidden parts of writes that were cut short."""
    folder.mkdir(mode=0o700, exist_ok=True)
    for path in list(folder.glob(".*")):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    return sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns)


def _room_for(length: int) -> int:
    return -(-length // _BLOCK) * _BLOCK
