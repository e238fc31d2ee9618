import pytest

from cel_edge.errors import SettingError
from cel_edge.training import Settings
from cel_edge.training.plan import make_plan


def plan(side=900, colour=False, **settings):
    return make_plan(Settings(**settings), images=2000, side=side, colour=colour)


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, (112, 224)),
        ({"side": 28}, (28, 28)),
        ({"size": 64}, (64, 128)),
        ({"size": 320}, (320, 320)),
        ({"complements": 0}, (224, 224)),
        ({"layers": "tail"}, (224, 224)),
        ({"freeze": "trunk"}, (224, 224)),
        ({"method": "average"}, (224, 224)),
        ({"recipe": "paper", "backbone": "inception_v3"}, (299, 299)),
        ({"backbone": "vit_small_patch16_224"}, (224, 224)),
    ],
)
def test_sizes(settings, sizes):
    made = plan(**settings)
    assert (made.primary.input.size, made.complement.input.size) == sizes


@pytest.mark.parametrize(
    ("settings", "gentle"), [({}, True), ({"recipe": "paper"}, False), ({"weights": "random"}, False)]
)
def test_only_the_default_recipe_spares_weights_and_only_pretrained_ones(settings, gentle):
    made = plan(**settings)
    for schedule in (made.primary, made.complement):
        assert (schedule.gentle, schedule.frozen) == (gentle, "stem" if gentle else "none")


def test_defaults_follow_the_images():
    assert (
        plan(side=28).backbone,
        plan().primary.input.channels,
        plan(colour=True).primary.input.channels,
    ) == ("small-cnn", 1, 3)


@pytest.mark.parametrize(
    "settings",
    [
        {"epochs": 0},
        {"complements": -1},
        {"recipe": "best"},
        {"thresholds": [0.5, 0.5]},
        {"thresholds": [1.5]},
        {"beta": [1.0]},
        {"beta": [0.9, 0.9]},
        {"size": 128, "complement_size": 64},
        {"side": 28, "complement_size": 56},
        {"recipe": "paper", "layers": "tail"},
        {"freeze": "trunk", "complement_size": 320},
        {"method": "boosted"},
        {"method": "average", "thresholds": [0.5]},
        {"method": "average", "complements": 0},
        {"method": "average", "layers": "tail"},
        {"method": "stacked", "beta": [0.5, 0.5]},
    ],
)
def test_refusals(settings):
    with pytest.raises(SettingError):
        plan(**settings)
