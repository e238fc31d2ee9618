import cv2
import numpy as np
import pytest

from cel_edge.errors import ImageError
from cel_edge.images import ReadOptions, decode


def deepen(pixels, bits):
    return np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("bits", range(8, 17))
@pytest.mark.parametrize("marker", [None, 0xFF00, 0xFFFF])
def test_any_depth_in_a_16_bit_file(grey, encode, kind, bits, marker):
    values, expected = deepen(grey, bits), grey.copy()
    if marker:
        values[:20, :40], expected[:20, :40] = marker, 255
    pixels = decode(encode(values, kind)).pixels
    np.testing.assert_allclose(pixels, expected, atol=marker == 0xFF00 and bits == 16)


def test_a_marker_with_smoothed_edges_and_hot_pixels(grey):
    values = deepen(grey, 12)
    values[:9, :9], values[9, :9], values[0, 50] = 0xFFFF, np.linspace(5000, 60_000, 9), 30_000
    np.testing.assert_array_equal(decode(values).pixels[10:], grey[10:])


@pytest.mark.parametrize("bits", [12, 16])
def test_a_small_object_on_black_is_no_marker(grey, bits):
    picture = np.zeros_like(grey)
    picture[:3, :3] = 130
    np.testing.assert_array_equal(decode(deepen(picture, bits)).pixels, picture)


def test_one_highlight_keeps_a_dark_picture_dark(grey):
    dark = grey // 8
    dark[0, 0] = 200
    np.testing.assert_array_equal(decode(deepen(dark, 12)).pixels, dark)


def test_depth_is_judged_before_the_crop(grey):
    picture = np.vstack([grey // 8, grey])
    pixels = decode(deepen(picture, 12), options=ReadOptions(crop=(0, 0, 101, 83))).pixels
    np.testing.assert_array_equal(pixels, grey // 8)


@pytest.mark.parametrize("bits", [8, 11, 12, 15, 16])
def test_bits_overrides_the_rule(grey, encode, bits):
    options = ReadOptions(bits=bits)
    np.testing.assert_array_equal(
        decode(encode(deepen(grey // 8, bits), "PNG"), options=options).pixels, grey // 8
    )
    np.testing.assert_array_equal(decode(encode(grey, "PNG"), options=options).pixels, grey)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_deep_colour_and_what_alpha_hides(scene, suffix):
    values = np.dstack([deepen(scene[..., ::-1], 12), np.full(scene.shape[:2], 0xFFFF, np.uint16)])
    np.testing.assert_array_equal(decode(cv2.imencode(suffix, values[..., :3])[1].tobytes()).pixels, scene)
    values[:20] = 40_000, 40_000, 40_000, 0
    pixels = decode(cv2.imencode(".png", values)[1].tobytes()).pixels
    np.testing.assert_array_equal(pixels, np.vstack([0 * scene[:20], scene[20:]]))


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_a_tiff_whose_white_is_zero(grey, tiff, bits):
    values = 255 - grey if bits == 8 else deepen(255 - grey, bits)
    np.testing.assert_array_equal(decode(tiff(values, {262: 0})).pixels, grey)


def test_a_tiff_of_packed_12_bit_values(tiff):
    data = tiff(np.array([[0x10, 0x12, 0x02]], np.uint8), {256: 2, 258: 12})
    assert decode(data).pixels.tolist() == [[16, 32]]


@pytest.mark.parametrize(
    ("dtype", "top", "bits"),
    [
        *[(dtype, 1, None) for dtype in ("f2", "f4", "f8")],
        *[("f4", 255, 8), ("f8", 4095, 12), ("f4", 1, 12)],
        *[("i8", 255, None), ("i2", 4095, None), ("u4", 65535, None), (">u2", 4095, None)],
    ],
)
def test_arrays_of_other_types(grey, dtype, top, bits):
    values = (grey * (top / 255) + (0 if "f" in dtype else 0.5)).astype(dtype)
    np.testing.assert_array_equal(decode(values, options=ReadOptions(bits=bits)).pixels, grey)


@pytest.mark.parametrize(
    "row", [[0.0, 255.0], [-1.0, 1.0], [0.0, np.nan], [0.0, np.inf], [-5, 9], [0, 70_000]]
)
def test_an_unclear_range_is_refused(row):
    with pytest.raises(ImageError, match=r"unclear.*uint8"):
        decode(np.array([row]))


@pytest.mark.parametrize("dtype", [bool, complex, object, str])
def test_other_values_are_refused(dtype):
    with pytest.raises(ImageError, match="not pixels"):
        decode(np.ones((4, 4), dtype))


@pytest.mark.parametrize(
    ("bits", "hot"), [(12, 4096), (12, 16_383), (12, 40_000), (10, 1024), (10, 4095), (8, 300)]
)
@pytest.mark.parametrize("side", [1, 2])
def test_a_hot_pixel_does_not_raise_the_depth(grey, bits, hot, side):
    values = deepen(grey, bits)
    expected = grey.copy()
    values[40 : 40 + side, 50 : 50 + side] = hot
    expected[40 : 40 + side, 50 : 50 + side] = 255
    np.testing.assert_array_equal(decode(values).pixels, expected)


def test_a_small_bright_patch_is_no_hot_pixel(grey):
    dark = grey // 4
    dark[40:44, 50:54] = 250
    np.testing.assert_array_equal(decode(deepen(dark, 12)).pixels, dark)
