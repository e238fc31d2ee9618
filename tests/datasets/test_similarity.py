import numpy as np
import pytest

from cel_edge.datasets.similarity import near_identical


def noise(count, spread=40):
    return np.random.default_rng(count).normal(0, spread, (count, 32, 32))


def clusters(pixels, labels, side, notes):
    return near_identical(np.clip(128 + pixels, 0, 255).astype(np.uint8), labels, side, notes)


@pytest.mark.parametrize("count", [1, 3, 700])
def test_every_copy_is_found_across_blocks(notes, monkeypatch, count):
    monkeypatch.setattr("cel_edge.datasets.similarity._BLOCK", 300)
    pixels = np.tile(noise(count), (2, 1, 1)) + noise(2 * count, 1)
    assert clusters(pixels, np.zeros(2 * count, int), 28, notes).tolist() == [*range(count)] * 2


def test_copies_are_found_in_a_set_too_large_to_compare_every_pair(notes, monkeypatch):
    monkeypatch.setattr("cel_edge.datasets.similarity._ALL_PAIRS", 1000)
    monkeypatch.setattr("cel_edge.datasets.similarity._BIN_SIZE", 50)
    pixels = np.tile(noise(1000), (3, 1, 1)) + noise(3000, 1)
    pixels = np.concatenate([pixels, np.zeros((200, 32, 32))])
    expected = [*range(1000)] * 3 + [*range(3000, 3200)]
    assert clusters(pixels, np.zeros(3200, int), 28, notes).tolist() == expected


@pytest.mark.parametrize(("side", "expected"), [(224, [0, 0, 2]), (28, [0, 1, 2])])
def test_small_images_must_be_closer(notes, side, expected):
    pixels = noise(2)[[0, 0, 1]] + noise(3, 10)
    assert clusters(pixels, np.zeros(3, int), side, notes).tolist() == expected


@pytest.mark.parametrize(
    ("shown", "labels", "parts"),
    [
        (np.arange(40) % 2, np.arange(40) % 2, 40),
        (np.maximum(np.arange(200), 49), np.arange(200) % 2, 200),
        (np.maximum(np.arange(40), 19), np.arange(40) // 20, 21),
    ],
    ids=["a look for each class", "a look across classes", "one class is one video"],
)
def test_look_alikes_are_not_chained(notes, shown, labels, parts):
    pixels = noise(300)[shown] + noise(len(shown), 10)
    assert len(set(clusters(pixels, labels, 224, notes))) == parts
    assert ("look alike" in notes.text) == (parts == len(shown))
