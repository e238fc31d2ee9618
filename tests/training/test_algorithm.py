import numpy as np
import pytest

from cel_edge.training.algorithm import guarded_low_margin, low_margin, train_ensemble, with_replay


def test_each_member_is_given_its_parent_and_its_parents_low_margin_rows():
    margins = {"M0": [0.1, 0.5, 0.6, 0.4, 0.2], "M1": [0.9, 0.3, 0.0, 0.31, 0.1]}
    calls = []

    def fit(earlier, samples):
        calls.append((earlier[-1] if earlier else None, samples.tolist()))
        return f"M{len(earlier)}"

    members, subsets = train_ensemble(
        np.arange(5), [0.5, 0.3], fit, lambda member, samples: np.array(margins[member])[samples], low_margin
    )
    assert members == ["M0", "M1", "M2"]
    assert calls == [(None, [0, 1, 2, 3, 4]), ("M0", [0, 1, 3, 4]), ("M1", [1, 4])]
    assert [subset.tolist() for subset in subsets] == [samples for _, samples in calls]


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [(0.0, [*range(20), *range(200, 220)]), (0.25, [*range(100), *range(200, 220)])],
)
def test_an_empty_or_one_class_set_is_topped_up_with_the_next_lowest_margins(threshold, expected):
    labels, margins = np.arange(400) // 200, (np.arange(400) + 0.5) / 400
    assert guarded_low_margin(labels[:, None], np.arange(400), margins, threshold).tolist() == expected


def test_a_quarter_of_a_complements_epoch_is_hard():
    epoch = with_replay(np.arange(10), np.arange(4000), np.random.default_rng(0))
    assert (epoch < 10).mean() == pytest.approx(0.25, abs=0.01)
    assert len(np.unique(epoch)) > len(epoch) * 0.74
