import contextlib
import io
import logging
import os
import struct
import sys
import threading
import traceback
import warnings

import numpy as np
import pydicom
import pytest
from dicom_files import COMPRESSED, RAMP, assert_shows, item, lut, make, saved, wrapped
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from cel_edge.errors import ImageError
from cel_edge.images import ReadOptions, decode, limits
from cel_edge.images.privacy import quietly


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, *COMPRESSED],
)
def test_transfer_syntaxes(scene, capfd, syntax):
    assert_shows(saved(make(RAMP, bits=12), syntax), RAMP / 4095 * 255)
    assert_shows(saved(make(scene, "RGB"), syntax), scene)
    assert capfd.readouterr() == ("", "")


def test_big_endian():
    dataset = make(RAMP.byteswap(), WindowCenter=2048, WindowWidth=4096)
    assert_shows(saved(dataset, uid.ExplicitVRBigEndian), RAMP / 4095 * 255)


@pytest.mark.parametrize("implicit", [True, False])
def test_an_old_export_without_preamble(grey, implicit):
    dataset, file = make(grey), io.BytesIO()
    del dataset.file_meta
    dataset.save_as(file, implicit_vr=implicit, little_endian=True)
    assert_shows(file.getvalue(), grey)


def test_baseline_jpeg(scene, grey, encode):
    assert_shows(wrapped(make(grey), uid.JPEGBaseline8Bit, encode(grey, "JPEG")), grey, 2)
    assert_shows(wrapped(make(scene, "YBR_FULL"), uid.JPEGBaseline8Bit, encode(scene, "JPEG")), scene, 4)
    colour = make(scene, PhotometricInterpretation="YBR_FULL_422", photometric="RGB")
    assert_shows(wrapped(colour, uid.JPEGBaseline8Bit, encode(scene, "JPEG", subsampling=1)), scene, 12)


@pytest.mark.parametrize(
    ("syntax", "frame_type", "scan", "expected"),
    [
        (uid.JPEGExtended12Bit, 0xC1, b"\0\x3f\0\x7f\xbf", 2048 + 255 * 32 / 8),
        (uid.JPEGLosslessSV1, 0xC3, b"\x01\0\0\x7f\xff\0", 2048 + 255),
    ],
)
def test_12_bit_jpeg(capfd, syntax, frame_type, scan, expected):
    """One pixel, written by hand: the code 0, then eight bits that differ by 255 from mid-grey."""
    segments = [
        (0xDB, b"\0" + b"\x20" * 64),
        (frame_type, struct.pack(">BHH", 12, 1, 1) + b"\x01\x01\x11\0"),
        (0xC4, b"\x00\x01" + bytes(15) + b"\x08" + b"\x10\x01" + bytes(15) + b"\0"),
        (0xDA, b"\x01\x01\0" + scan[:3]),
    ]
    head = b"".join(struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in segments)
    frame = b"\xff\xd8" + head + scan[3:] + b"\xff\xd9"
    pytest.importorskip("imagecodecs")
    assert_shows(wrapped(make(RAMP[:1, :1], bits=12), syntax, frame), [[expected / 4095 * 255]])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize(("slope", "intercept"), [(1, 0), (0.5, -1024), (-1, 2000)])
@pytest.mark.parametrize(("centre", "width"), [(700, 900), ([40, 9], [21, 9])])
def test_windows_agree_with_pydicom(function, slope, intercept, centre, width):
    window = {"WindowCenter": centre, "WindowWidth": width, "VOILUTFunction": function}
    dataset = make(RAMP, bits=12, RescaleSlope=slope, RescaleIntercept=intercept, **window)
    expected = apply_voi_lut(apply_modality_lut(RAMP, dataset), make(RAMP, bits=12, **window))
    assert_shows(saved(dataset), expected / 4095 * 255)


