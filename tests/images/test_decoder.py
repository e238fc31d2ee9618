import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from cel_edge.errors import ImageError, SettingError
from cel_edge.images import ReadOptions, decode

KINDS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP"]


def assert_close(actual, expected, tolerance):
    assert actual.shape == expected.shape
    assert actual.dtype == np.uint8
    assert actual.flags.c_contiguous
    assert np.abs(actual.astype(float) - expected).max() <= tolerance


def boxes(pixels, factor):
    height, width = pixels.shape[0] // factor, pixels.shape[1] // factor
    whole = pixels[: height * factor, : width * factor]
    return whole.reshape(height, factor, width, factor, *pixels.shape[2:]).mean((1, 3))


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[(kind, mode) for kind in KINDS for mode in ("RGB", "L")],
        *[(kind, "RGBA") for kind in KINDS[1:]],
        *[(kind, mode) for kind in ("PNG", "TIFF", "BMP") for mode in ("P", "1")],
        *[("PNG", "LA"), ("TIFF", "LA"), ("JPEG", "CMYK"), ("TIFF", "CMYK")],
    ],
)
def test_formats_give_the_picture(scene, encode, kind, mode):
    image = Image.fromarray(scene).convert(mode)
    data, tolerance = encode(image, kind), 4 if kind == "JPEG" else 0
    stays_grey = mode in ("L", "LA", "1") and kind != "WEBP"
    assert_close(decode(data).pixels, np.array(image.convert("L" if stays_grey else "RGB")), tolerance)
    assert_close(decode(data, grey=True).pixels, np.array(image.convert("L")), tolerance + 1)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("JPEG", {"progressive": True}),
        ("JPEG", {"restart_marker_rows": 1}),
        ("WEBP", {"lossless": False, "quality": 100}),
        ("TIFF", {"compression": "tiff_lzw"}),
        ("TIFF", {"big_tiff": True}),
    ],
)
def test_variants_of_a_format(grey, encode, kind, settings):
    assert_close(decode(encode(grey, kind, **settings), grey=True).pixels, grey, 4)


def test_every_kind_of_source(scene, encode, tmp_path):
    data, path = encode(scene, "PNG"), tmp_path / "耳 1.jpg"
    path.write_bytes(data)
    for source in (path, str(path), data, bytearray(data), memoryview(data)):
        assert_close(decode(source).pixels, scene, 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("size", "factor"), [(None, 1), (42, 1), (41, 2), (21, 2), (20, 4), (10, 8), (2, 8)])
def test_reduction_is_a_box_filter(scene, encode, kind, size, factor):
    assert_close(
        decode(encode(scene, kind), size=size).pixels, boxes(scene, factor), 4 if kind == "JPEG" else 1
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_crop_and_reduction_refer_to_the_upright_picture(grey, encode, kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(encode(grey, "PNG", exif=exif)))))
    data = encode(grey, kind, exif=exif)
    square = upright[:, 9:92] if orientation < 5 else upright[9:92]
    for crop, expected in [
        (None, boxes(upright, 8)),
        ("none", boxes(upright, 8)),
        ("square", boxes(square, 8)),
        ((6, 12, 45, 61), boxes(upright[12:73, 6:51], 4)),
        ((8, 16, 41, 50), boxes(upright[16:66, 8:49], 4)),
    ]:
        assert_close(decode(data, size=10, grey=True, options=ReadOptions(crop=crop)).pixels, expected, 2)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "array"])
def test_alpha_is_laid_over_black(scene, encode, kind):
    alpha = np.full(scene.shape[:2], 255, np.uint8)
    alpha[:20], alpha[20:40] = 0, 100
    source = np.dstack([scene, alpha])
    source = source if kind == "array" else encode(source, kind)
    assert_close(decode(source, channels="rgb").pixels, scene * (alpha[..., None] / 255), 1)


