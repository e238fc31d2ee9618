from collections import Counter
from dataclasses import replace

import pytest

from cel_edge.datasets import Audit, Sample, preparation, prepare_training
from cel_edge.errors import DataError


@pytest.fixture
def make(scene):
    """Makes samples of different pictures from counts such as `a=3`."""
    seeds = iter(range(10_000))

    def samples(split=None, **counts):
        return [
            Sample(f"{split}/{label}{n}", scene(next(seeds), 64), label, split)
            for label, count in counts.items()
            for n in range(count)
        ]

    return samples


def names(result, indices):
    return {result.survey.samples[at].name for at in indices}


def sizes(result, indices):
    return Counter(result.survey.samples[at].label for at in indices)


@pytest.mark.parametrize(
    ("counts", "held"), [({"b": 70, "a": 14}, {"a": 2, "b": 10}), ({"a": 4, "b": 2}, {"a": 1, "b": 1})]
)
def test_a_seventh_is_split_off_and_the_test_split_is_untouched(make, notes, counts, held):
    result = prepare_training(make("test", a=3) + make("train", **counts), seed=0, progress=notes)
    assert result.classes == ("a", "b")
    assert sizes(result, result.validation) == held
    assert sorted([*result.train, *result.validation]) == list(range(3, 3 + sum(counts.values())))
    assert (result.audit, notes.text) == (Audit(0, 0, 0, 0, 0, 0), "")


def test_a_test_share_is_whole_patients_and_leaves_the_supplied_splits_alone(make):
    samples = [replace(sample, group=str(n // 2)) for n, sample in enumerate(make("train", a=40, b=20))]
    result = prepare_training(samples + make("val", a=4, b=4) + make("test", a=2), seed=0, test_share=0.2)
    assert sizes(result, result.set_aside) == {"a": 8, "b": 4}
    assert sorted([*result.train, *result.set_aside]) == list(range(60))
    assert not set(result.train // 2) & set(result.set_aside // 2)
    assert result.targets[[0, 59]].tolist() == [[0], [1]]


@pytest.mark.parametrize("seed", range(3))
def test_a_small_site_gives_its_share_of_each_class(make, seed):
    small = [replace(sample, site="small") for sample in make(a=7, b=7)]
    large = [replace(sample, site="large") for sample in make(a=70, b=35)]
    result = prepare_training(small + large, seed=seed)
    assert sizes(result, result.validation[result.validation < 14]) == {"a": 1, "b": 1}
    assert sizes(result, result.validation) == {"a": 11, "b": 6}


def test_validation_is_capped(make, monkeypatch):
    monkeypatch.setattr(preparation, "MAX_VALIDATION", 4)
    assert len(prepare_training(make(a=35, b=35), seed=0).validation) == 4


def test_the_split_keeps_patients_whole_whatever_the_order(make):
    samples = [replace(sample, group=str(n % 20)) for n, sample in enumerate(make(a=30, b=30))]
    result, reverse = (prepare_training(samples[::step], seed=3) for step in (1, -1))
    assert not {samples[at].group for at in result.train} & {samples[at].group for at in result.validation}
    assert names(result, result.validation) == names(reverse, reverse.validation)


def test_leaks_are_counted_and_left_out(make, notes):
    train, val, test = make("train", a=12, b=12), make("val", a=4, b=4), make("test", a=3)
    train[0] = replace(train[0], source=test[0].source)
    train[1] = replace(train[1], source=val[0].source // 2)
    val[1] = replace(val[1], source=test[1].source)
    train[2], test[2] = replace(train[2], group="Doe"), replace(test[2], group="Doe")
    train[3] = replace(train[3], source=train[12].source)
    result = prepare_training(train + val + test, seed=0, progress=notes)
    assert result.audit == Audit(
        identical=3,
        near_identical=1,
        under_two_labels=2,
        groups_across_splits=1,
        copies_across_splits=3,
        left_out=6,
    )
    assert names(result, result.train) == {sample.name for sample in train[4:12] + train[13:]}
    assert names(result, result.validation) == {sample.name for sample in val} - {"val/a1"}
    assert "Left out 3 images, copies of a validation or test image: train/a0, train/a1, val/a1" in notes.text
    assert "train/a3 and train/b0" in notes.text
    assert "Doe" not in notes.text


@pytest.mark.parametrize(
    ("supplied", "held"),
    [
        ({"a": 1, "b": 1}, {"a": 5, "b": 5}),
        ({"a": 9}, {"a": 9, "b": 5}),
        ({"a": 3, "b": 3}, {"a": 3, "b": 3}),
    ],
)
def test_a_small_validation_split_is_topped_up(make, notes, supplied, held):
    val = make("val", **supplied)
    result = prepare_training(make("train", a=34, b=34) + val, seed=0, progress=notes)
    assert sizes(result, result.validation) == held
    assert names(result, result.validation) >= {sample.name for sample in val}
    assert ("topped up" in notes.text) == (held != supplied)


def test_unreadable_images_are_named_and_no_class_vanishes(make, notes, tmp_path):
    samples, gone = make(a=3, b=3), Sample("gone.png", str(tmp_path / "gone.png"), "a")
    result = prepare_training([gone, *samples], seed=0, progress=notes)
    assert len(result.train) + len(result.validation) == 6
    assert "1 unreadable image: gone.png" in notes.text
    with pytest.raises(DataError, match="'c' has no training image left"):
        prepare_training([replace(gone, label="c"), *samples], seed=0)
    with pytest.raises(DataError, match="'a' has no training image left"):
        prepare_training([gone, replace(gone, label="b")], seed=0)


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({None: {"a": 9}}, "single class 'a'"),
        ({None: {"a": 9, "b": 1}}, "'b' is too small"),
        ({"test": {"a": 3, "b": 3}}, "add a train split"),
        ({"train": {"a": 3, "b": 3}, "val": {"c": 1}}, "'c' is in the validation split but not in train"),
    ],
)
def test_unusable_sets_are_refused(make, splits, message):
    with pytest.raises(DataError, match=message):
        prepare_training(
            [sample for split, counts in splits.items() for sample in make(split, **counts)], seed=0
        )
