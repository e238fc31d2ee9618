import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from cel_edge.stats.differences import area_change, chance_of_so_few, paired_change
from cel_edge.stats.roc import area

RNG = np.random.default_rng(0)
LABELS = (RNG.random(500) < 0.25).astype(int)
OLD = LABELS + RNG.normal(size=500)
NEW = 0.7 * OLD + 0.6 * LABELS + 0.5 * RNG.normal(size=500)
ALONE = np.arange(500)


def resampled(figure):
    found = stats.bootstrap((ALONE,), figure, vectorized=False, n_resamples=400, method="percentile", rng=0)
    return tuple(found.confidence_interval)


@pytest.mark.parametrize(("gained", "lost", "images"), [(12, 3, 60), (0, 0, 20), (0, 9, 30)])
def test_one_class_gets_bonett_and_prices_interval(gained, lost, images):
    rows = np.arange(images)
    found = paired_change(rows >= gained, rows < images - lost, np.zeros(images, int), rows)
    up, down = (gained + 1) / (images + 2), (lost + 1) / (images + 2)
    expected = stats.norm.interval(0.95, up - down, np.sqrt((up + down - (up - down) ** 2) / (images + 2)))
    assert (found.low, found.high) == pytest.approx(expected)
    assert found.after - found.before == pytest.approx((gained - lost) / images)


def test_the_change_in_balanced_accuracy():
    old, new = (OLD > 0.5) == LABELS, (NEW > 0.6) == LABELS
    found = paired_change(old, new, LABELS, ALONE)
    assert found.before == pytest.approx(metrics.balanced_accuracy_score(LABELS, OLD > 0.5))
    assert found.after == pytest.approx(metrics.balanced_accuracy_score(LABELS, NEW > 0.6))
    gains = new.astype(int) - old
    expected = resampled(lambda rows: np.mean([gains[rows][LABELS[rows] == c].mean() for c in (0, 1)]))
    assert (found.low, found.high) == pytest.approx(expected, abs=0.008)


def test_copies_of_an_image_do_not_narrow_a_change():
    rows = np.arange(50)
    once = paired_change(rows > 10, rows > 4, rows * 0, rows)
    rows = np.repeat(rows, 10)
    often = paired_change(rows > 10, rows > 4, rows * 0, rows)
    assert vars(often) == pytest.approx(vars(once), abs=0.002)


def test_the_change_in_auc():
    found = area_change(area(OLD, LABELS == 1, ALONE), area(NEW, LABELS == 1, ALONE))
    assert (found.before, found.after) == pytest.approx(
        [metrics.roc_auc_score(LABELS, s) for s in (OLD, NEW)]
    )

    def auc(scores, rows):
        ranks = stats.rankdata(scores[rows])[LABELS[rows] == 1]
        return (ranks.mean() - (len(ranks) + 1) / 2) / (len(rows) - len(ranks))

    expected = resampled(lambda rows: auc(NEW, rows) - auc(OLD, rows))
    assert (found.low, found.high) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    "table", [[[3, 9], [20, 4]], [[0, 5], [7, 0]], [[8, 0], [3, 3]], [[620, 380], [890, 510]]]
)
def test_single_images_get_fishers_exact_test(table):
    marked = np.repeat([True, False, True, False], np.ravel(table))
    inside = np.arange(len(marked)) < sum(table[0])
    expected = stats.fisher_exact(table, alternative="less").pvalue
    assert chance_of_so_few(marked, inside, np.arange(len(marked))) == pytest.approx(expected)


def test_two_perfect_aucs_of_a_few_images_may_still_differ():
    perfect = area(np.arange(10.0), np.arange(10) > 4, np.arange(10))
    assert area_change(perfect, perfect).low < -0.1


def test_one_unlucky_patient_is_no_evidence_against_a_subgroup():
    patients = np.r_[np.zeros(30, int), np.arange(1, 101)]
    marked = patients > 10
    assert chance_of_so_few(marked, patients == 0, patients) > 0.1
