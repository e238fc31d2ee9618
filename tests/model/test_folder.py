import errno
import os
import shutil

import pytest

from cel_edge.errors import ModelError, OutputError
from cel_edge.model import read_model, write_model


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["primary.onnx", "complement-1.onnx", "self-test.npz", "manifest.json"])
@pytest.mark.parametrize("damage", ["cut", "remove", "link outside"])
def test_a_damaged_model_gives_one_line_that_names_the_file(handmade, tmp_path, run, name, damage):
    path = handmade / name
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:-9])
    else:
        moved = path.rename(tmp_path / "elsewhere")
        if damage == "link outside":
            path.symlink_to(moved)
    result = run("inspect", handmade)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.count("\n") == 1
    assert str(path) in result.stderr


def test_an_unknown_name_lists_the_shipped_models():
    with pytest.raises(ModelError, match="chest-xray"):
        read_model("chest-x-ray")


def test_a_data_folder_named_like_a_shipped_model_does_not_hide_it(tmp_path, monkeypatch):
    (tmp_path / "chest-xray").mkdir()
    monkeypatch.chdir(tmp_path)
    assert read_model("chest-xray").manifest.classes == ("NORMAL", "PNEUMONIA")


def test_a_model_is_replaced_only_with_overwrite(handmade):
    model = read_model(handmade)
    with pytest.raises(OutputError, match="`overwrite=`"):
        write_model(model, "new", handmade, overwrite=False)
    write_model(model, "new", handmade, overwrite=True)
    assert (handmade / "README.md").read_text() == "new"
    assert list(handmade.parent.iterdir()) == [handmade]


@pytest.mark.parametrize("in_a_model", [False, True])
def test_overwrite_never_removes_what_is_not_a_model(handmade, tmp_path, in_a_model):
    folder = tmp_path / "mine"
    shutil.copytree(handmade, folder) if in_a_model else folder.mkdir()
    (folder / ("mine.onnx" if in_a_model else "primary.onnx")).write_text("mine")
    before = contents(folder)
    with pytest.raises(OutputError, match="replaces only a model"):
        write_model(read_model(handmade), "", folder, overwrite=True)
    assert contents(folder) == before


def test_a_full_disk_leaves_the_old_model_and_no_half_of_the_new(handmade, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    model, before = read_model(handmade), contents(handmade.parent)
    monkeypatch.setattr(os, "fsync", full)
    for folder in (handmade, handmade.with_name("new")):
        with pytest.raises(OutputError, match="No space left"):
            write_model(model, "new", folder, overwrite=True)
    assert contents(handmade.parent) == before
