import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

from cel_edge.evaluation.report import curves
from cel_edge.stats.metrics import aucs, balanced_accuracy, calibration_error

RNG = np.random.default_rng(0)
LABELS = RNG.choice(4, 600, p=(0.5, 0.3, 0.15, 0.05))
# Rounded logits, so that scores tie.
PROBABILITIES = softmax(np.round(RNG.normal(size=(600, 4)) + 1.5 * np.eye(4)[LABELS]) * 2.1, axis=1)
SAID, CONFIDENCE, ALONE = PROBABILITIES.argmax(axis=1), PROBABILITIES.max(axis=1), np.arange(600)
RIGHT = SAID == LABELS


def test_balanced_accuracy():
    found = balanced_accuracy(RIGHT, LABELS, ALONE)
    assert found.value == pytest.approx(metrics.balanced_accuracy_score(LABELS, SAID))
    by_class = [RIGHT[label == LABELS] for label in range(4)]
    expected = stats.bootstrap(
        by_class, lambda *parts, axis: np.mean([p.mean(axis) for p in parts], 0), method="percentile", rng=0
    )
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.006)


def test_auc():
    each, mean = aucs(PROBABILITIES, LABELS, ALONE)
    expected = metrics.roc_auc_score(LABELS, PROBABILITIES, multi_class="ovr", average=None)
    assert [each[label].value for label in range(4)] == pytest.approx(expected)
    assert mean.value == pytest.approx(expected.mean())
    resampled = stats.bootstrap(
        (PROBABILITIES[LABELS == 0, 0], PROBABILITIES[LABELS != 0, 0]),
        lambda own, rest, axis: (
            stats.mannwhitneyu(own, rest, axis=axis)[0] / (own.shape[-1] * rest.shape[-1])
        ),
        n_resamples=1000,
        method="percentile",
        rng=0,
    )
    assert (each[0].low, each[0].high) == pytest.approx(tuple(resampled.confidence_interval), abs=0.006)


def test_two_classes_have_one_auc():
    each, mean = aucs(np.c_[PROBABILITIES[:, 0], -PROBABILITIES[:, 0]], np.minimum(LABELS, 1), ALONE)
    assert vars(mean) == pytest.approx(vars(each[0])) == vars(each[1])


def test_calibration_error():
    accuracy, confidence = calibration_curve(RIGHT, CONFIDENCE, n_bins=10)
    sizes = np.histogram(CONFIDENCE, 10, (0, 1))[0]
    found = calibration_error(CONFIDENCE, RIGHT, ALONE)
    assert found.value == pytest.approx(np.average(abs(accuracy - confidence), weights=sizes[sizes > 0]))
    assert 0 < found.low < found.value < found.high < found.value + 0.05


def test_a_small_perfect_set_proves_little():
    labels, right = np.arange(6) % 2, np.ones(6, bool)
    for found in (balanced_accuracy(right, labels, ALONE[:6]), aucs(np.eye(2)[labels], labels, ALONE[:6])[1]):
        assert found.value == found.high == 1
        assert found.low < 0.65
    assert calibration_error(np.ones(6), right, ALONE[:6]).high > 0.35


def test_roc_curve():
    false, true, _ = metrics.roc_curve(LABELS == 1, PROBABILITIES[:, 1], drop_intermediate=False)
    np.testing.assert_allclose(curves.roc(PROBABILITIES[:, 1], LABELS == 1), (false, true))


def test_risk_coverage_keeps_ties_together():
    found = curves.risk_coverage(np.array([0.5, 0.9, 0.1, 0.5]), np.array([True, True, False, False]))
    np.testing.assert_allclose(found, [(1 / 4, 3 / 4, 1), (0, 1 / 3, 1 / 2)])


def test_accuracy_by_cost():
    class Answers:
        labels = np.zeros(4, int)
        primary_margin = np.array([0.9, 0.1, 0.4, 0.1])
        primary_right = np.array([True, False, True, False])
        full_sum_said = np.array([0, 0, 1, 0])

    np.testing.assert_allclose(curves.accuracy_by_cost(Answers), [(0, 0.5, 0.75, 1), (0.5, 1, 0.75, 0.75)])
