from dataclasses import fields

import pytest

from cel_edge.errors import SettingError
from cel_edge.training import Settings
from cel_edge.training.cli import train as command
from cel_edge.training.plan import make_plan
from cel_edge.training.settings import DEFAULT_EXPERTS, TrainKeywords

OWN = {"primary": "own.pth", "backbone": "resnet18", "classes": ["a", "b"]}


def plan(side=900, colour=False, **settings):
    return make_plan(Settings(**settings), images=2000, side=side, colour=colour)


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, [112, 224, 224, 224]),
        ({"side": 28}, [28, 28]),
        ({"side": 28, "weights": "random"}, [28, 28]),
        ({"size": 64}, [64, 128, 224, 224]),
        ({"size": 320, "expert": "none"}, [320, 320]),
        ({"complements": 0}, [224]),
        ({"complements": 0, "expert": "resnet18"}, [112, 224]),
        ({"layers": "tail"}, [224, 224]),
        ({"freeze": "trunk", "expert": "none"}, [224, 224]),
        ({"method": "average"}, [224, 224]),
        ({"recipe": "paper", "backbone": "inception_v3"}, [299, 299]),
        ({"backbone": "vit_small_patch16_224", "expert": []}, [224, 224]),
    ],
)
def test_sizes(settings, sizes):
    assert [member.input.size for member in plan(**settings).members] == sizes


@pytest.mark.parametrize(
    "settings",
    [{"colour": False}, {"side": 28}, {"augment": "standard"}, {"recipe": "paper"}, {"weights": "random"}],
)
def test_the_augmentation_is_chosen_only_for_colour_pictures_under_the_default_recipe(settings):
    assert plan(colour=True).chooses_augment
    assert not plan(**{"colour": True} | settings).chooses_augment


@pytest.mark.parametrize(
    "settings",
    [
        {"side": 48},
        {"expert": "None"},
        {"complements": 1},
        {"beta": [0.6, 0.4]},
        {"method": "complementary"},
        {"recipe": "paper"},
        {"layers": "all"},
        {"weights": "random"},
        {"weights": "local.safetensors"},
        {"backbone": "small-cnn"},
        OWN,
    ],
)
def test_settings_that_say_what_the_members_are_get_an_expert_only_if_they_ask(settings):
    assert not plan(**settings).experts
    asked = plan(**settings | {"expert": "resnet18", "beta": None})
    assert [expert.backbone for expert in asked.experts] == ["resnet18"]


@pytest.mark.parametrize("settings", [{}, {"side": 49}, {"backbone": "resnet18", "epochs": 3, "size": 96}])
def test_otherwise_the_experts_come_after_algorithm_1s_complement(settings):
    _, complement, *experts = plan(**settings).members
    assert (complement.start, complement.threshold) == ("parent", 0.9)
    assert tuple(expert.backbone for expert in experts) == DEFAULT_EXPERTS


@pytest.mark.parametrize(
    ("settings", "spared"), [({}, True), ({"recipe": "paper"}, False), ({"weights": "random"}, False)]
)
def test_only_the_default_recipe_spares_weights_and_only_pretrained_ones(settings, spared):
    for member in plan(**settings).networks:
        expected = (0.2, 3, "stem") if spared else (None, 1, "none")
        assert (member.dropout, member.classifier_rate, member.frozen) == expected


@pytest.mark.parametrize(("settings", "trimmed"), [({}, True), ({"side": 48}, False), (OWN, False)])
def test_bars_are_trimmed_unless_the_images_are_small_or_the_network_learned_them(settings, trimmed):
    assert plan(**settings).trim_borders == trimmed


def test_defaults_follow_the_images():
    assert plan(side=28).primary.backbone == plan(side=28, weights="random").primary.backbone == "small-cnn"
    assert {member.input.channels for member in plan().members} == {1}
    assert {member.input.channels for member in plan(colour=True).members} == {3}


def test_the_batch_is_the_one_given_but_never_larger_than_the_set():
    assert [plan(batch=batch).primary.batch for batch in (None, 500, 5000)] == [32, 500, 2000]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"epochs": 0}, "`epochs=` must be from 1"),
        ({"batch": 1}, "`batch=` must be from 2"),
        ({"complements": -1}, "`complements=` must be from 0"),
        ({"seed": None}, "`seed=` must be from 0"),
        ({"recipe": "best"}, "one of default, paper"),
        ({"recipe": None}, "one of default, paper"),
        ({"test_share": 20}, "between 0 and 1"),
        ({"ok_accuracy": 95}, "between 0.5 and 1"),
        ({"thresholds": [0.5, 0.5]}, "one for each of 1"),
        ({"thresholds": [1.5]}, "from 0 to 1"),
        ({"beta": [1.0]}, "each of the 2 members"),
        ({"beta": [0.6, 0.4], "expert": "resnet18"}, "each of the 3 members"),
        ({"size": 128, "complement_size": 64}, "at least the primary's"),
        ({"side": 28, "complement_size": 56}, "one size only"),
        ({"recipe": "paper", "layers": "tail"}, "a tail goes with neither"),
        ({"freeze": "trunk", "complement_size": 320}, "share a frozen trunk"),
        ({"method": "boosted"}, "one of complementary"),
        ({"method": "average", "thresholds": [0.5]}, "`thresholds=` does not go with"),
        ({"method": "average", "complements": 0}, "`complements=` 0 does not go with"),
        ({"method": "average", "layers": "tail"}, "tail does not go with"),
        ({"method": "stacked", "beta": [0.5, 0.5]}, "`beta=` does not go with"),
        ({"expert": ["none", "resnet18"]}, "not both"),
        ({"expert": ["resnet18", "resnet18"]}, "twice"),
        ({"expert": "convnext_tyni"}, "did you mean convnext_tiny"),
        ({"expert": "small-cnn"}, "needs pretrained weights"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(SettingError, match=cause):
        plan(**settings)


def test_every_setting_is_a_typed_keyword_and_an_option(run):
    names = {field.name for field in fields(Settings)}
    assert names == set(TrainKeywords.__annotations__)
    assert names == {parameter.name for parameter in command.params} - {
        "data",
        "output",
        "resume",
        "overwrite",
    }
    text = run("train", "--help").stdout
    assert text.index("Common options:") < text.index("--expert") < text.index("The members:")


def test_only_in_colour_do_the_early_layers_learn_more_slowly():
    assert [each.early_rate for each in plan(colour=True).networks] == [0.25, 0.25]
    assert [each.early_rate for each in plan(colour=False).networks] == [1, 1]
