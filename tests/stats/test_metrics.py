import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.utils.class_weight import compute_sample_weight

from cel_edge.evaluation.graded import Workings
from cel_edge.evaluation.report import curves
from cel_edge.stats.intervals import balanced_share_among
from cel_edge.stats.metrics import balanced_accuracy, calibration_error
from cel_edge.stats.roc import area, class_areas, mean_over_classes, mean_over_heads, roc

RNG = np.random.default_rng(0)
LABELS = RNG.choice(4, 600, p=(0.5, 0.3, 0.15, 0.05))
# Rounded logits, so that scores tie.
PROBABILITIES = softmax(np.round(RNG.normal(size=(600, 4)) + 1.5 * np.eye(4)[LABELS]) * 2.1, axis=1)
SAID, CONFIDENCE, ALONE = PROBABILITIES.argmax(axis=1), PROBABILITIES.max(axis=1), np.arange(600)
RIGHT = SAID == LABELS


def aucs(probabilities, labels, patients):
    areas = class_areas(probabilities, labels, patients)
    return {label: each.estimate for label, each in areas.items()}, mean_over_classes(
        list(areas.values())
    ).estimate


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
    false, true, thresholds = metrics.roc_curve(LABELS == 1, PROBABILITIES[:, 1], drop_intermediate=False)
    found = roc(PROBABILITIES[:, 1], LABELS == 1)
    np.testing.assert_allclose(found[:2], (false, true))
    np.testing.assert_allclose(found[2][1:], thresholds[1:])


def test_risk_coverage_keeps_ties_together():
    found = curves.risk_coverage(np.array([0.5, 0.9, 0.1, 0.5]), np.array([True, True, False, False]))
    np.testing.assert_allclose(found, [(1 / 4, 3 / 4, 1), (0, 1 / 3, 1 / 2)])


def test_accuracy_by_cost():
    workings = Workings(
        np.array([[0, 1, 0, 1]]), np.array([0, 0, 1, 0]), np.array([0.9, 0.1, 0.4, 0.1]), None
    )
    found = curves.accuracy_by_cost(np.zeros(4, int), workings)
    np.testing.assert_allclose(found, [(0, 0.5, 0.75, 1), (0.5, 1, 0.75, 0.75)])


def resampled(figure):
    """SciPy's bootstrap interval of a figure that is a function of row numbers."""
    found = stats.bootstrap((ALONE,), figure, vectorized=False, n_resamples=300, method="percentile", rng=0)
    return tuple(found.confidence_interval)


def test_accuracy_among_some_images_with_classes_weighted_equally():
    sure = CONFIDENCE > 0.7
    weights = compute_sample_weight("balanced", LABELS)
    found = balanced_share_among(RIGHT, sure, LABELS, ALONE)
    assert found.value == pytest.approx(metrics.accuracy_score(LABELS, SAID, sample_weight=weights * sure))
    expected = resampled(lambda rows: np.average(RIGHT[rows], weights=(weights * sure)[rows]))
    assert (found.low, found.high) == pytest.approx(expected, abs=0.015)


def test_the_mean_auc_of_findings_allows_for_shared_patients():
    truth = np.c_[LABELS == 0, LABELS == 1]
    found = mean_over_heads([area(PROBABILITIES[:, at], truth[:, at], ALONE) for at in range(2)]).estimate
    assert found.value == pytest.approx(metrics.roc_auc_score(truth, PROBABILITIES[:, :2], average="macro"))
    once = area(PROBABILITIES[:, 0], truth[:, 0], ALONE)
    assert vars(mean_over_heads([once, once]).estimate) == pytest.approx(vars(once.estimate), abs=1e-3)
