"""DICOM as devices really write it, and reduction before the window."""

import subprocess

import cv2
import numpy as np
import pytest
from dicom_files import COMPRESSED, RAMP, assert_shows, item, lut, make, saved, stream, wrapped
from pydicom import uid

from cel_edge.errors import ImageError
from cel_edge.images import ReadOptions, decode

SHOWN = RAMP / 4095 * 255
FULL_WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}


def test_planar_configuration_does_not_apply_to_a_stream(scene, encode):
    jpeg = wrapped(
        make(scene, "YBR_FULL", PlanarConfiguration=1), uid.JPEGBaseline8Bit, encode(scene, "JPEG")
    )
    assert_shows(jpeg, scene, 4)
    for syntax in COMPRESSED[1:]:
        assert_shows(wrapped(make(scene, "RGB", PlanarConfiguration=1), syntax, stream(scene, syntax)), scene)


def test_a_jpeg_of_unmarked_rgb(scene, encode):
    frame = encode(scene, "JPEG", keep_rgb=True).replace(b"Adobe", b"Other")
    frame = frame.replace(b"R\x11\0G\x11\0B\x11\0", b"\1\x11\0\2\x11\0\3\x11\0")
    frame = frame.replace(b"\3R\0G\0B\0", b"\3\1\0\2\0\3\0")
    assert_shows(wrapped(make(scene, "RGB"), uid.JPEGBaseline8Bit, frame), scene, 3)


def test_the_stream_decides_over_careless_tags(grey, encode):
    frame = encode(grey, "JPEG")
    for dataset in (make(grey.astype(np.uint16), bits=8), make(grey.astype(np.uint16)), make(grey.T.copy())):
        assert_shows(wrapped(dataset, uid.JPEGBaseline8Bit, frame), grey, 2)
    assert_shows(wrapped(make(grey), uid.JPEGLosslessSV1, frame), grey, 2)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, *COMPRESSED])
def test_signed_values_in_every_syntax(syntax):
    dataset = make(RAMP.astype(np.int16) - 2048, bits=12, WindowCenter=0, WindowWidth=4096)
    assert_shows(saved(dataset, syntax), SHOWN)


def test_jpeg_2000_whose_sign_differs_from_the_tags():
    signed = RAMP.astype(np.int16) - 2048
    syntax = uid.JPEG2000Lossless
    as_unsigned = stream(signed.view(np.uint16) & 4095, syntax, 12)
    assert_shows(wrapped(make(signed, bits=12), syntax, as_unsigned), SHOWN)
    assert_shows(wrapped(make(RAMP, bits=12), syntax, stream(RAMP.astype(np.int16), syntax)), SHOWN)
    with pytest.raises(ImageError, match="disagree about the pixels' sign"):
        decode(wrapped(make(RAMP), syntax, stream(signed, syntax)))


@pytest.mark.parametrize(("stored", "high_bit"), [(RAMP | 0x8000, 11), (RAMP << 4, 15), (RAMP, 15)])
def test_bits_that_are_not_the_values(stored, high_bit):
    assert_shows(saved(make(stored, BitsStored=12, HighBit=high_bit)), SHOWN)


@pytest.mark.parametrize(
    "tags",
    [
        {"WindowCenter": 0.5, "WindowWidth": 1, "RescaleSlope": "0.00024420024", "RescaleIntercept": 0},
        {"WindowCenter": 1, "WindowWidth": 2, "RescaleSlope": "0.00048840049", "RescaleIntercept": 0},
        {"VOILUTSequence": [item(LUTDescriptor=None)], **FULL_WINDOW},
        {"VOILUTSequence": [item(LUTDescriptor=[4096, 0, 12])], **FULL_WINDOW},
        {"ModalityLUTSequence": [item()], **FULL_WINDOW},
        {"ShutterShape": "RECTANGULAR"},
    ],
)
def test_narrow_windows_and_blank_tags(tags):
    assert_shows(saved(make(RAMP, bits=12, **tags)), SHOWN)


