import numpy as np

from cel_edge.fitting.swapped_colours import gate_against_copies


def summaries(count, seed, redness):
    """The first two features stand for red and blue."""
    features = np.random.default_rng(seed).normal(size=(count, 20)).astype(np.float32)
    features[:, 0] += redness
    return features


def swapped(features):
    return features[:, [1, 0, *range(2, 20)]]


def test_the_gate_stops_swapped_pictures_and_passes_a_cooler_light():
    own = summaries(300, 0, redness=10)
    gate = gate_against_copies(own, np.arange(300), swapped(own))

    def stopped(features):
        return np.mean(features @ gate[:-2] > gate[-2])

    assert stopped(swapped(summaries(500, 1, redness=10))) == 1
    assert stopped(summaries(500, 1, redness=10)) == 0
    assert stopped(summaries(500, 1, redness=5)) < 0.02


def test_pictures_of_every_colour_get_no_gate():
    own = summaries(300, 0, redness=0.5)
    assert gate_against_copies(own, np.arange(300), swapped(own)) is None
