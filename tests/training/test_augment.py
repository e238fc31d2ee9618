import pytest
import torch

from cel_edge.training.loop import device_effects as effects
from cel_edge.training.loop.augment import augment


def mirrored_share(kind):
    """How often a picture that is bright on the left comes out bright on the right."""
    torch.manual_seed(0)
    images = torch.full((300, 1, 32, 32), 0.1)
    images[..., :16] = 0.8
    changed = augment(images, kind)
    assert changed.shape == images.shape
    assert 0 <= changed.min() <= changed.max() <= 1
    return (changed[..., :16].mean(dim=(1, 2, 3)) < changed[..., 16:].mean(dim=(1, 2, 3))).float().mean()


@pytest.mark.parametrize("kind", ["none", "shift", "standard", "mirror", "rotate-flip"])
def test_only_mirror_and_rotate_flip_move_anatomy_to_another_side(kind):
    assert mirrored_share(kind) > 0.3 if kind in ("mirror", "rotate-flip") else mirrored_share(kind) < 0.02


def test_shift_moves_whole_pixels_every_way():
    torch.manual_seed(0)
    images = torch.zeros(100, 3, 5, 5)
    images[:, :, 2, 2] = 1
    moved = augment(images, "shift").nonzero()
    assert len(moved) == 300
    assert {tuple(at) for at in moved[:, 2:].tolist()} == {(y, x) for y in (1, 2, 3) for x in (1, 2, 3)}


def changed(effect, images):
    torch.manual_seed(0)
    return effect(images.expand(200, -1, -1, -1))


def test_some_images_get_grain_and_others_hardly_any():
    grain = changed(effects.other_sensor, torch.full((1, 1, 32, 32), 0.5)).std(dim=(1, 2, 3))
    assert grain.min() < 0.002
    assert 0.04 < grain.max() < 0.06


def test_up_to_two_fifths_are_cut_from_the_top_or_the_bottom():
    ramp = torch.linspace(0, 1, 100).view(1, 1, 100, 1).expand(1, 1, 100, 100)
    middle = changed(effects.cut_off, ramp)[:, 0, :, 50]
    assert middle[:, 1].max() == pytest.approx(0.42, abs=0.03)
    assert middle[:, -2].min() == pytest.approx(0.58, abs=0.05)


def test_light_turns_warm_and_cool_and_grey_stays_grey():
    red, _, blue = changed(effects.white_balance, torch.full((1, 3, 1, 1), 0.5)).flatten(1).T
    assert (red / blue).max() > 1.15 / 0.75
    assert (red / blue).min() < 0.7
    assert (changed(effects.white_balance, torch.full((1, 1, 1, 1), 0.5)) == 0.5).all()


@pytest.mark.parametrize("effect", [effects.collimate, effects.marker, effects.glare])
def test_what_covers_a_picture_leaves_most_of_it(effect):
    covered = ((changed(effect, torch.full((1, 1, 64, 64), 0.3)) - 0.3).abs() > 0.25).float()
    assert 0.005 < covered.mean() < 0.3


def test_equalising_spreads_a_flat_picture_and_keeps_its_colour():
    ramp = torch.linspace(0.45, 0.55, 64).view(1, 1, 64, 1).expand(1, 1, 64, 64)
    spread = changed(effects.equalise, torch.cat([ramp + 0.1, ramp, ramp], dim=1))
    assert spread[:, 1].std(dim=(1, 2)).max() > 8 * ramp.std()
    assert torch.allclose(spread[:, 0] - spread[:, 1], torch.tensor(0.1), atol=1e-5)


def test_the_batch_that_was_given_is_not_changed():
    images = torch.full((4, 3, 24, 24), 0.5)
    assert not torch.equal(augment(images, "standard"), images)
    assert (images == 0.5).all()


def test_rotate_flip_leaves_the_colour_of_half_a_batch_alone():
    torch.manual_seed(0)
    middles = augment(torch.full((200, 3, 32, 32), 0.5), "rotate-flip")[:, :, 16, 16]
    assert 0.5 <= ((middles - 0.5).abs().amax(dim=1) < 1e-5).float().mean() < 0.6
