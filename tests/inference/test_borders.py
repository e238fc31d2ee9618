import cv2
import numpy as np
import pytest
from handmade import write_handmade

from cel_edge import Classifier
from cel_edge.inference.borders import Box, find_picture, trim_borders
from cel_edge.model.manifest import Reading


def scene(colour=False):
    coarse = np.random.default_rng(0).integers(40, 220, (9, 9, 3) if colour else (9, 9), np.uint8)
    return cv2.resize(coarse, (120, 100), interpolation=cv2.INTER_LINEAR)


def framed(pixels, bars, shade=0):
    return cv2.copyMakeBorder(pixels, *bars, cv2.BORDER_CONSTANT, value=(shade,) * 3)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("shade", [0, 255])
@pytest.mark.parametrize("bars", [(0, 0, 0, 0), (2, 2, 2, 2), (30, 30, 0, 0), (0, 0, 45, 45), (0, 9, 4, 0)])
def test_bars_of_any_depth_and_side_go(colour, shade, bars):
    np.testing.assert_array_equal(trim_borders(framed(scene(colour), bars, shade)), scene(colour))


def test_bars_are_found_through_jpeg():
    content = cv2.imencode(".jpg", framed(scene(), (20, 20, 0, 0)), [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    assert find_picture(cv2.imdecode(content, cv2.IMREAD_GRAYSCALE)) == pytest.approx(
        (20, 120, 0, 120), abs=2
    )


def test_shapes_on_a_plain_ground_keep_their_size_and_place():
    blank = np.zeros((200, 200), np.uint8)
    disc = cv2.circle(blank.copy(), (100, 100), 70, 200, -1)
    square = cv2.rectangle(blank.copy(), (30, 30), (170, 170), 200, -1)
    for pixels in (blank, disc, square):
        assert find_picture(pixels) == Box(0, 200, 0, 200)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (2, 3, 3), (4, 4)])
def test_a_tiny_picture_keeps_some_pixels(shape):
    pixels = np.zeros(shape, np.uint8)
    pixels[-1] = 200
    assert trim_borders(pixels).size


def test_only_a_model_that_records_it_is_trimmed_for(tmp_path):
    small = cv2.resize(scene(), (20, 20))
    for trims in (True, False):
        classifier = Classifier.load(
            write_handmade(tmp_path / str(trims), reading=Reading(trim_borders=trims))
        )
        plain, barred = (classifier.predict(each) for each in (small, framed(small, (0, 0, 6, 0))))
        assert (plain.probabilities == barred.probabilities) == trims


def test_a_round_view_in_a_wide_frame_is_cut_to_its_square():
    view = cv2.circle(np.zeros((270, 270), np.uint8), (135, 135), 130, 1, -1) * cv2.resize(
        scene(), (270, 270)
    )
    np.testing.assert_array_equal(trim_borders(framed(view, (0, 0, 105, 105))), view)
