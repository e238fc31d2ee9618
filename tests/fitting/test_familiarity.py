import numpy as np
import pytest
from sklearn.covariance import LedoitWolf

from cel_edge.fitting.familiarity import fit_familiarity

MIXING = np.random.default_rng(9).normal(size=(40, 40)) * np.geomspace(1, 0.05, 40)[:, None]


def features(count, seed):
    return (np.random.default_rng(seed).normal(size=(count, 40)) @ MIXING).astype(np.float32)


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