@pytest.mark.parametrize("written", [b"NaN ", b"inf ", b"auto", b"    "])
def test_a_window_that_is_no_number(written):
    data = saved(make(RAMP, bits=12, WindowCenter="7777", WindowWidth="7777"))
    assert_shows(data.replace(b"7777", written), SHOWN)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("dtype", "padding", "limit"), [("i2", -32768, None), ("i2", -2000, -1990), ("u2", 30_000, None)]
)
def test_padding_is_black_and_does_not_set_the_range(photometric, dtype, padding, limit):
    values = RAMP.astype(dtype)
    values[8:12] = limit or padding
    dataset = make(values, photometric)
    dataset.add_new("PixelPaddingValue", "SS" if dtype == "i2" else "US", padding)
    if limit:
        dataset.add_new("PixelPaddingRangeLimit", "SS", limit)
    expected = 255 - SHOWN if photometric == "MONOCHROME1" else SHOWN.copy()
    expected[8:12] = 0
    assert_shows(saved(dataset), expected)
    assert_shows(saved(dataset), expected.reshape(32, 2, 32, 2).mean((1, 3)), 1, size=32)


@pytest.mark.parametrize(("photometric", "falls"), [("MONOCHROME2", False), ("MONOCHROME1", True)])
def test_a_presentation_lut(photometric, falls):
    curve = np.rint(np.sqrt(np.arange(4096) / 4095) * 1023)
    curve = curve[::-1] if falls else curve
    dataset = make(RAMP, photometric, bits=12, PresentationLUTSequence=lut(curve, 0, 10), **FULL_WINDOW)
    assert_shows(saved(dataset), curve[RAMP] / 1023 * 255)


RECTANGLE = {
    "ShutterLeftVerticalEdge": 5,
    "ShutterRightVerticalEdge": 40,
    "ShutterUpperHorizontalEdge": 11,
    "ShutterLowerHorizontalEdge": 60,
}
CIRCLE = {"CenterOfCircularShutter": [31, 21], "RadiusOfCircularShutter": 20}
TRIANGLE = {"VerticesOfThePolygonalShutter": [1, 1, 64, 1, 64, 64]}
ROW, COLUMN = np.mgrid[1:65, 1:65]
IN_RECTANGLE = (COLUMN >= 5) & (COLUMN <= 40) & (ROW >= 11) & (ROW <= 60)
IN_CIRCLE = np.hypot(ROW - 31, COLUMN - 21) <= 20


@pytest.mark.parametrize(
    ("tags", "visible", "cover"),
    [
        ({"ShutterShape": "RECTANGULAR", **RECTANGLE}, IN_RECTANGLE, 0),
        ({"ShutterShape": "CIRCULAR", "ShutterPresentationValue": 0xFFFF, **CIRCLE}, IN_CIRCLE, 255),
        ({"ShutterShape": ["RECTANGULAR", "CIRCULAR"], **RECTANGLE, **CIRCLE}, IN_RECTANGLE & IN_CIRCLE, 0),
        ({"ShutterShape": "POLYGONAL", **TRIANGLE}, ROW >= COLUMN, 0),
    ],
)
def test_shutters(tags, visible, cover):
    data = saved(make(np.full((64, 64), 100, np.uint8), **tags))
    expected = np.where(visible, 100, cover)
    assert_shows(data, expected)
    assert_shows(data, expected.reshape(16, 4, 16, 4).mean((1, 3)), 1, size=16)


@pytest.fixture(scope="module")
def radiograph(grey):
    return cv2.resize(grey.astype(np.uint16) * 16, (403, 331), interpolation=cv2.INTER_LINEAR)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEG2000Lossless])
