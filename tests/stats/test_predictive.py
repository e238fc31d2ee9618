import numpy as np
import pytest
from sklearn.metrics import precision_score

from cel_edge.stats.intervals import share
from cel_edge.stats.predictive import predictive_value


def rate(marked, images):
    return share(np.arange(images) < marked, np.arange(images))


def test_it_is_the_precision_of_a_set_with_that_prevalence():
    sick = np.arange(140) < 40
    flagged = np.r_[np.arange(40) < 34, np.arange(100) < 12]
    expected = precision_score(sick, flagged, sample_weight=np.where(sick, 0.02 / 40, 0.98 / 100))
    assert predictive_value(rate(34, 40), rate(12, 100), 0.02).value == pytest.approx(expected)


def test_no_false_alarm_in_a_few_images_proves_little():
    found = predictive_value(rate(20, 20), rate(0, 20), 0.01)
    assert found.value == found.high == 1
    assert 0.03 < found.low < 0.08


def test_an_answer_that_is_never_given_or_never_right():
    assert predictive_value(rate(0, 20), rate(0, 20), 0.1) is None
    never_right = predictive_value(rate(0, 20), rate(5, 20), 0.1)
    assert never_right.value == never_right.low == 0 < never_right.high < 1


@pytest.mark.parametrize(("true", "false"), [(0.85, 0.1), (0.97, 0.03), (0.4, 0.3)])
def test_the_interval_holds_the_truth_about_95_times_in_100(true, false):
    rng = np.random.default_rng(0)
    truth = 0.05 * true / (0.05 * true + 0.95 * false)
    draws = zip(rng.binomial(50, true, 400), rng.binomial(120, false, 400), strict=True)
    found = [predictive_value(rate(hits, 50), rate(alarms, 120), 0.05) for hits, alarms in draws]
    assert 0.92 <= np.mean([each.low <= truth <= each.high for each in found]) <= 0.99
