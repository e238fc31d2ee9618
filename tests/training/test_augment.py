import pytest
import torch

from cel_edge.training.loop.augment import augment


def corners_reached(kind):
    """Where a mark near the top left corner lands, as (bottom half, right half)."""
    torch.manual_seed(0)
    images = torch.zeros(200, 1, 32, 32)
    images[:, :, 8:11, 8:11] = 1
    changed = augment(images, kind)
    assert changed.shape == images.shape
    assert 0 <= changed.min() <= changed.max() <= 1
    return {(int(at) // 32 >= 16, int(at) % 32 >= 16) for at in changed.flatten(1).argmax(dim=1)}


@pytest.mark.parametrize(
    ("kind", "corners"), [("none", 1), ("shift", 1), ("standard", 1), ("rotate-flip", 4)]
)
def test_only_rotate_flip_moves_anatomy_to_another_side(kind, corners):
    assert len(corners_reached(kind)) == corners


def test_shift_moves_whole_pixels_every_way():
    torch.manual_seed(0)
    images = torch.zeros(100, 3, 5, 5)
    images[:, :, 2, 2] = 1
    moved = augment(images, "shift").nonzero()
    assert len(moved) == 300
    assert {tuple(at) for at in moved[:, 2:].tolist()} == {(y, x) for y in (1, 2, 3) for x in (1, 2, 3)}


@pytest.mark.parametrize("kind", ["standard", "rotate-flip"])
def test_some_images_get_grain_and_others_hardly_any(kind):
    torch.manual_seed(0)
    grain = augment(torch.full((200, 1, 64, 64), 0.5), kind)[:, :, 24:40, 24:40].std(dim=(1, 2, 3))
    assert grain.min() < 0.002
    assert 0.04 < grain.max() < 0.06
