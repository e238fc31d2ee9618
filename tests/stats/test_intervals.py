import numpy as np
import pytest
from scipy.stats import binomtest, norm

from cel_edge.stats.intervals import share
from cel_edge.stats.metrics import balanced_accuracy, calibration_error
from cel_edge.stats.roc import class_areas, mean_over_classes


def scipy_wilson(successes, trials):
    return pytest.approx(tuple(binomtest(successes, trials).proportion_ci(method="wilson")), abs=1e-9)


@pytest.mark.parametrize(
    ("right", "images"), [(0, 1), (1, 1), (1, 2), (0, 7), (8, 8), (17, 20), (9_123, 10_000)]
)
def test_single_images_get_wilsons_interval(right, images):
    found = share(np.arange(images) < right, np.arange(images))
    assert found.value == right / images
    assert (found.low, found.high) == scipy_wilson(right, images)


def test_a_patient_without_errors_counts_once():
    found = share(np.ones(120, bool), np.arange(120) // 10)
    assert (found.low, found.high) == scipy_wilson(12, 12)


def test_repeating_each_image_adds_no_certainty():
    found = share(np.arange(1000) < 800, np.arange(1000) // 10)
    assert (found.low, found.high) == pytest.approx(scipy_wilson(80, 100).expected, abs=1e-3)


def test_patients_never_narrow_an_interval():
    found = share(np.arange(100) % 2 == 0, np.arange(100) // 2)
    assert found.low <= binomtest(50, 100).proportion_ci(method="wilson").low


def test_one_patient_shows_next_to_nothing():
    found = share(np.arange(200) < 100, np.zeros(200, int))
    assert found.high - found.low > 0.85


@pytest.mark.parametrize(("count", "most_images", "likeness"), [(40, 1, 0), (40, 15, 0.8), (400, 1, 0)])
def test_intervals_hold_the_truth_about_95_times_in_100(count, most_images, likeness):
    """Two unit normals, 2 apart, and the exact posterior: so the true calibration error is zero."""
    rng, held = np.random.default_rng(0), []
    truths = (norm.cdf(1), norm.cdf(1), norm.cdf(2**0.5), 0)
    for _ in range(300):
        patients = np.repeat(np.arange(count), rng.integers(1, most_images + 1, count))
        labels = patients % 2
        noise = likeness**0.5 * rng.normal(size=count)[patients]
        noise += (1 - likeness) ** 0.5 * rng.normal(size=len(patients))
        chance = 1 / (1 + np.exp(-2 * (2 * labels - 1 + noise)))
        probabilities, right = np.c_[1 - chance, chance], (chance > 0.5) == labels
        estimates = (
            share(right, patients),
            balanced_accuracy(right, labels, patients),
            mean_over_classes(list(class_areas(probabilities, labels, patients).values())).estimate,
            calibration_error(probabilities.max(axis=1), right, patients),
        )
        held.append([e.low <= truth <= e.high for e, truth in zip(estimates, truths, strict=True)])
    coverage = np.mean(held, axis=0)
    assert coverage.min() >= 0.92
    assert coverage[:3].max() <= 0.99
