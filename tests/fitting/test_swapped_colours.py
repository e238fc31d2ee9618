import numpy as np
import pytest

from cel_edge.fitting.swapped_colours import gate_against_copies


def summaries(count, seed, redness):
    """The first two features stand for red and blue."""
    features = np.random.default_rng(seed).normal(size=(count, 20)).astype(np.float32)
    features[:, 0] += redness
    return features


def swapped(features):
    return features[:, [1, 0, *range(2, 20)]]


def gate_for(own):
    return gate_against_copies(own, swapped(own), np.arange(300) // 20, np.arange(300))


@pytest.mark.parametrize("misfiled", [0, 9])
def test_the_gate_stops_swapped_pictures_and_passes_a_cooler_light(misfiled):
    own = summaries(300, 0, redness=10)
    own[:misfiled] = swapped(own[:misfiled])
    gate = gate_for(own)

    def stopped(features):
        return np.mean(features @ gate[:-2] > gate[-2])

    assert stopped(swapped(summaries(500, 1, redness=10))) == 1
    assert stopped(summaries(500, 1, redness=10)) == 0
    assert stopped(summaries(500, 1, redness=5)) < 0.02


def test_pictures_of_every_colour_get_no_gate():
    own = summaries(300, 0, redness=0.5)
    assert gate_for(own) is None


def test_a_class_of_the_other_colour_is_not_shut_out():
    own = summaries(300, 0, redness=10)
    own[:20] = swapped(own[:20])
    assert gate_for(own) is None