@pytest.mark.parametrize("padding", [0, 128, 255])
def test_a_fourth_channel_of_padding_is_ignored(scene, padding):
    frame = np.dstack([scene[..., ::-1], np.full(scene.shape[:2], padding, np.uint8)])
    assert_close(decode(frame, channels="bgr").pixels, scene, 0)


def test_arrays(scene, grey):
    assert_close(decode(scene, channels="rgb", size=20).pixels, boxes(scene, 4), 1)
    assert_close(decode(scene[..., ::-1], channels="bgr").pixels, scene, 0)
    assert_close(decode(scene[..., ::-1], channels="bgr", grey=True).pixels, grey, 1)
    assert_close(decode(scene, channels="rgb", grey=True).pixels, grey, 1)
    assert_close(decode(grey[..., None]).pixels, grey, 0)
    assert_close(decode(grey.T, size=41).pixels, boxes(grey.T, 2), 1)


@pytest.mark.parametrize("crop", [None, (0, 5, 101, 9)])
def test_the_callers_buffer_can_be_reused(grey, crop):
    assert not np.shares_memory(decode(grey, options=ReadOptions(crop=crop)).pixels, grey)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "empty"),
        (b"BMI,age\n21,40\n" * 9, "not an image"),
        (b"\0\0\0\x18ftypheic" + bytes(99), "HEIC"),
        (b"8BPS\0" + bytes(99), "Photoshop is not a supported format"),
        (None, "NoneType cannot be read"),
        ([[1, 2]], "list cannot be read"),
        (np.zeros((8, 8, 3), np.uint8), 'channels="bgr"'),
        (np.zeros((3, 8, 8), np.uint8), r"not \(3, 8, 8\)"),
        (np.zeros((2, 8, 8, 3), np.uint8), "one at a time"),
        (np.zeros((0, 8), np.uint8), "no pixels"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "150 megapixels"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(ImageError, match=message):
        decode(source)


@pytest.mark.parametrize("crop", [(1, 0, 101, 83), (0, 1, 101, 83), (200, 200, 1, 1)])
def test_a_crop_must_lie_inside(grey, crop):
    with pytest.raises(ImageError, match="outside the 101×83"):
        decode(grey, options=ReadOptions(crop=crop))


@pytest.mark.parametrize(
    "settings",
    [{"bits": bits} for bits in (7, 17, 11.5, "12", True)]
    + [{"crop": crop} for crop in ("wide", (1, 2, 3), (0, 0, 0, 5), (-1, 0, 5, 5), (0, 0, 1.5, 5), 4)],
)
def test_bad_options(settings):
    with pytest.raises(SettingError):
        ReadOptions(**settings)


def test_a_bad_channel_order(scene):
    with pytest.raises(SettingError, match="channels"):
        decode(scene, channels="BGR")


@pytest.mark.parametrize("size", [None, 10])
@pytest.mark.parametrize("settings", [{}, {"restart_marker_rows": 1}])
def test_a_jpeg_that_lost_data_but_has_its_end_marker(scene, encode, size, settings):
    data = encode(scene, "JPEG", **settings)
    with pytest.raises(ImageError, match="cut off"):
        decode(data[: len(data) // 2] + b"\xff\xd9", size=size)


@pytest.mark.parametrize("settings", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_really_end_in_grey(grey, encode, capfd, settings):
    picture = np.vstack([grey[:40], np.full_like(grey, 128)])
    assert_close(decode(encode(picture, "JPEG", **settings)).pixels, picture, 2)
    assert capfd.readouterr() == ("", "")


def test_ordinary_files_import_no_other_library(scene, encode, tmp_path):
    (tmp_path / "a.png").write_bytes(encode(scene, "PNG"))
    (tmp_path / "a.jpg").write_bytes(encode(scene, "JPEG"))
    script = (
        "import sys; from cel_edge.images import decode; decode('a.png'); decode('a.jpg');"
        "assert not {'pydicom', 'PIL', 'imagecodecs'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path, timeout=120)
