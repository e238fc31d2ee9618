"""What real devices and their operators do to a picture, so that a model learns not to read it as disease.

Each function takes N×C×H×W images from 0 to 1, and changes every one by a random amount of its own.
"""

import torch
from torch import Tensor
from torch.nn import functional

_MOST_NOISE = 0.05  # a standard deviation
_MOST_CUT = 0.42  # of the height, from the top
_MOST_CUT_ELSEWHERE = 0.3
_COLOUR_CAST = (0.22, 0.15, 0.33)  # logarithms of the largest gains of red, green and blue


def between(images: Tensor, low: float, high: float) -> Tensor:
    """A random value for each image, as N×1×1×1."""
    return low + (high - low) * torch.rand(len(images), 1, 1, 1, device=images.device)


def warp(images: Tensor, top: Tensor, bottom: Tensor) -> Tensor:
    """`top` and `bottom` are the rows of each image's affine matrix. What lies outside the image is black."""
    grid = functional.affine_grid(torch.stack([top, bottom], dim=1), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


def _axes(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's place across and down, from −1 to 1."""
    height, width = images.shape[2:]
    across = torch.linspace(-1, 1, width, device=images.device).view(1, 1, 1, width)
    down = torch.linspace(-1, 1, height, device=images.device).view(1, 1, height, 1)
    return across, down


def _smoothed(images: Tensor, cells: int) -> Tensor:
    """Without any detail finer than `cells` to a side."""
    coarse = functional.interpolate(images, size=(cells, cells), mode="area")
    return functional.interpolate(coarse, size=images.shape[2:], mode="bilinear")


def cut_off(images: Tensor) -> Tensor:
    """Poor framing: a part is missing. Otherwise a chest model reads the share of abdomen as pneumonia."""
    top = between(images, 0, _MOST_CUT).flatten()
    bottom, left, right = (_MOST_CUT_ELSEWHERE * between(images, 0, 1).flatten() ** 3 for _ in range(3))
    # In a third of the images, the large cut is at the bottom.
    down = (top - bottom) * between(images, -1, 2).flatten().sign()
    zero = torch.zeros_like(top)
    first_row = torch.stack([1 - left - right, zero, left - right], dim=1)
    second_row = torch.stack([zero, 1 - top - bottom, down], dim=1)
    return warp(images, first_row, second_row)


def uneven_light(images: Tensor) -> Tensor:
    """A slope of brightness in any direction, and corners that fall dark."""
    across, down = _axes(images)
    slope = across * between(images, -0.4, 0.4) + down * between(images, -0.4, 0.4)
    vignette = (across**2 + down**2) * between(images, -0.5, 0.1)
    return images * (slope + vignette).exp()


def white_balance(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    gains = torch.cat([between(images, -most, most) for most in _COLOUR_CAST], dim=1).exp()
    grey = images.mean(dim=1, keepdim=True)
    saturation = between(images, -0.35, 0.25).exp()
    return (grey + (images - grey) * saturation) * gains


def glare(images: Tensor) -> Tensor:
    """A white spot with a soft edge."""
    across, down = _axes(images)
    squares = (across - between(images, -0.7, 0.7)) ** 2 + (down - between(images, -0.7, 0.7)) ** 2
    spot = between(images, 0.5, 1.5) * (-squares / (2 * between(images, 0.05, 0.35) ** 2)).exp()
    return images + spot


def defocus(images: Tensor) -> Tensor:
    cells = int(torch.randint(20, 64, ()))
    return _smoothed(images, min(cells, images.shape[2]))


def other_sensor(images: Tensor) -> Tensor:
    """Softer or sharper, and noisier. Without this, a little grain turns a chest model's diagnoses."""
    count, channels, height, width = images.shape
    box = images.new_full((channels, 1, 3, 3), 1 / 9)
    soft = functional.conv2d(functional.pad(images, (1, 1, 1, 1), mode="replicate"), box, groups=channels)
    grain = _MOST_NOISE * between(images, 0, 1) ** 2
    noise = torch.randn(count, 1, height, width, device=images.device) * grain
    return images.lerp(soft, between(images, -1, 1)) + noise


def contrast_processing(images: Tensor) -> Tensor:
    """Local contrast up and overall contrast down, as adaptive equalisation and edge enhancement give."""
    ground = _smoothed(images, int(torch.randint(4, 16, ())))
    return 0.5 + (ground - 0.5) * between(images, 0.5, 1.1) + (images - ground) * between(images, 1.2, 2.6)


def equalise(images: Tensor) -> Tensor:
    """Brightness is spread towards an even histogram, of the picture or of its detail. Colours stay."""
    brightness = images.mean(dim=1, keepdim=True)
    ground = _smoothed(brightness, int(torch.randint(4, 12, ())))
    local = between(images, -1, 1.5).clamp(0, 0.8)
    levels = ((brightness - local * (ground - 0.5)).clamp(0, 1) * 255).long().flatten(1)
    counts = torch.zeros(len(images), 256, device=images.device)
    counts.scatter_add_(1, levels, torch.ones_like(levels, dtype=counts.dtype))
    even = (counts.cumsum(dim=1) / levels.shape[1]).gather(1, levels).view_as(brightness)
    return images + (even - brightness) * between(images, 0.2, 1.2).clamp(max=1)


def collimate(images: Tensor) -> Tensor:
    """Blades or a round stop close in on the picture. They are mostly black, and sometimes white."""
    across, down = _axes(images)
    left, right, top, bottom = (1 - 0.3 * between(images, 0, 1) ** 2 for _ in range(4))
    inside = (across > -left) & (across < right) & (down > -top) & (down < bottom)
    inside = inside & (across**2 + down**2 < between(images, 0.9, 4))
    shade = between(images, -3, 1.5).clamp(0, 1)
    return torch.where(inside, images, shade)


def marker(images: Tensor) -> Tensor:
    """A patch of bright specks, like a side marker or burned-in text."""
    across, down = _axes(images)
    near_across = (across - between(images, -0.9, 0.9)).abs() < between(images, 0.05, 0.4)
    near_down = (down - between(images, -0.9, 0.9)).abs() < between(images, 0.04, 0.12)
    specks = torch.rand(len(images), 1, 56, 56, device=images.device)
    ink = functional.interpolate(specks, size=images.shape[2:]) < between(images, 0.3, 1.2)
    return torch.where(near_across & near_down & ink, between(images, 0.7, 1.5), images)
