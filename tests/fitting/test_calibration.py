import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score

from cel_edge.fitting.calibration import fit_cascade, fit_temperature, fit_uncertain
from cel_edge.model.cascade import margin
from cel_edge.stats.balance import balanced_accuracy


def calibrated(count, classes=3, spread=3.0):
    """Logits whose probabilities are true, because the labels are drawn from them."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, spread, (count, classes))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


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
    cascade = fit_cascade(members[list(order)], labels)
    assert cascade.weights[0] == primary_weight
    assert cascade.alpha == pytest.approx((1 - primary_weight) / primary_weight + 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_set_without_errors_is_no_ground_for_more_early_exits(seed):
    rng, labels = np.random.default_rng(seed), np.arange(150) % 3
    logits = rng.normal(0, 0.6, (2, 150, 3)) + np.multiply.outer([4.0, 3.5], np.eye(3)[labels])
    assert (logits.argmax(axis=2) == labels).all()
    assert fit_cascade(logits, labels).weights[0] == 0.55


@pytest.mark.parametrize(
    ("wrong", "referred"), [([], 0), ([0, 1], 0), ([0, 1, 2, 9], 2), (range(0, 210, 5), 31)]
)
def test_as_few_are_uncertain_as_leave_the_rest_99_percent_right(wrong, referred):
    margins, labels = np.linspace(0.1, 0.99, 210), np.arange(210) % 2
    said = labels.copy()
    said[list(wrong)] ^= 1
    probabilities = np.where(np.eye(2, dtype=bool)[said], 1 + margins[:, None], 1 - margins[:, None]) / 2
    threshold = fit_uncertain(probabilities, labels)
    assert (margin(probabilities) < threshold).sum() == referred
    assert threshold > 0