@pytest.mark.parametrize("crop", [None, "square", (13, 6, 200, 190)])
@pytest.mark.parametrize("offset", [0, -2048])
def test_a_reduced_frame_is_the_whole_one_in_boxes(radiograph, syntax, crop, offset):
    values = radiograph.astype(np.int16) + offset if offset else radiograph
    dataset = make(values, "MONOCHROME1", bits=12, WindowCenter=2048 + offset, WindowWidth=4096)
    data = saved(dataset, syntax)
    settings = {"size": 40, "options": ReadOptions(crop=crop)}
    gaps = decode(data, **settings).pixels.astype(int) - decode(decode(data).pixels, **settings).pixels
    assert np.abs(gaps).mean() < 0.6


def test_a_lut_that_starts_below_zero_in_an_unsigned_tag():
    table = lut(np.arange(4096), 2**16 - 1024, 12)
    assert_shows(
        saved(make(RAMP, bits=12, RescaleSlope=1, RescaleIntercept=-1024, VOILUTSequence=table)), SHOWN
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"irreversible": True},
        {"num_resolutions": 2},
        {"num_resolutions": 1},
        {"tile_size": (128, 128)},
        {"tile_size": (100, 77), "num_resolutions": 4},
        {"tile_size": (256, 256), "offset": (5, 9)},
        {"no_jp2": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("colour", [False, True])
def test_every_layout_of_jpeg_2000_is_reduced_rightly(scene, radiograph, encode, settings, colour):
    pytest.importorskip("imagecodecs")
    if "tile_size" in settings and not colour:
        pytest.importorskip("PIL", "13", reason="older Pillow reads 16-bit tiles, but writes them wrongly")
    values = cv2.resize(scene, (403, 331)) if colour else radiograph
    dataset = make(values, "RGB") if colour else make(values, **FULL_WINDOW)
    frame = encode(values, "JPEG2000", **{"no_jp2": True, "mct": int(colour), **settings})
    data = wrapped(dataset, uid.JPEG2000, frame)
    expected = decode(values, channels="rgb", size=40, options=ReadOptions(bits=12)).pixels
    gaps = np.abs(decode(data, size=40).pixels.astype(int) - expected)
    assert gaps.mean() < 1.5
    assert gaps.max() < 20


def test_reduced_jpeg_2000_is_no_brighter(radiograph):
    noisy = (radiograph // 20 + np.random.default_rng(0).integers(0, 9, radiograph.shape)).astype(np.uint8)
    reduced = decode(saved(make(noisy), uid.JPEG2000Lossless), size=40).pixels
    assert reduced.mean() == pytest.approx(noisy[:328, :400].mean(), abs=0.4)


@pytest.mark.needs("dcmcjpeg")
@pytest.mark.parametrize("option", ["+e1", "+el", "+eb", "+ee", "+ep", "+es"])
@pytest.mark.parametrize("colour", [False, True])
def test_every_jpeg_that_dcmtk_writes(scene, radiograph, tmp_path, option, colour):
    dataset = make(scene, "RGB") if colour else make(radiograph, bits=12, **FULL_WINDOW)
    (tmp_path / "plain").write_bytes(saved(dataset))
    subprocess.run(["dcmcjpeg", option, "plain", "jpeg"], cwd=tmp_path, check=True, timeout=60)
    gaps = decode(tmp_path / "jpeg").pixels.astype(int) - decode(tmp_path / "plain").pixels
    assert np.abs(gaps).mean() <= (0 if option in ("+e1", "+el") else 3)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEG2000Lossless])
def test_what_a_window_clips_does_not_bleed(radiograph, syntax):
    values = radiograph.copy()
    values[100:200, ::3] = 0xFFFF
    data = saved(make(values, **FULL_WINDOW), syntax)
    assert_shows(data, decode(decode(data).pixels, size=40).pixels, 0, size=40)


@pytest.mark.parametrize("syntax", COMPRESSED[1:])
def test_a_reduced_frame_must_be_whole_too(radiograph, syntax):
    frame = stream(radiograph, syntax, 12)
    for kept in (frame[: len(frame) // 2], frame[: len(frame) // 2] + b"\xff\xd9"):
        with pytest.raises(ImageError, match="cut off"):
            decode(wrapped(make(radiograph, bits=12), syntax, kept), size=40)
