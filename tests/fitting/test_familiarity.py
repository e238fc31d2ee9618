from dataclasses import replace

import numpy as np
import pytest
from sklearn.covariance import LedoitWolf

from cel_edge.fitting.familiarity import fit_familiarity as fit_with_distances
from cel_edge.fitting.familiarity import fit_gate
from cel_edge.model.familiarity import is_grey
from cel_edge.progress import LOGGED

MIXING = np.random.default_rng(9).normal(size=(40, 40)) * np.geomspace(1, 0.05, 40)[:, None]


def features(count, seed):
    return (np.random.default_rng(seed).normal(size=(count, 40)) @ MIXING).astype(np.float32)


def fit_familiarity(summaries, groups):
    return fit_with_distances(summaries, groups)[0]


def oddities(fitted, summaries, grey=False):
    return fitted.oddities(summaries, fitted.distance(summaries), [grey] * len(summaries))


def test_the_distance_is_scikit_learns():
    train, others = features(150, 0), features(20, 1)
    fitted = fit_familiarity(train, np.arange(150))
    scale = train.std(axis=0)
    expected = np.sqrt(LedoitWolf().fit(train / scale).mahalanobis(others / scale))
    np.testing.assert_allclose(fitted.distance(others) * fitted.threshold, expected, rtol=1e-3)


@pytest.mark.parametrize("count", [6, 12, 40, 2000])
def test_a_set_of_any_size_accepts_its_own_kind_and_refuses_another(count):
    fitted, new = fit_familiarity(features(count, 0), np.arange(count)), features(1000, 1)
    assert (fitted.distance(new) > 1).mean() < 0.03
    assert (fitted.distance(new + 12) > 1).all()


def test_copies_of_a_patient_do_not_tighten_the_threshold():
    frames = np.repeat(features(20, 0), 10, axis=0) + features(200, 2) / 100
    fitted = fit_familiarity(frames, np.repeat(np.arange(20), 10))
    as_strangers = fit_familiarity(frames, np.arange(200))
    assert (fitted.distance(features(1000, 1)) > 1).mean() < 0.05
    assert (as_strangers.distance(features(1000, 1)) > 1).mean() > 0.9


def test_identical_images_give_finite_distances():
    fitted = fit_familiarity(np.ones((8, 5), np.float32), np.zeros(8, int))
    assert fitted.distance(np.array([[1] * 5, [2] * 5], np.float32)).round().clip(0, 2).tolist() == [0, 2]


def test_a_change_in_a_quiet_feature_is_not_drowned_by_the_loud_ones():
    scale = np.array([0.02] + [1] * 39, np.float32)
    fitted, new = fit_familiarity(features(30, 0) * scale, np.arange(30)), features(100, 1) * scale
    new[:, 0] += 2
    assert (fitted.distance(new) > 1).all()


def test_a_somewhat_unlike_image_is_unusual_before_it_is_unfamiliar():
    fitted = fit_familiarity(features(1000, 0), np.arange(1000))
    assert oddities(fitted, features(2000, 1)).count(None) / 2000 == pytest.approx(0.96, abs=0.02)
    wider = oddities(fitted, 1.3 * features(2000, 1))
    assert wider.count("unusual") > 300
    assert wider.count(None) < 800


def test_a_gate_stops_a_hospital_that_is_nearer_than_its_examples_and_that_the_distance_misses():
    own = features(1000, 0)
    step = MIXING[0].astype(np.float32)  # one standard deviation, in one direction of forty
    plain = fit_familiarity(own, np.arange(1000))
    gate = fit_gate(own, np.arange(1000), features(300, 2) + 6 * step, LOGGED)
    gated = replace(plain, gates=gate[None])
    nearer = features(1000, 3) + 3 * step
    assert oddities(plain, nearer).count(None) > 700
    assert oddities(gated, nearer).count(None) < 150
    assert oddities(gated, features(1000, 4)).count(None) > 880


def test_foreign_examples_that_cannot_be_told_apart_are_said_to_be(caplog):
    fit_gate(features(1000, 0), np.arange(1000), features(500, 1), LOGGED)
    assert "cannot be told from the model's own" in caplog.text


def test_a_grey_picture_is_odd_only_for_a_model_that_needs_colour():
    fitted = fit_familiarity(features(200, 0), np.arange(200))
    centre = fitted.mean[None]
    assert oddities(fitted, centre, grey=True) == [None]
    assert oddities(replace(fitted, needs_colour=True), centre, grey=True) == ["grey"]
    assert oddities(replace(fitted, needs_colour=True), centre, grey=False) == [None]


def test_grey_stored_as_colour_is_grey_even_with_a_coloured_marker():
    pixels = np.repeat(np.random.default_rng(0).integers(0, 200, (200, 200, 1), np.uint8), 3, axis=2)
    pixels[:15, :15] = (255, 0, 0)
    assert is_grey(pixels)
    assert not is_grey(pixels + np.array([10, 0, 0], np.uint8))
