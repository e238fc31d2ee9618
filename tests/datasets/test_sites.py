import pytest

from cel_edge.datasets import DataSettings, read_sets
from cel_edge.errors import DataError


def test_sets_are_told_apart_and_their_classes_matched(tree, notes):
    root = tree("north/data/a/patient1_1.png north/data/a/x.png south/data/A/patient1_1.png")
    samples = read_sets([root / "north/data", root / "south/data"], progress=notes)
    assert [(s.site, s.name, s.label, s.group) for s in samples] == [
        ("north/data", "north/data/a/patient1_1.png", "a", "patient1"),
        ("north/data", "north/data/a/x.png", "a", None),
        ("south/data", "south/data/A/patient1_1.png", "a", "patient1"),
    ]
    assert "1 patient identifier in common" in notes.text


def test_column_settings_are_for_the_sheet_among_folders(tree):
    root = tree("one/a/1.png 2.png")
    (root / "two.csv").write_text("path,Befund\n2.png,b", "utf-8")
    samples = read_sets([root / "one", root / "two.csv"], DataSettings(label_column="Befund"))
    assert [(s.site, s.label) for s in samples] == [("one", "a"), ("two.csv", "b")]


def test_one_set_has_no_site(tree):
    assert [(s.site, s.name) for s in read_sets([tree("a/1.png")])] == [(None, "a/1.png")]


def test_sets_that_do_not_go_together(tree):
    root = tree("one/a/1.png")
    (root / "two.csv").write_text("path,label\none/a/1.png,a|b", "utf-8")
    with pytest.raises(DataError, match="given twice"):
        read_sets([root / "one", root / "one/a/.."])
    with pytest.raises(DataError, match="another set gives findings"):
        read_sets([root / "one", root / "two.csv"])
