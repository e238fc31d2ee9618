"""Read a folder per class, with or without split folders above them."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import DataError
from ..images import find_images
from ..progress import Progress
from ..text import counted, listed
from .classes import folded
from .samples import SPLIT_NAMES, Sample, Split
from .sheets import is_sheet


@dataclass
class _Folder:
    """The part of a tree that holds images, which are named relative to the set."""

    images: list[str] = field(default_factory=list)
    folders: defaultdict[str, "_Folder"] = field(default_factory=lambda: defaultdict(_Folder))

    def all_images(self) -> list[str]:
        return self.images + [name for folder in self.folders.values() for name in folder.all_images()]


def read_folders(root: Path, progress: Progress) -> list[Sample]:
    """The images under `root`, sorted by name and labelled by their class folder."""
    prefix = os.path.join(root, "")  # noqa: PTH118
    found = find_images([prefix])
    tree = _Folder()
    for path in found:
        if path.endswith(os.sep):
            raise DataError(f"{path}: the folder cannot be listed; check its permissions")
        *parents, _ = parts = path.removeprefix(prefix).split(os.sep)  # noqa: PTH206
        folder = tree
        for parent in parents:
            folder = folder.folders[parent]
        folder.images.append("/".join(parts))
    if found.passed_over:
        progress.note(f"Passed over {counted(found.passed_over, 'file')}: hidden, or not images")

    samples = []
    for place, folder, split in _splits(root, tree, progress):
        for label, members in _classes(place, folder, progress).items():
            for name in members.all_images():
                samples.append(Sample(name, prefix + name.replace("/", os.sep), label, split))
    sheets = sorted(path.name for path in root.iterdir() if is_sheet(path) and path.suffix != ".txt")
    if sheets and {folded(sample.label) for sample in samples} <= {"images", "image", "imgs", "img", "data"}:
        names = listed(sheets, 3, " or ")
        raise DataError(f"{root}: it has no class folders; if the labels are in {names}, give that file")
    if not samples:
        raise DataError(
            f"{root}: no images in class folders; put each class's images in a folder of its name, "
            "or give a sheet of paths and labels"
        )
    if unlabelled := sorted(set(tree.all_images()) - {sample.name for sample in samples}):
        progress.note(
            f"Passed over {counted(len(unlabelled), 'image')} outside the class folders: {listed(unlabelled)}"
        )
    return sorted(samples, key=lambda sample: sample.name)


def _splits(place: Path, folder: _Folder, progress: Progress) -> list[tuple[Path, _Folder, Split | None]]:
    """The folders that hold class folders, and the split of each."""
    place, folder = _unwrapped(place, folder)
    splits = {name: split for name in folder.folders if (split := SPLIT_NAMES.get(folded(name)))}
    # Classes may be called `valid` and `invalid`, or `train` and `car`.
    is_class = set(splits.values()) == {"val"} and len(folder.folders) > len(splits)
    if is_class or not any(folder.folders[name].folders for name in splits):
        return [(place, folder, None)]
    if others := [name for name in folder.folders if name not in splits]:
        if not {"train", "test"} <= set(splits.values()):
            _refuse_misnamed_splits(place, list(folder.folders))
        progress.note(f"{place}: not read, because they are not train, val or test: {listed(others, 10)}")
    return [(*_unwrapped(place / name, folder.folders[name]), split) for name, split in splits.items()]


def _unwrapped(place: Path, folder: _Folder) -> tuple[Path, _Folder]:
    """Step into the extra folder that unpacking an archive makes."""
    if len(folder.folders) == 1:
        [(name, inner)] = folder.folders.items()
        deeper = _unwrapped(place / name, inner)
        repeated = folded(name) == folded(place.resolve().name) and inner.folders
        holds_splits = any(folded(n) in SPLIT_NAMES and f.folders for n, f in deeper[1].folders.items())
        if repeated or (holds_splits and folded(name) not in SPLIT_NAMES):
            return deeper
    return place, folder


def _classes(place: Path, folder: _Folder, progress: Progress) -> dict[str, _Folder]:
    """The class folders in `folder`. Refuses layouts in which they are plainly something else."""
    classes = dict(folder.folders)
    for name, inner in folder.folders.items():
        # Kaggle's archives often hold a second copy of the whole set, one level down.
        if len(classes) > 2 and set(classes) - {name} <= set(inner.folders):
            del classes[name]
    _refuse_misnamed_splits(place, list(classes))
    for name, inner in classes.items():
        if split := next((part for part in inner.folders if folded(part) in SPLIT_NAMES), None):
            raise DataError(
                f"{place / name / split}: a split lies inside a class; arrange the set as {split}/{name}"
            )
    others = sorted(path.name for path in place.iterdir() if path.is_dir())
    if empty := [name for name in others if name not in folder.folders and not name.startswith((".", "__"))]:
        progress.note(f"{place}: no images in {listed(empty, 10)}")
    return classes


def _refuse_misnamed_splits(place: Path, names: list[str]) -> None:
    """Folders such as `seg_train` and `TestSet` would be taken for classes, or passed over."""
    words = {name: re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name) for name in names}
    mentions = [(name, SPLIT_NAMES.get(word.lower())) for name in names for word in words[name]]
    splits = {split for _, split in mentions if split}
    if "train" in splits and len(splits) > 1:
        raise DataError(
            f"{place}: {listed(sorted({name for name, split in mentions if split}))} look like splits; "
            "call them train, val and test, with a folder per class in each, or give a sheet"
        )
