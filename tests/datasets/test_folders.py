from pathlib import Path

import pytest

from cel_edge.datasets import read_labelled
from cel_edge.errors import DataError

FLAT = "a/1.png b/2.png"
SPLIT = "train/a/1.png train/b/2.png test/a/3.png"
FLAT_READ = {"1": ("a", None), "2": ("b", None)}
SPLIT_READ = {"1": ("a", "train"), "2": ("b", "train"), "3": ("a", "test")}


def under(folder, names):
    return " ".join(f"{folder}/{name}" for name in names.split())


@pytest.mark.parametrize(
    ("names", "expected", "note"),
    [
        (FLAT, FLAT_READ, ""),
        (SPLIT, SPLIT_READ, ""),
        ("a/1.png", {"1": ("a", None)}, ""),
        ("test/a/1.png", {"1": ("a", "test")}, ""),
        ("val/a/1.png", {"1": ("a", "val")}, ""),
        ("Training/a/1.JPG VALID/a/2.png", {"1": ("a", "train"), "2": ("a", "val")}, ""),
        ("a/p/1.png a/q/2.png", {"1": ("a", None), "2": ("a", None)}, "give `group=`"),
        (f"{FLAT} README.md a/._1.png a/Thumbs.db __MACOSX/a/9.png", FLAT_READ, "Passed over 4 files"),
        (f"{FLAT} cover.png", FLAT_READ, "1 image outside the class folders: cover.png"),
        (f"{FLAT} c/", FLAT_READ, "no images in c"),
        (f"{FLAT} {under('set', FLAT)}", FLAT_READ, "2 images outside the class folders: set/a/1.png"),
        (under("set", FLAT), FLAT_READ, ""),
        (under("download/xray", SPLIT), SPLIT_READ, ""),
        (under("xray", SPLIT), SPLIT_READ, ""),
        (f"{SPLIT} {under('xray', SPLIT)}", SPLIT_READ, "not train, val or test: xray"),
        (f"{SPLIT} extra/9.png", SPLIT_READ, "not train, val or test: extra"),
        (f"{SPLIT} test/9.png", SPLIT_READ, "outside the class folders: test/9.png"),
        ("train/train/a/1.png train/train/b/2.png test/test/a/3.png", SPLIT_READ, ""),
        ("train/a/1.png train/b/2.png test/A/3.png", SPLIT_READ, "read 'A' as 'a'"),
        ("valid/p/1.png invalid/p/2.png", {"1": ("valid", None), "2": ("invalid", None)}, ""),
        ("train/1.png car/2.png", {"1": ("train", None), "2": ("car", None)}, ""),
    ],
)
def test_layouts(tree, notes, names, expected, note):
    root = tree(names)
    samples = read_labelled(root, progress=notes)
    assert {Path(s.name).stem: (s.label, s.split) for s in samples} == expected
    assert [s.source for s in samples] == sorted(str(root / s.name) for s in samples)
    assert len(samples) == len(expected)
    assert note in notes.text if note else not notes.text


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("1.png 2.png", "no images in class folders"),
        ("a/ b/", "no images in class folders"),
        ("train/1.png test/2.png", "look like splits"),
        ("seg_train/a/1.png seg_test/a/2.png", "look like splits"),
        ("TrainSet/a/1.png test/a/2.png", "TrainSet.* look like splits"),
        ("train/a/1.png test_set/a/2.png", "test_set.* look like splits"),
        ("a/train/1.png a/test/2.png b/train/3.png", "a split lies inside a class"),
        ("images/1.png images/2.png labels.csv", "labels.csv"),
    ],
)
def test_unclear_layouts_are_refused(tree, names, message):
    with pytest.raises(DataError, match=message):
        read_labelled(tree(names))
