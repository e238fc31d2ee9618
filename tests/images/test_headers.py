import contextlib
import struct
import zlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cel_edge.errors import ImageError
from cel_edge.images import decode, limits

EXIF = Image.Exif()
EXIF[274] = 6
WRITERS = [
    ("JPEG", {"exif": EXIF}),
    ("JPEG", {"progressive": True}),
    ("PNG", {"exif": EXIF}),
    ("TIFF", {}),
    ("TIFF", {"big_tiff": True}),
    ("BMP", {}),
    ("WEBP", {}),
    ("WEBP", {"lossless": False}),
    ("WEBP", {"exif": EXIF}),
]
each_writer = pytest.mark.parametrize(("kind", "settings"), WRITERS)


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


@given(writer=st.sampled_from(WRITERS), width=st.integers(1, 700), height=st.integers(1, 40))
def test_the_size_is_the_one_written(encode, writer, width, height):
    data = encode(Image.new("RGB", (width, height)), writer[0], **writer[1])
    assert decode(data).pixels.shape == ((width, height, 3) if "exif" in writer[1] else (height, width, 3))


@each_writer
@given(changes=st.lists(st.tuples(st.integers(0, 250), st.integers(0, 255)), min_size=1, max_size=6))
def test_changed_bytes_give_pixels_or_an_image_error(scene, encode, kind, settings, changes):
    data = bytearray(encode(scene[:9, :12], kind, **settings))
    for at, value in changes:
        data[at % len(data)] = value
    with contextlib.suppress(ImageError), mock.patch.object(limits, "MAX_PIXELS", 10**6):
        assert decode(data, size=4).pixels.dtype == np.uint8


@each_writer
def test_a_file_cut_anywhere_is_refused_quietly(scene, encode, capfd, kind, settings):
    data = encode(scene[:9, :12], kind, **settings)
    for length in range(len(data)):
        try:
            pixels = decode(data[:length]).pixels
        except ImageError:
            continue
        assert length >= len(data) - 12  # Only an end marker may be missing.
        np.testing.assert_array_equal(pixels, decode(data).pixels)
    assert capfd.readouterr() == ("", "")


def test_a_thumbnail_does_not_end_a_jpeg_and_a_trailer_does_not_spoil_one(grey, encode):
    data, thumbnail = encode(grey, "JPEG"), encode(grey[:8, :8], "JPEG")
    data = data[:2] + b"\xff\xe2" + struct.pack(">H", len(thumbnail) + 2) + thumbnail + data[2:]
    np.testing.assert_allclose(decode(data + b"trailer" * 99).pixels, grey, atol=2)
    with pytest.raises(ImageError, match="cut off"):
        decode(data[:-500])


@pytest.mark.parametrize("exif", [b"junk", b"II*\0\xff\xff\0\0", b"II*\0\0\0\0\0"])
def test_damaged_exif_is_no_turn(grey, encode, exif):
    assert decode(encode(grey, "JPEG", exif=b"Exif\0\0" + exif)).pixels.shape == grey.shape


@pytest.mark.parametrize(
    ("kind", "landmark", "offset", "sides"),
    [
        ("JPEG", b"\xff\xc0", 5, struct.pack(">HH", 16_000, 16_000)),
        ("PNG", b"IHDR", 4, struct.pack(">II", 16_000, 16_000)),
        ("BMP", b"BM", 18, struct.pack("<ii", 16_000, -16_000)),
        ("WEBP", b"VP8L", 9, struct.pack("<I", 16_000 << 14 | 16_000)),
        ("TIFF", b"\0\x01\x04\0", 8, struct.pack("<I", 2_000_000)),
    ],
)
def test_too_many_pixels_are_refused_from_the_header(grey, encode, kind, landmark, offset, sides):
    data = bytearray(encode(grey, kind))
    at = data.index(landmark) + offset
    data[at : at + len(sides)] = sides
    with pytest.raises(ImageError, match="150 megapixels"):
        decode(data)


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "WEBP", "GIF"])
def test_several_frames_are_refused(grey, encode, kind):
    with pytest.raises(ImageError, match="several frames"):
        decode(encode(grey, kind, save_all=True, append_images=[Image.fromarray(255 - grey)]))


def test_a_preview_is_no_second_page(grey, encode):
    preview = Image.fromarray(grey[:8, :8])
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    np.testing.assert_array_equal(
        decode(encode(grey, "TIFF", save_all=True, append_images=[preview])).pixels, grey
    )


@pytest.mark.parametrize(
    ("channels", "tags", "message"),
    [(3, {284: 2}, "layout"), (2, {338: 2}, "layout"), (3, {262: 1}, "layout"), (1, {254: 1}, "preview")],
)
def test_tiffs_that_opencv_would_misread_are_refused(tiff, channels, tags, message):
    with pytest.raises(ImageError, match=message):
        decode(tiff(np.zeros((4, 4, channels), np.uint16), tags))


def test_a_bad_colour_profile_prints_nothing(grey, encode, capfd):
    data = encode(grey, "PNG")
    data = data[:33] + chunk(b"iCCP", b"x\0\0" + zlib.compress(bytes(200))) + data[33:]
    np.testing.assert_array_equal(decode(data).pixels, grey)
    assert capfd.readouterr() == ("", "")
