import pytest

from cel_edge.datasets import DataSettings, read_labelled
from cel_edge.errors import DataError, SettingError


@pytest.mark.parametrize(
    ("pattern", "groups", "note"),
    [
        (r"p(\d)", ["p1", "p1", None], "did not match 1 of 3 images, which stand alone: b/x/3.png"),
        (r"(p\d)?", [None, None, None], "did not match 3 of 3"),
        (r"[^/]+(?=/[^/]+$)", ["p1", "p1", "x"], ""),
    ],
)
def test_the_whole_match_names_the_patient(tree, notes, pattern, groups, note):
    samples = read_labelled(tree("a/p1/1.png b/p1/2.png b/x/3.png"), DataSettings(group=pattern), notes)
    assert [sample.group for sample in samples] == groups
    assert note in notes.text if note else not notes.text


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("nothing", {}, DataError, "no such file or folder"),
        ("a/1.png", {}, DataError, r"or a \.csv or \.xlsx file"),
        ("labels.xlsx", {}, DataError, "cannot be read as a workbook"),
        ("", {"label_column": "x"}, DataError, "has no columns"),
        ("", {"group": "("}, SettingError, "not a regular expression"),
        ("", {"group": "a", "group_column": "b"}, SettingError, "give one of them"),
    ],
)
def test_wrong_calls(tree, name, options, error, message):
    with pytest.raises(error, match=message):
        read_labelled(tree("a/1.png labels.xlsx") / name, DataSettings(**options))
