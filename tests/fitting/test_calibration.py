import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from cel_edge.fitting.calibration import (
    default_weights,
    fit_cascade,
    fit_offsets,
    fit_temperature,
    fit_temperatures,
)
from cel_edge.stats.balance import balanced_accuracy


def calibrated(count, classes=3, spread=3.0):
    """Logits whose probabilities are true, because the labels are drawn from them."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, spread, (count, classes))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def chain(logits, labels):
    return fit_cascade(fit_temperatures(logits, labels), logits, labels, None, np.arange(len(labels)))


@pytest.mark.parametrize("scale", [0.4, 1.0, 5.0])
def test_the_temperature_undoes_a_scale(scale):
    logits, labels = calibrated(5000)
    assert fit_temperature(logits * scale, labels) == pytest.approx(scale, rel=0.07)


def test_a_small_set_without_errors_does_not_make_the_model_certain():
    logits, labels = np.array([[9.0, 0], [0, 9]] * 4), np.array([0, 1] * 4)
    assert softmax(logits[0] / fit_temperature(logits, labels))[0] == pytest.approx(9 / 10, abs=0.01)


def test_classes_count_equally():
    logits, labels = calibrated(900)
    rows = np.concatenate([np.arange(900), *[np.flatnonzero(labels == 0)] * 9])
    assert fit_temperature(logits[rows], labels[rows]) == pytest.approx(
        fit_temperature(logits, labels), rel=0.02
    )
    expected = balanced_accuracy_score(labels[rows], logits[rows].argmax(axis=1))
    assert balanced_accuracy(logits[rows], labels[rows]) == pytest.approx(expected)


@pytest.mark.parametrize(("order", "primary_weight"), [((0, 1), 0.8), ((1, 0), 0.55)])
def test_the_better_member_gets_what_weight_an_exact_cascade_allows(order, primary_weight):
    logits, labels = calibrated(2000)
    members = np.stack([logits, np.random.default_rng(1).normal(size=logits.shape)])
    cascade = chain(members[list(order)], labels)
    assert cascade.weights[0] == primary_weight
    assert cascade.alpha == pytest.approx((1 - primary_weight) / primary_weight + 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_set_without_errors_is_no_ground_for_more_early_exits(seed):
    rng, labels = np.random.default_rng(seed), np.arange(150) % 3
    logits = rng.normal(0, 0.6, (2, 150, 3)) + np.multiply.outer([4.0, 3.5], np.eye(3)[labels])
    assert (logits.argmax(axis=2) == labels).all()
    assert chain(logits, labels).weights[0] == 0.55


@pytest.mark.parametrize(("scale", "lean"), [(1.0, 0.0), (3.0, 12.0), (0.5, -4.0)])
def test_a_slope_and_offsets_are_scikit_learns(scale, lean):
    logits, labels = calibrated(3000, classes=2, spread=1.5)
    logits = logits * scale + [lean, 0]
    gap = (logits[:, 1] - logits[:, 0])[:, None]
    expected = LogisticRegression(C=1e6, class_weight="balanced").fit(gap, labels).predict_proba(gap)
    cascade = fit_offsets(logits[None], labels).cascade((1.0,))
    np.testing.assert_allclose(cascade.probabilities(0, logits), expected, atol=0.01)


def test_each_member_gets_offsets_of_its_own_and_the_cascade_stays_exact():
    logits, labels = calibrated(3000)
    members = np.stack([logits + np.array([6, 0, 0]), logits + np.array([0, 0, -5])])
    cascade = fit_offsets(members, labels).cascade((0.6, 0.4), (1.0, 0.5))
    for member in range(2):
        said = cascade.probabilities(member, members[member]).argmax(axis=1)
        assert np.mean(said == logits.argmax(axis=1)) > 0.97
    assert (cascade.replay(members).probabilities.argmax(1) == cascade.full_sum(members).argmax(1)).all()


def test_two_experts_can_outvote_an_unsure_primary_and_its_complement():
    weights = default_weights([False, False, True, True])
    assert sum(weights) == pytest.approx(1)
    assert weights[0] > 0.5
    assert weights[2] + weights[3] - weights[1] > 0.4 * weights[0]