CURVE = np.rint(np.sqrt(np.arange(1000) / 999) * 4095)
LOOKED_UP = CURVE[np.clip(RAMP.astype(int) - 500, 0, 999)]
WINDOW = {"WindowCenter": 1024, "WindowWidth": 2048}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"photometric": "MONOCHROME1"}, 1 - RAMP / 4095),
        ({"photometric": "MONOCHROME1", **WINDOW}, 1 - RAMP / 2047),
        ({"PresentationLUTShape": "INVERSE"}, 1 - RAMP / 4095),
        ({"photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}, 1 - RAMP / 4095),
        ({"WindowCenter": 5, "WindowWidth": 0}, RAMP / 4095),
        ({"WindowCenter": None, "WindowWidth": None, "RescaleSlope": None}, RAMP / 4095),
        ({"WindowCenter": 100, "WindowWidth": 1}, RAMP >= 100),
        ({"RescaleSlope": -2, "RescaleIntercept": 7}, 1 - RAMP / 4095),
        ({"bits": 16}, RAMP / 4095),
        ({"bits": 15}, RAMP / 32767),
        ({"ModalityLUTSequence": lut(CURVE, 500, 16)}, LOOKED_UP / 4095),
        ({"ModalityLUTSequence": lut(CURVE, 500, 16), **WINDOW}, LOOKED_UP / 2047),
        ({"VOILUTSequence": lut(CURVE, 500, 12), **WINDOW}, LOOKED_UP / 4095),
        ({"VOILUTSequence": lut(CURVE, 500, 16)}, LOOKED_UP / 4095),
        ({"VOILUTSequence": lut(CURVE // 16, 500, 8, "u1")}, LOOKED_UP // 16 / 255),
        (
            {"VOILUTSequence": lut(CURVE, 600, 12), "RescaleSlope": 1, "RescaleIntercept": 100},
            LOOKED_UP / 4095,
        ),
        ({"SharedFunctionalGroupsSequence": [item(FrameVOILUTSequence=[item(**WINDOW)])]}, RAMP / 2047),
    ],
)
def test_grey_tags(tags, expected):
    assert_shows(saved(make(RAMP, **{"bits": 12, **tags})), np.clip(expected, 0, 1) * 255)


def test_signed_values():
    values = RAMP.astype(np.int16) - 1024
    assert_shows(saved(make(values)), RAMP / 4095 * 255)
    assert_shows(saved(make(values, **WINDOW)), np.clip(values / 2047, 0, 1) * 255)


def test_bits_counts_only_without_a_window():
    options = ReadOptions(bits=13)
    assert_shows(saved(make(RAMP)), RAMP / 8191 * 255, options=options)
    assert_shows(saved(make(RAMP, **WINDOW)), np.clip(RAMP / 2047, 0, 1) * 255, options=options)


def test_palette_and_planes(scene, grey):
    palette = np.random.default_rng(0).integers(0, 256, (256, 3))
    dataset = make(grey, "PALETTE COLOR")
    for name, entries in zip(("Red", "Green", "Blue"), palette.T, strict=True):
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", (entries * 257).astype("<u2").tobytes())
    assert_shows(saved(dataset), palette[grey])
    planes = make(scene, "RGB", PlanarConfiguration=1, PixelData=scene.transpose(2, 0, 1).tobytes())
    assert_shows(saved(planes), scene)
    assert_shows(saved(planes), grey[:9, 5:25], 1, grey=True, options=ReadOptions(crop=(5, 0, 20, 9)))


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (make(np.stack([RAMP, RAMP])), "several frames"),
        (make(np.stack([RAMP, RAMP]), NumberOfFrames=1), "several frames"),
        (make(RAMP, Rows=20_000, Columns=20_000), "150 megapixels"),
        (make(RAMP, Rows=65), "cut off"),
        (make(RAMP, PhotometricInterpretation="RGB"), "colour space"),
    ],
)
def test_refusals(tmp_path, dataset, message):
    path = tmp_path / "IM1"
    path.write_bytes(saved(dataset))
    with pytest.raises(ImageError, match=message):
        decode(path)


def test_a_large_file_is_judged_by_its_tags(tmp_path):
    path = tmp_path / "IM1"
    path.write_bytes(saved(make(RAMP, bits=12, DataSetTrailingPadding=bytes(17 << 20))))
    assert_shows(path, RAMP / 4095 * 255)
    path.write_bytes(saved(make(RAMP, Rows=20_000, Columns=20_000)))
    os.truncate(path, 400 << 20)
    with pytest.raises(ImageError, match="150 megapixels"):
        decode(path)


def test_the_byte_limit_holds_after_inflating(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 4000)
    with pytest.raises(ImageError, match="too large"):
        decode(saved(make(0 * RAMP), uid.DeflatedExplicitVRLittleEndian))


@pytest.mark.parametrize("syntax", COMPRESSED[1:])
def test_a_frame_must_be_whole_single_and_as_the_tags_say(syntax):
    frame = get_frame(pydicom.dcmread(io.BytesIO(saved(make(RAMP), syntax))).PixelData, 0)
    for data, message in [
        (wrapped(make(RAMP), syntax, frame[: len(frame) * 3 // 4]), "cut off"),
        (wrapped(make(RAMP, Rows=32, Columns=128), syntax, frame), "disagree about the pixels' size"),
        (wrapped(make(RAMP), syntax, frame, frame), "several frames"),
    ]:
        with pytest.raises(ImageError, match=message):
            decode(data)


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"JFIF\0\x01", b"JFIF\0\x07"), (b"\xff\xc4", b"junk\xff\xc4"), (b"\xff\xd9", b"")],
)
def test_an_untidy_jpeg_stream_is_read(grey, encode, old, new):
    assert_shows(
        wrapped(make(grey), uid.JPEGBaseline8Bit, encode(grey, "JPEG").replace(old, new, 1)), grey, 2
    )


def test_a_missing_codec_names_the_extra(monkeypatch):
    data = saved(make(RAMP), uid.JPEGLSLossless)
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    with pytest.raises(ImageError, match="JPEG-LS needs the dicom extra") as caught:
        decode(data)
    assert caught.value.cause == "missing_extra"


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, *COMPRESSED])
@given(cut=st.integers(1, 400), at=st.integers(132, 600), value=st.integers(0, 255))
def test_damage_gives_pixels_or_an_image_error(syntax, cut, at, value):
    data = bytearray(saved(make(RAMP[:8, :8], **WINDOW), syntax))
    with pytest.raises(ImageError):
        decode(data[: -cut - 16])
    data[at % len(data)] = value
    with contextlib.suppress(ImageError):
        assert decode(data).pixels.dtype == np.uint8


