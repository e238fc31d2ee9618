"""Read a folder of unlabelled images that a model must not answer."""

import os

import numpy as np

from ..datasets import Sample, survey
from ..errors import DataError
from ..images import ReadOptions, find_images
from ..progress import Progress
from ..system.files import StrPath
from ..text import counted

LEAST_FOREIGN = 10
_MOST_FOREIGN = 5000


def read_foreign(folder: StrPath, read: ReadOptions, threads: int | None, progress: Progress) -> list[Sample]:
    """The readable images under `folder`. Call it before any long work, since it may refuse."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on some bad paths)
        raise DataError(f"{folder}: no such folder; `foreign=` takes a folder of images", "not_found")
    paths = list(find_images([folder]))
    if len(paths) > _MOST_FOREIGN:
        paths = [paths[at] for at in np.linspace(0, len(paths) - 1, _MOST_FOREIGN, dtype=int)]
    found = survey([Sample(path, path, "foreign") for path in paths], read=read, threads=threads)
    if found.unreadable:
        sample, cause = found.unreadable[0]
        count = counted(len(found.unreadable), "foreign image")
        progress.note(f"Left out {count} that cannot be read, such as {sample.name} ({cause})")
    if len(found.samples) < LEAST_FOREIGN:
        raise DataError(
            f"{folder}: has {counted(len(found.samples), 'readable image')}, and `foreign=` needs at least "
            f"{LEAST_FOREIGN}; a few hundred are better"
        )
    return found.samples
