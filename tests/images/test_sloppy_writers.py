"""Files whose writers bent the rules: each gives its picture, or an error, and never another picture."""

import numpy as np
import pytest
from dicom_files import RAMP, assert_shows, item, lut, make, saved, stream, wrapped
from PIL import Image
from pydicom import uid

from cel_edge.errors import ImageError
from cel_edge.images import decode

SHOWN = RAMP / 4095 * 255


@pytest.mark.parametrize("fill", [b"\0", b"\xff"])
def test_a_jpeg_that_is_filled_up_is_read_only_if_it_has_every_block(scene, encode, fill):
    whole = encode(scene, "JPEG")
    assert_shows(whole[:-2] + fill * 999, decode(whole).pixels, 0)
    with pytest.raises(ImageError, match="cut off"):
        decode(whole[: len(whole) * 2 // 3] + fill * len(whole))


def test_a_marker_without_a_length_may_lie_among_a_jpegs_segments(scene, encode):
    whole = encode(scene, "JPEG")
    assert_shows(whole[:20] + b"\xff\xd0" + whole[20:], decode(whole).pixels, 0)


@pytest.mark.parametrize("tail", [bytes(40), b"\0\0\0\x20tEXtComment\0cut"])
def test_a_png_needs_nothing_after_its_pixels(scene, encode, tail):
    whole = encode(scene, "PNG")
    assert_shows(whole[:-12] + tail, scene, 0)
    with pytest.raises(ImageError, match="cut off"):
        decode(whole[: len(whole) // 2] + bytes(len(whole)))


@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.JPEGLosslessSV1])
def test_a_stream_that_is_deeper_than_its_tags_allow_keeps_its_depth(syntax):
    assert_shows(wrapped(make(np.zeros(RAMP.shape, np.uint8)), syntax, stream(RAMP, syntax, 12)), SHOWN)


@pytest.mark.parametrize("stored", [8, 11])
@pytest.mark.parametrize("size", [None, 32])
def test_a_stream_whose_values_outgrow_bits_stored_is_not_shown_as_white(stored, size):
    syntax = uid.JPEG2000Lossless
    data = wrapped(make(np.zeros_like(RAMP), bits=stored), syntax, stream(RAMP, syntax, 12))
    assert_shows(data, decode(RAMP, size=size).pixels, 1, size=size)


def test_decimal_commas_are_understood():
    tags = {"RescaleSlope": "0.25", "RescaleIntercept": "-100.50", "WindowCenter": 100, "WindowWidth": 300}
    data = saved(make(RAMP, bits=12, **tags))
    assert_shows(data.replace(b"0.25", b"0,25").replace(b"100.50", b"100,50"), decode(data).pixels, 0)


@pytest.mark.parametrize("written", [b"1,024", b"  NaN", b"n/a  "])
def test_a_window_is_not_used_without_its_rescale(written):
    tags = {"RescaleSlope": 1, "RescaleIntercept": "1.024", "WindowCenter": 100, "WindowWidth": 300}
    assert_shows(saved(make(RAMP, bits=12, **tags)).replace(b"1.024", written), SHOWN)


@pytest.mark.parametrize(("centre", "width"), [(0, 1), (30000, 1000)])
def test_a_window_that_no_value_can_reach_is_not_used(centre, width):
    assert_shows(saved(make(RAMP, bits=12, WindowCenter=centre, WindowWidth=width)), SHOWN)


def test_a_lut_that_is_short_or_is_no_lut_is_not_used():
    short = lut(np.arange(4095) * 16, 0, 16)
    short[0].LUTDescriptor = [4096, 0, 16]
    words = item(LUTDescriptor=[4096, 0, 16])
    words.add_new("LUTData", "LO", "none")
    for vr, value in (("SQ", short), ("SQ", [words]), ("US", 5)):
        dataset = make(RAMP, bits=12)
        dataset.add_new("VOILUTSequence", vr, value)
        assert_shows(saved(dataset), SHOWN)


def test_a_shutter_whose_edges_are_placeholders_is_not_closed():
    edges = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
    tags = {f"Shutter{edge}Edge": 1 for edge in edges}
    assert_shows(saved(make(RAMP, bits=12, ShutterShape="RECTANGULAR", **tags)), SHOWN)


def test_a_colour_space_may_be_spelled_with_a_space():
    assert_shows(saved(make(RAMP, bits=12, PhotometricInterpretation="MONOCHROME 1")), 255 - SHOWN)


def test_the_retired_colour_space_is_read_only_in_jpeg(scene, encode):
    dataset = make(scene, "RGB", PhotometricInterpretation="YBR_PARTIAL_422")
    with pytest.raises(ImageError, match="colour space"):
        decode(saved(dataset))
    assert_shows(wrapped(dataset, uid.JPEGBaseline8Bit, encode(scene, "JPEG")), scene, 5)


def test_ybr_of_sixteen_bits(scene):
    ybr = np.array(Image.fromarray(scene).convert("YCbCr")).astype(np.uint16) * 257
    assert_shows(saved(make(ybr, "YBR_FULL")), scene, 4)