def test_identity_is_returned_but_never_shown():
    picture = decode(saved(make(RAMP)))
    assert (picture.instance_uid, picture.patient) == ("1.2.3.4", "P-17")
    assert "P-17" not in repr(picture)
    picture = decode(saved(make(RAMP, PatientID=" ")).replace(b"1.2.3.4", b"DoeJane"))
    assert (picture.instance_uid, picture.patient) == (None, None)


@pytest.mark.parametrize("old", [b"1.2.3.4\0", b"ISO_IR 6", b"1234.567", b"MONOCHRO", b"10008.1."])
def test_no_tag_value_escapes(capfd, caplog, old):
    data = saved(make(RAMP, SpecificCharacterSet="ISO_IR 6", WindowCenter="1234.567", WindowWidth=9))
    assert old in data
    shown = ""
    with warnings.catch_warnings(record=True) as caught, caplog.at_level(logging.DEBUG, "pydicom"):
        warnings.simplefilter("always")
        try:
            decode(data.replace(old, b"Roe^Mary"))
        except ImageError as error:
            shown = "".join(traceback.format_exception(error, limit=0)) + repr(error.__context__)
    assert "Roe" not in shown
    assert (caught, caplog.text, *capfd.readouterr()) == ([], "", "", "")


def test_the_host_still_gets_its_own_warnings():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with quietly():
            warnings.warn("ours", stacklevel=1)
            thread = threading.Thread(target=warnings.warn, args=["another thread"])
            thread.start()
            thread.join()
        warnings.warn("afterwards", stacklevel=1)
    assert [str(warning.message) for warning in caught] == ["another thread", "afterwards"]
