import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from cel_edge.errors import OutputError
from cel_edge.system import files
from cel_edge.system.files import check_output, locked, whole_file, whole_folder


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def output(tmp_path):
    """A folder that holds one file, `a`."""
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "a").write_text("old")
    return folder


@pytest.mark.parametrize(
    ("name", "folder", "message", "cause"),
    [
        ("out/a", False, "already exists; name another file, or pass `overwrite=`", "exists"),
        ("out", True, "already exists; name another folder, or pass `overwrite=`", "exists"),
        ("out", False, "is a folder", "cannot_write"),
        ("out/a", True, "is a file", "cannot_write"),
        ("out/a/b", False, "cannot be written", "cannot_write"),
    ],
)
def test_a_bad_output_is_refused_with_its_cause(output, name, folder, message, cause):
    with pytest.raises(OutputError, match=message) as refusal:
        check_output(output.parent / name, overwrite=False, folder=folder)
    assert refusal.value.cause == cause


def test_checking_a_good_output_changes_nothing(output):
    (output / "empty").mkdir()
    check_output(output / "new/deep/rows.csv", overwrite=False)
    check_output(output / "empty", overwrite=False, folder=True)
    check_output(output / "a", overwrite=True)
    check_output(output, overwrite=True, folder=True)
    check_output(Path(os.devnull), overwrite=False)
    assert names(output) == ["a", "empty"]
    assert names(output.parent) == ["out"]
    assert (output / "a").read_text() == "old"


def test_a_file_appears_only_when_it_is_whole(output):
    with whole_file(output / "a") as file:
        file.write(b"new")
        file.flush()
        assert (output / "a").read_text() == "old"
    assert (output / "a").read_text() == "new"
    assert names(output) == ["a"]


def test_a_full_disk_leaves_the_old_file(output):
    with pytest.raises(OutputError, match="No space"), whole_file(output / "a") as file:
        file.write(b"ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (output / "a").read_text() == "old"
    assert names(output) == ["a"]


def test_a_device_is_never_replaced():
    with pytest.raises(OutputError, match="device"), whole_file(Path(os.devnull)):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_a_private_file_behind_a_link_stays_private_and_linked(output):
    (output / "a").chmod(0o600)
    (output / "link").symlink_to("a")
    with whole_file(output / "link") as file:
        file.write(b"new")
    assert (output / "link").is_symlink()
    assert (output / "a").read_text() == "new"
    assert stat.S_IMODE((output / "a").stat().st_mode) == 0o600


def test_every_new_name_is_synced_in_its_folder(tmp_path, monkeypatch):
    synced = {}
    monkeypatch.setattr(files, "sync_folder", lambda folder: synced.update({folder: names(folder)}))
    with whole_file(tmp_path / "x/y/z"):
        pass
    assert synced == {tmp_path: ["x"], tmp_path / "x": ["y"], tmp_path / "x/y": ["z"]}


def test_a_folder_is_replaced_whole(output):
    with whole_folder(output) as new:
        (new / "b").write_text("new")
        assert names(output) == ["a"]
    assert names(output) == ["b"]
    assert names(output.parent) == ["out"]


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_the_next_run_tidies_up_after_one_that_was_killed(output, renames):
    killed = f"""
import os, pathlib, sys
from cel_edge.system.files import whole_folder
rename, done = pathlib.Path.rename, []
def rename_or_die(source, target):
    if len(done) < {renames}:
        done.append(rename(source, target))
    if len(done) == {renames}:
        os._exit(9)
pathlib.Path.rename = rename_or_die
with whole_folder(pathlib.Path(sys.argv[1])) as new:
    (new / "b").write_text("new")
"""
    assert subprocess.run([sys.executable, "-c", killed, output], timeout=120).returncode == 9
    assert ".out.partial" in names(output.parent)
    with pytest.raises(KeyboardInterrupt), whole_folder(output):
        raise KeyboardInterrupt
    assert names(output) == (["b"] if renames == 2 else ["a"])
    assert names(output.parent) == ["out"]


def test_a_lock_keeps_another_process_out_until_it_is_released(output):
    other = """
import pathlib, sys
from cel_edge.errors import OutputError
from cel_edge.system.files import locked
try:
    with locked(pathlib.Path(sys.argv[1])):
        print("free")
except OutputError as error:
    print(error.cause)
"""

    def ask():
        command = [sys.executable, "-c", other, output / ".." / "out" / "a"]
        return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout.strip()

    with locked(output / "a"):
        assert ask() == "in_use"
        assert (output / "a").read_text() == "old"
    assert ask() == "free"
    assert names(output) == ["a"]


def test_a_refused_lock_leaves_the_holder_in_place(output):
    with locked(output):
        for _ in range(2):
            with pytest.raises(OutputError, match="another run is writing it"), locked(output):
                pass
        with whole_folder(output) as new:
            (new / "b").touch()
    assert names(output) == ["b"]
