import os
from pathlib import Path

import pytest

from cel_edge.errors import ImageError
from cel_edge.images import decode, find_images

DICOM = bytes(128) + b"DICM"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names, content=b""):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("given", "prefix"),
    [("d", f"d{os.sep}"), ("d/", "d/"), ("./d", f"./d{os.sep}"), (Path("d"), f"d{os.sep}")],
)
def test_paths_are_sorted_as_strings_and_spelled_as_given(given, prefix):
    names = ["a/z.png", "a.png", "a b/x.JPG", "a-1.tif", "a0.webp", "B.dcm", "a/b/耳.jpeg", "x.png/é.bmp"]
    write(*(f"d/{name}" for name in names))
    assert list(find_images([given])) == sorted(prefix + os.path.normpath(name) for name in names)


@pytest.mark.posix
def test_what_is_passed_over_is_counted():
    write(
        "d/notes.txt", "d/Thumbs.db", "d/._a.png", "d/.git/a.png", "d/__MACOSX/a.png", "d/README", "d/a.HEIC"
    )
    write("d/DICOMDIR", "d/IM0001", "d/1.2.840.7", "d/scan.img", content=DICOM)
    write("d/bmi.csv", content=b"BMI,age\n" * 30)
    os.mkfifo("d/pipe")
    os.mkfifo("d/pipe.png")
    found = find_images(["d"])
    for _ in range(2):
        assert list(found) == ["d/1.2.840.7", "d/IM0001", "d/a.HEIC", "d/pipe.png", "d/scan.img"]
        assert found.passed_over == 9


def test_what_is_named_is_yielded_in_order_and_lazily():
    write("z.txt", ".hidden/a.png")
    inputs = iter(["z.txt", "missing", ".hidden", "last"])
    found = iter(find_images(inputs))
    assert [next(found) for _ in range(3)] == ["z.txt", "missing", os.path.normpath(".hidden/a.png")]
    assert list(inputs) == ["last"]


@pytest.mark.posix
def test_links_are_followed_but_not_round_a_loop():
    write("d/a.png", "other/b.png")
    links = {
        "first": "../other",
        "second": "../other",
        "loop": ".",
        "gone.png": "x",
        "gone.txt": "x",
        "usb": "x",
    }
    for name, target in links.items():
        Path("d", name).symlink_to(target)
    Path("other/back").symlink_to("../d")
    assert list(find_images(["d"])) == ["d/a.png", "d/first/b.png", "d/gone.png", "d/second/b.png", "d/usb"]


@pytest.mark.posix
def test_folders_that_all_link_to_each_other():
    write(*(f"d/{number}/{number}.png" for number in range(14)))
    for number in range(14 * 14):
        Path(f"d/{number // 14}/to{number % 14}").symlink_to(f"../{number % 14}")
    assert {Path(path).name for path in find_images(["d"])} == {f"{number}.png" for number in range(14)}


def test_an_unreadable_folder_becomes_an_error(monkeypatch):
    write("d/locked/a.png", "d/locked.png", "d/z.png")
    scandir = os.scandir

    def locked(path):  # Permissions do not stop root, who often runs the tests.
        if "locked" in str(path):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", locked)
    assert list(find_images(["d"])) == [
        path.replace("/", os.sep) for path in ("d/locked.png", "d/locked/", "d/z.png")
    ]
    with pytest.raises(ImageError, match="Permission denied"):
        decode("d/locked/")


@pytest.mark.posix
def test_folders_nested_too_deeply_give_one_error_and_the_rest_go_on():
    hundred = "d/" + "n/" * 100
    write("d/a.png", "d/z.png", f"{hundred}b.png", f"{hundred}n/n/c.png")
    assert list(find_images(["d"])) == ["d/a.png", f"{hundred}b.png", f"{hundred}n/", "d/z.png"]
    with pytest.raises(ImageError, match="100 deep"):
        decode(f"{hundred}n/")


@pytest.mark.parametrize(
    "start", [b"\x02\0\x10\0UI", b"\x02\0\x01\0OB", b"\x08\0\x08\0\x10\0\0\0", b"\0\x08\0\x05CS"]
)
def test_dicom_without_a_preamble_is_found_by_its_first_tag(start):
    write("d/IM0001", content=start + bytes(200))
    assert list(map(Path, find_images(["d"]))) == [Path("d/IM0001")]
