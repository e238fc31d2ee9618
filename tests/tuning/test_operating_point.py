from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from cel_edge.fitting.calibration import uncalibrated
from cel_edge.tuning.operating_point import (
    allowed_failures,
    answers,
    patients_needed,
    with_lower_alpha,
    with_sensitivity,
)

CASCADE = uncalibrated((0.55, 0.45), 2)
LABELS = np.arange(2000) % 2


def noisy(separation):
    return np.random.default_rng(0).normal(size=(2, 2000, 2)) + separation * np.eye(2)[LABELS]


@pytest.mark.parametrize(("trials", "rate"), [(59, 0.05), (200, 0.05), (3000, 0.01)])
def test_allowed_failures_are_the_most_that_clopper_and_pearson_allow(trials, rate):
    allowed = allowed_failures(np.arange(trials), rate)
    upper = [binomtest(k, trials, alternative="less").proportion_ci().high for k in (allowed, allowed + 1)]
    assert upper[0] <= rate < upper[1]


def test_too_few_patients_promise_nothing_however_many_images_they_have():
    assert patients_needed(0.05) == 59
    assert allowed_failures(np.arange(5800) % 58, 0.05) is None


@pytest.mark.parametrize("misses", [0, 10, 300])
def test_sensitivity_is_met_and_no_more_is_paid_for_it(misses):
    logits = noisy(1.2)
    moved = with_sensitivity(CASCADE, logits, LABELS, 1, misses)
    said = answers(moved, logits)
    assert misses - 10 <= (said[LABELS == 1] == 0).sum() <= misses
    assert np.array_equal(said, answers(replace(moved, alpha=None), logits))


def test_a_perfect_model_is_not_made_less_sensitive():
    assert with_sensitivity(CASCADE, noisy(12), LABELS, 1, 50).offset == (0, 0)


@pytest.mark.parametrize("budget", [0, 7])
def test_a_lower_alpha_spends_its_budget(budget):
    logits = noisy(1.2)
    lower = with_lower_alpha(CASCADE, logits, budget, lambda _: True)
    assert lower.alpha < CASCADE.alpha
    assert (answers(lower, logits) != answers(CASCADE, logits)).sum() == budget
    assert with_lower_alpha(CASCADE, logits, budget, lambda _: False) == CASCADE


def test_one_long_video_does_not_pass_for_many_patients():
    assert allowed_failures(np.minimum(np.arange(1000), 100), 0.05) is None
