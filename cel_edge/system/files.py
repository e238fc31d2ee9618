"""Outputs: check a path before any work, keep other runs out of it, and write it whole."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import OutputError, writing

StrPath = str | os.PathLike[str]

# Ends the hidden name of a file or folder that is still being written.
PARTIAL = ".partial"


def check_output(path: Path, *, overwrite: bool, folder: bool = False, resumable: bool = False) -> None:
    """Refuse a path that cannot be written, or that holds something already. Nothing is changed.

    With `folder`, the output is a folder for `whole_folder`, and an empty one counts as absent.
    Otherwise it is a file, a pipe or a device. `resumable` adds `resume=` to the advice.
    """
    kind = "folder" if folder else "file"
    with writing(path):
        if folder and path.exists() and not path.is_dir():
            raise OutputError(f"{path}: is a file; name a folder")
        if not folder and path.is_dir():
            raise OutputError(f"{path}: is a folder; name a file")
        if _is_stream(path):
            return  # opening and closing a pipe would send its reader away
        occupied = path.exists() and (not folder or any(path.iterdir()))
        if occupied and not overwrite:
            choices = "`resume=` or `overwrite=`" if resumable else "`overwrite=`"
            raise OutputError(f"{path}: already exists; name another {kind}, or pass {choices}", "exists")
        if path.is_file():
            path.open("ab").close()
        probe = _partial_file(next(parent for parent in _real(path).parents if parent.exists()))
        probe.touch(exist_ok=False)
        probe.unlink()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs, and other threads, from locking `path` until the block ends or this process dies.

    `path` need not exist, and is not opened. The lock is a hidden file beside it. A pipe or a device
    has no place for that, and is not locked.
    """
    with writing(path):
        stream = _is_stream(path)
    if stream:
        yield
    else:
        with _holding(_beside(path, ".lock"), path):
            yield


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends well, and survives a power cut from then on.

    Readers see the old content or the new, never a part. An OSError in the block becomes an OutputError.
    """
    with writing(path):
        if path.exists() and not path.is_file():
            raise OutputError(f"{path}: is a folder or a device; name a file")
        target = _real(path)
        _make_folder(target.parent)
        staging = _partial_file(target.parent)
        try:
            with staging.open("xb") as file:
                if target.exists():  # a file that was kept private stays so
                    staging.chmod(stat.S_IMODE(target.stat().st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            staging.replace(target)
        finally:
            staging.unlink(missing_ok=True)
        sync_folder(target.parent)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `path`, and of all that is in it, when the block ends well.

    What a killed run left beside `path` is tidied first. An OSError in the block becomes an OutputError.
    """
    with writing(path), _holding(_beside(path, f"{PARTIAL}.lock"), path):
        target = _real(path)
        staging = _beside(path, PARTIAL)
        _tidy(staging, target)
        try:
            new = staging / "new"
            new.mkdir(parents=True)  # not mkdtemp, whose owner-only rights the output would keep
            yield new
            _sync_tree(new)
            if target.exists():
                target.rename(staging / "old")
            new.rename(target)
            sync_folder(target.parent)
        finally:
            _tidy(staging, target)


def sync_folder(folder: Path) -> None:
    """Make the names in `folder` survive a power cut. Windows cannot open a folder, and journals names."""
    if sys.platform == "win32":
        return
    # Some network and FAT drivers cannot sync a folder, and one that is only writable cannot be opened.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _holding(lock_file: Path, output: Path) -> Iterator[None]:
    import filelock  # here, since it takes as long to import as ONNX Runtime

    lock = filelock.FileLock(lock_file, timeout=0, thread_local=False)
    with writing(output):
        _make_folder(lock_file.parent)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise OutputError(
                f"{output}: another run is writing it; wait for that, or name another output", "in_use"
            ) from None
    try:
        yield
    finally:
        # It goes while it is still held, so that nobody can have locked it. On Windows, filelock removes it.
        if sys.platform != "win32":
            with suppress(OSError):
                lock_file.unlink()
        lock.release()


def _tidy(staging: Path, target: Path) -> None:
    """Remove a staging folder. If the old output was moved away and nothing took its place, it goes back."""
    old = staging / "old"
    if old.exists() and not target.exists():
        old.rename(target)
    if staging.exists():
        shutil.rmtree(staging)


def _sync_tree(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir():
            _sync_tree(path)
        else:
            with path.open("ab") as file:  # Windows syncs only what is open for writing
                os.fsync(file.fileno())
    sync_folder(folder)


def _make_folder(folder: Path) -> None:
    if folder.is_dir():
        return
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for made in missing:
        sync_folder(made.parent)


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def _real(path: Path) -> Path:
    """Where links lead. Path.resolve would raise a RuntimeError for a circle of them."""
    return Path(os.path.realpath(path))


def _beside(path: Path, suffix: str) -> Path:
    target = _real(path)
    return target.parent / f".{target.name}{suffix}"


def _partial_file(folder: Path) -> Path:
    return folder / f".{os.urandom(8).hex()}{PARTIAL}"
