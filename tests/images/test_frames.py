import tracemalloc

import cv2
import numpy as np
import pytest
from dicom_files import COMPRESSED, RAMP, item, make, saved, stream, wrapped
from PIL import Image
from pydicom import uid

from cel_edge.errors import ImageError
from cel_edge.images import Frame, decode, files, frames, limits, study_of

BRIGHT_AND_DARK = np.stack([RAMP, RAMP // 8, RAMP // 2])


def pages(encode, values, **settings):
    first, *others = map(Image.fromarray, values)
    return encode(first, "TIFF", save_all=True, append_images=others, **settings)


@pytest.fixture(
    params=[uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, *COMPRESSED, "raw", "tiff_lzw"]
)
def clip(request, encode, tmp_path):
    if request.param in ("raw", "tiff_lzw"):
        data = pages(encode, BRIGHT_AND_DARK, compression=request.param)
    else:
        data = saved(make(BRIGHT_AND_DARK), request.param)
    (tmp_path / "clip").write_bytes(data)
    return tmp_path / "clip"


@pytest.mark.parametrize("left_on_disk", [False, True])
def test_all_frames_share_one_depth(clip, monkeypatch, left_on_disk):
    if left_on_disk:
        monkeypatch.setattr(files, "_LARGE_BYTES", 0)
    pictures = list(frames(clip))
    assert [picture.frame for picture in pictures] == [0, 1, 2]
    np.testing.assert_allclose([each.pixels for each in pictures], BRIGHT_AND_DARK / 4095 * 255, atol=0.51)


def test_one_frame_is_read_as_it_is_among_the_others(clip):
    for expected in frames(clip.read_bytes(), size=16):
        for picture in (
            decode(Frame(str(clip), expected.frame), size=16),
            next(frames(clip, size=16, start=expected.frame)),
        ):
            assert picture.frame == expected.frame
            np.testing.assert_array_equal(picture.pixels, expected.pixels)
    with pytest.raises(ImageError, match="no frame 3"):
        decode(Frame(str(clip), 3))
    with pytest.raises(ImageError, match="several frames"):
        decode(clip)


def test_a_single_picture_has_no_frame_number(grey, encode):
    for source in (grey, encode(grey, "PNG"), encode(grey, "TIFF"), saved(make(grey))):
        assert [picture.frame for picture in frames(source)] == [None]


def test_each_frame_has_its_own_window():
    def window(width):
        return item(FrameVOILUTSequence=[item(WindowCenter=width / 2, WindowWidth=width)])

    dataset = make(
        np.stack([RAMP] * 3),
        SharedFunctionalGroupsSequence=[window(4096)],
        PerFrameFunctionalGroupsSequence=[window(1024), item(), window(2048)],
    )
    expected = [np.clip(RAMP / top, 0, 1) * 255 for top in (1023, 4095, 2047)]
    np.testing.assert_allclose([each.pixels for each in frames(saved(dataset))], expected, atol=0.51)


def test_pages_of_deep_colour(scene, tmp_path):
    deep = np.rint(scene * (4095 / 255)).astype(np.uint16)
    cv2.imwritemulti(str(tmp_path / "a.tiff"), [deep[..., ::-1] // 4, deep[..., ::-1]])
    np.testing.assert_allclose(
        [each.pixels for each in frames(tmp_path / "a.tiff")], [scene / 4, scene], atol=1
    )


@pytest.mark.parametrize("last", [[], [b"\xff\xd8junk"]])
def test_the_frames_before_a_bad_one_stand(grey, last):
    data = wrapped(
        make(np.stack([grey] * 3)), uid.JPEGLSLossless, *[stream(grey, uid.JPEGLSLossless)] * 2, *last
    )
    pictures = frames(data)
    assert [next(pictures).frame, next(pictures).frame] == [0, 1]
    with pytest.raises(ImageError, match="cut off") as caught:
        next(pictures)
    assert caught.value.cause == "damaged"


@pytest.mark.parametrize("kind", ["DICOM", "TIFF"])
def test_a_clip_is_never_in_memory_whole_and_may_pass_the_byte_limit(encode, tmp_path, monkeypatch, kind):
    values = np.zeros((40, 400, 400), np.uint8)
    (tmp_path / "clip").write_bytes(saved(make(values)) if kind == "DICOM" else pages(encode, values))
    monkeypatch.setattr(files, "_LARGE_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "MAX_BYTES", 1 << 20)
    next(frames(tmp_path / "clip"))  # This imports the reader.
    tracemalloc.start()
    count = sum(1 for _ in frames(tmp_path / "clip"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 40
    assert peak < values.nbytes / 4


def test_what_a_dicom_file_says_of_itself(tmp_path):
    data = saved(make(BRIGHT_AND_DARK, StudyInstanceUID="1.2.9", FrameTime=40))
    picture = next(frames(data))
    assert (picture.study_uid, picture.sop_class_uid) == ("1.2.9", uid.SecondaryCaptureImageStorage)
    assert (picture.seconds, picture.for_processing) == (0.04, False)
    (tmp_path / "cut").write_bytes(data[:-9000])
    (tmp_path / "text").write_bytes(b"no image")
    assert [study_of(tmp_path / name) for name in ("cut", "text", "missing")] == ["1.2.9", None, None]


@pytest.mark.parametrize(
    "tags",
    [{"PresentationIntentType": "FOR PROCESSING"}, {"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}],
)
def test_raw_detector_data_is_marked(tags):
    assert decode(saved(make(RAMP, **tags))).for_processing
