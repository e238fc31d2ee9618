"""Find the images in files and folders."""

# Paths stay strings, so that they are spelled as the user gave them: pathlib would tidy them.
# ruff: noqa: PTH110, PTH112, PTH113, PTH114, PTH118, PTH122

import os
from collections.abc import Iterable, Iterator

from ..errors import ImageError
from .files import read_bytes
from .formats import PICTURE_SUFFIX, SIGNATURE_BYTES, identify
from .limits import MAX_DEPTH

OVERLAY_SUFFIX = ".heatmap.jpg"  # our own output, which must never be taken for a patient's image

_SYSTEM_NAMES = {"__macosx", "dicomdir", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


class ImageFinder:
    """Iterates lazily over image paths. `passed_over` counts the other files and folders met so far.

    Inputs keep their order, and the paths from one folder are sorted as strings. Whatever was named, and
    whatever may be or hold an image but cannot be read, is yielded so that `decode` can say what is wrong.
    """

    def __init__(self, inputs: Iterable[str | os.PathLike[str]]) -> None:
        self._inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        self.passed_over = 0

    def __iter__(self) -> Iterator[str]:
        self.passed_over = 0
        for given in self._inputs:
            path = os.fspath(given)
            if os.path.isdir(path):
                yield from self._walk(os.path.join(path, ""), (), set())
            else:
                yield path

    def _walk(self, folder: str, parents: tuple[str, ...], followed: set[str]) -> Iterator[str]:
        """`folder` ends in a separator, and `parents` are the real paths of the folders that led to it."""
        if len(parents) > MAX_DEPTH:
            yield folder
            return
        real = os.path.realpath(folder)
        if real in parents:
            self.passed_over += 1
            return
        try:
            with os.scandir(folder) as entries:
                names = sorted(map(_sort_name, entries))
        except OSError:
            yield folder
            return
        for name in names:
            path = folder + name
            bare = name.removesuffix(os.sep)
            if is_passed_over(name):
                self.passed_over += 1
            elif name != bare and _first_visit(os.path.join(real, bare), followed):
                yield from self._walk(path, (*parents, real), followed)
            elif name == bare and may_be_image(path):
                yield path
            else:
                self.passed_over += 1


def find_images(inputs: Iterable[str | os.PathLike[str]]) -> ImageFinder:
    """The images among files and in folders, searched recursively."""
    return ImageFinder(inputs)


def is_passed_over(name: str) -> bool:
    """Whether a file or folder of this name is hidden, the system's, or our own output."""
    if name.startswith(".") or name.endswith(OVERLAY_SUFFIX):
        return True
    return name.removesuffix(os.sep).lower() in _SYSTEM_NAMES


def _sort_name(entry: os.DirEntry[str]) -> str:
    """A folder's name gains a separator, so that it sorts as the paths inside it do."""
    # DirEntry.is_dir raises on a link that leads to itself.
    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
    return entry.name + os.sep if is_folder else entry.name


def _first_visit(folder: str, followed: set[str]) -> bool:
    """Each link is followed once: folders that link to each other have too many routes to walk."""
    if folder in followed:
        return False
    if os.path.islink(folder):
        followed.add(folder)
    return True


def may_be_image(path: str) -> bool:
    """By its extension, or else by its content, since DICOM exports have names such as IM0001."""
    if PICTURE_SUFFIX.search(path):
        return True
    try:
        return identify(read_bytes(path, SIGNATURE_BYTES)) is not None
    except ImageError:
        is_pipe = os.path.exists(path) and not os.path.isfile(path)
        return not is_pipe and not os.path.splitext(path)[1][1:].isalpha()
