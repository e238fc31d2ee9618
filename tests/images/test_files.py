import os
import struct
import tracemalloc

import numpy as np
import pytest

from cel_edge.errors import ImageError
from cel_edge.images import decode, read_bytes


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "no such file"),
        pytest.param(lambda path: path.symlink_to("gone"), "no such file", marks=pytest.mark.posix),
        pytest.param(lambda path: path.symlink_to(path), "cannot be read", marks=pytest.mark.posix),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.mkdir(), "folder"),
        pytest.param(lambda path: os.mkfifo(path), "pipe", marks=pytest.mark.posix),
    ],
)
def test_errors_name_the_cause_and_not_the_path(tmp_path, make, message):
    make(tmp_path / "patient.png")
    with pytest.raises(ImageError, match=message) as caught:
        read_bytes(tmp_path / "patient.png")
    assert "patient" not in str(caught.value)


def test_an_impossible_name():
    with pytest.raises(ImageError, match="name"):
        read_bytes("a\0.png")


@pytest.mark.parametrize(("length", "message"), [(600 << 20, "512 MiB"), (400 << 20, "150 megapixels")])
def test_a_huge_file_is_refused_unread(grey, encode, tmp_path, length, message):
    decode(encode(grey, "BMP"))  # This imports the reader.
    path = tmp_path / "huge.bmp"
    path.write_bytes(struct.pack("<2s8xIIiiHHI", b"BM", 1078, 40, 20_000, 20_000, 1, 8, 0))
    os.truncate(path, length)
    tracemalloc.start()
    with pytest.raises(ImageError, match=message):
        decode(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_a_large_file_within_the_limits_is_read(grey, encode, tmp_path):
    for kind in ("JPEG", "PNG", "TIFF", "BMP", "WEBP"):
        (tmp_path / kind).write_bytes(encode(grey, kind))
        os.truncate(tmp_path / kind, 17 << 20)
        np.testing.assert_allclose(decode(tmp_path / kind, grey=True).pixels, grey, atol=2)
