"""An expert's head, and the choice of its images, against scikit-learn and plain counting."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from cel_edge.training.experts import head
from cel_edge.training.experts.selection import choose_images
from cel_edge.training.targets import Targets


def clouds(labels, width, spread, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(9).normal(size=(labels.max() + 1, width))
    return (centres[labels] + spread * rng.normal(size=(len(labels), width))).astype(np.float32)


def centred(logits):
    return logits - logits.mean(axis=-1, keepdims=True)


@pytest.mark.parametrize("width", [20, 300])
def test_the_head_is_a_balanced_logistic_regression(monkeypatch, width):
    monkeypatch.setattr(head, "_PENALTIES", (0.5,))
    monkeypatch.setattr(Targets, "temperatures", lambda self, logits: np.ones(self.outputs))
    labels = np.repeat([0, 1, 2], [80, 30, 10])
    features = clouds(labels, width, 3.0)
    emphasis = np.tile([1.0, 3.0], 60)
    fitted, _ = head.fit_head(features, Targets(labels[:, None], 3), emphasis, np.arange(120))

    inputs = scale(features.astype(float)) / np.sqrt(width)
    weights = emphasis / 2 * (40 / np.bincount(labels))[labels]
    theirs = LogisticRegression(C=2, tol=1e-8, max_iter=1000).fit(inputs, labels, sample_weight=weights)
    ours = fitted(torch.from_numpy(features)).numpy()
    np.testing.assert_allclose(centred(ours), centred(theirs.decision_function(inputs)), atol=0.05)


def test_out_of_fold_answers_know_nothing_of_their_own_patient():
    """Each patient has four nearly equal images and a label by chance, which only a leak could predict."""
    patients = np.arange(400) // 4
    labels = np.random.default_rng(0).integers(2, size=100)[patients]
    features = clouds(patients, 200, 0.05)
    targets = Targets(labels[:, None], 2)
    _, honest = head.fit_head(features, targets, np.ones(400), patients)
    _, leaking = head.fit_head(features, targets, np.ones(400), np.arange(400))
    assert np.mean(honest.argmax(axis=1) == labels) < 0.65
    assert np.mean(leaking.argmax(axis=1) == labels) > 0.95


def test_each_finding_learns_from_its_own_known_answers():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 10)).astype(np.float32)
    truth = (features[:, :2] > [0.0, 1.0]).astype(int)
    given = truth.copy()
    given[features[:, 5] > 0, 0] = -1  # read as absent, these would teach the head that feature 5 matters
    fitted, _ = head.fit_head(features, Targets(given, 2), np.ones(300), np.arange(300))
    said = fitted(torch.from_numpy(features)).view(300, 2, 2).argmax(dim=2).numpy()
    assert (said == truth).mean(axis=0).min() > 0.92


def test_a_head_that_starts_from_another_keeps_what_its_few_images_do_not_show():
    labels = np.arange(600) % 2
    features = clouds(labels, 200, 6.0)
    targets = Targets(labels[:, None], 2)
    old, _ = head.fit_head(features[:400], targets[np.arange(400)], np.ones(400), np.arange(400))
    few = np.arange(400, 420)

    def accuracy(start):
        fitted, _ = head.fit_head(features[few], targets[few], np.ones(20), few, start)
        return np.mean(fitted(torch.from_numpy(features[420:])).argmax(dim=1).numpy() == labels[420:])

    assert accuracy(old) > accuracy(None) + 0.08


def test_a_large_set_gives_its_rare_classes_its_small_sites_and_its_hardest_images():
    labels = np.repeat([0, 1, 0], [3000, 40, 60])
    sites = np.repeat([0, 1], [3040, 60])
    ease = np.random.default_rng(0).random(3100)
    chosen = choose_images(Targets(labels[:, None], 2), sites, ease, 500, seed=0)
    assert len(set(chosen)) == 500
    assert set(chosen) >= set(range(3000, 3100))
    assert set(chosen) >= set(np.argsort(ease[:3000])[:90])
    assert np.mean(ease[chosen[:400]] > 0.5) > 0.3


def rare_and_common(rare_is_alike):
    """Features, and two findings: a common one, and a rare one that shows in the same or other features."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(6000, 120)).astype(np.float32)
    common = features[:, :60].sum(axis=1) / 60**0.5
    rare = common if rare_is_alike else features[:, 60:].sum(axis=1) / 60**0.5
    noise = rng.normal(size=(2, 6000))
    return features, np.stack([common + 0.3 * noise[0] > 0, rare + noise[1] > 2.6], axis=1).astype(np.intp)


@pytest.mark.parametrize(("alike", "least_gain"), [(True, 0.03), (False, -0.02)])
def test_a_rare_finding_borrows_from_one_that_looks_alike_and_from_no_other(alike, least_gain):
    features, values = rare_and_common(alike)

    def rare_auc(columns):
        fitted, _ = head.fit_head(
            features[:400], Targets(values[:400, columns], 2), np.ones(400), np.arange(400)
        )
        logits = fitted(torch.from_numpy(features[400:])).numpy()
        return roc_auc_score(values[400:, 1], logits[:, -1] - logits[:, -2])

    assert rare_auc([0, 1]) - rare_auc([1]) > least_gain
