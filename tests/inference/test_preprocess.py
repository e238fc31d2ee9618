import numpy as np
import pytest

from cel_edge.images import decode
from cel_edge.inference.preprocess import decoding_for, preprocess
from cel_edge.model.manifest import PixelInput


def test_shrinking_averages():
    pixels = np.random.default_rng(0).integers(0, 256, (32, 16), np.uint8)
    expected = pixels.reshape(8, 4, 8, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(
        preprocess(pixels, PixelInput(size=8, channels=1))[..., 0], expected, atol=0.51
    )


def test_a_side_that_shrinks_is_averaged_while_the_other_grows():
    stripes = np.tile(np.array([255, 0, 0, 0, 0], np.uint8), (4, 8))
    assert (preprocess(stripes, PixelInput(size=8, channels=1)) == 51).all()


@pytest.mark.parametrize(("fit", "expected"), [("stretch", [0, 200, 200, 0]), ("crop", [200] * 4)])
def test_stretch_keeps_the_edges_and_crop_the_centre(fit, expected):
    pixels = np.tile(np.array([0, 0, 200, 200, 200, 200, 0, 0], np.uint8), (4, 1))
    assert preprocess(pixels, PixelInput(size=4, channels=1, fit=fit))[0, :, 0].tolist() == expected


@pytest.mark.parametrize(("pixel", "channels", "expected"), [((255, 0, 0), 1, [76]), ((9,), 3, [9, 9, 9])])
def test_channels(pixel, channels, expected):
    pixels = np.full((4, 4, len(pixel)), pixel, np.uint8).squeeze()
    assert preprocess(pixels, PixelInput(size=4, channels=channels))[0, 0].tolist() == expected


def test_crop_pct_keeps_the_middle():
    pixels = np.arange(64, dtype=np.uint8).reshape(8, 8)
    kept = preprocess(pixels, PixelInput(size=4, channels=1, crop_pct=0.5))
    np.testing.assert_array_equal(kept[..., 0], pixels[2:6, 2:6])


@pytest.mark.parametrize("shape", [(50, 73, 3), (91, 40), (9, 14, 3), (1, 5, 3), (300, 23)])
@pytest.mark.parametrize("fit", ["stretch", "crop"])
@pytest.mark.parametrize(("interpolation", "crop_pct", "side"), [("bilinear", 1, 20), ("bicubic", 0.85, 23)])
def test_pillows_filters_give_torchvisions_pixels(shape, fit, interpolation, crop_pct, side):
    from PIL import Image

    transforms = pytest.importorskip("torchvision.transforms")

    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    resize = transforms.Resize(
        side if fit == "crop" else (side, side), transforms.InterpolationMode(interpolation)
    )
    expected = np.array(transforms.CenterCrop(20)(resize(Image.fromarray(pixels))).convert("RGB"), int)
    gaps = np.abs(preprocess(pixels, PixelInput(20, 3, fit, interpolation, crop_pct)) - expected)
    # Pillow takes its two passes in the other order for a very tall result, and rounds between them.
    assert gaps.max() <= 2 and gaps.mean() < (0.3 if shape[0] > shape[1] else 0.01)


@pytest.mark.parametrize("shape", [(50, 73, 3), (91, 40), (9, 14, 3), (300, 23)])
@pytest.mark.parametrize(
    ("interpolation", "mode"), [("nearest", "nearest-exact"), ("bilinear-plain", "bilinear")]
)
def test_keras_filters_take_centres_without_antialiasing(shape, interpolation, mode):
    """PyTorch documents these two modes as matching TensorFlow's and Pillow's half-pixel centres."""
    torch = pytest.importorskip("torch")

    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    batch = torch.tensor(np.atleast_3d(pixels)).permute(2, 0, 1)[None].double()
    expected = torch.nn.functional.interpolate(batch, (16, 16), mode=mode)[0].permute(1, 2, 0).numpy()
    spec = PixelInput(16, expected.shape[2], interpolation=interpolation)
    np.testing.assert_allclose(
        preprocess(pixels, spec), expected, atol=0 if interpolation == "nearest" else 1.2
    )


@pytest.mark.parametrize(("interpolation", "side"), [("area", 50), ("bicubic", 100), ("nearest", 400)])
def test_a_picture_is_reduced_only_as_far_as_the_filter_allows(interpolation, side):
    size, grey = decoding_for([PixelInput(16, 1), PixelInput(32, 3, interpolation=interpolation)])
    assert not grey
    assert decode(np.zeros((400, 400), np.uint8), size=size).pixels.shape == (side, side)
