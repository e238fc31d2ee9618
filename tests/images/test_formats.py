"""Pictures from phones and older programs, and colour profiles."""

import struct
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from dicom_files import make, saved, stream
from PIL import Image, ImageCms
from pydicom import uid

from cel_edge.errors import ImageError
from cel_edge.images import decode

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# The same space with its red and blue primaries swapped, so that the right colours are known exactly.
SWAPPED = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


def gap(source, expected, **settings):
    pixels = decode(source, **settings).pixels
    assert pixels.shape == expected.shape
    assert pixels.flags.writeable
    return np.abs(pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("kind", ["GIF", "JPEG2000", "PPM"])
def test_other_formats_that_pillow_reads(grey, encode, kind):
    assert gap(encode(grey, kind), grey, grey=True) == 0


@pytest.mark.parametrize("suffix", [".jp2", ".ppm"])
def test_their_deep_colours_keep_their_low_bits(scene, suffix):
    deep = np.rint(scene[..., ::-1] * (4095 / 255)).astype(np.uint16)
    settings = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if suffix == ".jp2" else []
    assert gap(cv2.imencode(suffix, deep, settings)[1].tobytes(), scene) < 0.1


def test_avif_is_turned_upright(scene, encode):
    exif = Image.Exif()
    exif[274] = 6
    data = encode(scene, "AVIF", exif=exif, quality=100, subsampling="4:4:4", speed=10)
    assert gap(data, np.rot90(scene, -1)) < 1


def test_heic_is_turned_upright():
    """The file holds four flat quarters, 96 wide and 64 high, and asks for a quarter turn."""
    pytest.importorskip("pi_heif")
    quarters = np.array([[(200, 0, 0), (0, 200, 0)], [(0, 0, 200), (120, 120, 120)]])
    stored = quarters.repeat(32, axis=0).repeat(48, axis=1)
    assert gap(Path(__file__).with_name("sideways.heic"), np.rot90(stored, -1)) < 2


@pytest.mark.parametrize(("dtype", "white"), [("u2", 4095), ("i2", 4095), ("f4", 1), ("f8", 1)])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_big_endian_tiffs(grey, dtype, white, compression):
    codecs = pytest.importorskip("imagecodecs", "2026.1")
    values = (grey * (white / 255) + (0.5 if white > 1 else 0)).astype(dtype)
    assert gap(codecs.tiff_encode(values, byteorder=">", compression=compression), grey) == 0


def test_heic_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    with pytest.raises(ImageError, match="HEIC needs the heic extra"):
        decode(b"\0\0\0\x18ftypheic" + bytes(99))


def test_a_lossless_jpeg_file(scene):
    assert gap(stream(scene, uid.JPEGLosslessSV1), scene) == 0


@pytest.mark.parametrize("size", [None, 10])
@pytest.mark.parametrize("settings", [{}, {"restart_marker_rows": 1}])
def test_a_jpeg_with_every_block_needs_no_end_marker(scene, encode, size, settings):
    data = encode(scene, "JPEG", **settings)
    assert gap(data[:-2], decode(data, size=size).pixels, size=size) == 0
    with pytest.raises(ImageError, match="cut off"):
        decode(data[:-300], size=size)


def test_a_png_with_every_row_needs_no_last_chunk(scene, encode):
    assert gap(encode(scene, "PNG")[:-12], scene) == 0
    noise = np.random.default_rng(0).integers(0, 256, (400, 400), np.uint8)
    data = encode(noise, "PNG")
    with pytest.raises(ImageError, match="cut off"):
        decode(data[: data.rindex(b"IDAT") - 4])


def test_a_tiff_in_old_jpeg(scene, encode):
    jpeg = encode(scene[:80, :96], "JPEG", subsampling=2)
    tags = {256: 96, 257: 80, 258: 8, 259: 6, 262: 6, 273: 8, 277: 3, 278: 80, 279: len(jpeg), 513: 8}
    entries = b"".join(
        struct.pack("<HHII", tag, 4, 1, value) for tag, value in {**tags, 514: len(jpeg)}.items()
    )
    start = struct.pack("<4sI", b"II*\0", 8 + len(jpeg))
    assert gap(start + jpeg + struct.pack("<H", len(tags) + 1) + entries + bytes(4), scene[:80, :96]) < 6


def test_turned_tiles(tiff):
    tile = np.arange(256, dtype=np.uint8).reshape(16, 16)
    assert gap(tiff(tile, {274: 3, 322: 16, 323: 16, 324: 8, 325: 256}), tile[::-1, ::-1]) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "DICOM"])
def test_a_colour_profile_is_applied(scene, grey, encode, kind):
    stored = scene[..., ::-1].copy()
    if kind == "DICOM":
        data = saved(make(stored, "RGB", ICCProfile=SWAPPED))
    else:
        data = encode(stored, kind, icc_profile=SWAPPED)
    assert gap(data, scene) < 1
    assert gap(data, grey, grey=True) < 1


@pytest.mark.parametrize("profile", [SRGB, SWAPPED[:200], b"junk"], ids=["sRGB", "cut off", "junk"])
@pytest.mark.parametrize("in_grey", [False, True])
def test_other_profiles_change_nothing(scene, encode, profile, in_grey):
    expected = decode(encode(scene, "JPEG"), grey=in_grey).pixels
    assert gap(encode(scene, "JPEG", icc_profile=profile), expected, grey=in_grey) == 0
