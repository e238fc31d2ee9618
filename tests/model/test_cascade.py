from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from cel_edge.model.cascade import Cascade, exact_alpha, margin, run_cascades


@st.composite
def weights(draw):
    first = draw(st.floats(0.501, 0.999))
    rest = np.array(draw(st.lists(st.floats(0.01, 1), min_size=1, max_size=4)))
    return (first, *(rest / rest.sum() * (1 - first)).tolist())


def exact(weights, classes):
    return Cascade(weights, (1.0,) * len(weights), (0.0,) * classes, exact_alpha(weights))


def labels(cascade, logits):
    return cascade.replay(logits).probabilities.argmax(axis=1)


def against_the_primary(gaps, members, classes):
    """A primary that prefers class 1 by each gap, and complements that put everything on class 0."""
    probabilities = np.full((members, len(gaps), classes), 1e-300)
    probabilities[0, :, 1], probabilities[0, :, 0] = (1 + gaps) / 2, (1 - gaps) / 2
    probabilities[1:, :, 0] = 1
    return np.log(probabilities)


@settings(max_examples=200)
@given(weights(), st.integers(2, 6), st.floats(0.1, 30), st.integers(0, 2**32 - 1))
def test_an_early_exit_has_the_label_of_the_full_sum(weights, classes, scale, seed):
    rng = np.random.default_rng(seed)
    cascade = replace(
        exact(weights, classes),
        temperatures=tuple(rng.uniform(0.3, 3, len(weights))),
        offset=tuple(rng.normal(size=classes)),
    )
    logits = rng.normal(0, scale, (len(weights), 200, classes)).astype(np.float32)
    members = zip(weights, cascade.temperatures, logits.astype(float), strict=True)
    full = sum(weight * softmax(z / t + cascade.offset, axis=1) for weight, t, z in members)
    outcome = cascade.replay(logits)
    assert cascade.exact
    assert np.array_equal(outcome.probabilities.argmax(axis=1), full.argmax(axis=1))
    np.testing.assert_allclose(
        outcome.probabilities[~outcome.early_exit], full[~outcome.early_exit], atol=1e-12
    )


@given(weights(), st.integers(2, 5))
def test_the_boundary_holds_against_the_worst_complements_and_is_tight(weights, classes):
    cascade = exact(weights, classes)
    steps = np.array([-1e-4, -1e-6, -1e-9, -1e-15, 0, 1e-15, 1e-9, 1e-6])
    logits = against_the_primary(cascade.alpha + steps, len(weights), classes)
    full = labels(replace(cascade, alpha=None), logits)
    assert np.array_equal(labels(cascade, logits), full)
    assert cascade.replay(logits).early_exit[[2, -2]].tolist() == [False, True]
    lower = replace(cascade, alpha=cascade.alpha - 2e-4)
    assert not lower.exact
    assert labels(lower, logits)[0] != full[0]


def test_a_margin_equal_to_alpha_exits_without_asking():
    logits = np.log([[0.75, 0.25]])
    cascade = exact((0.8, 0.2), 2)
    at_margin = replace(cascade, alpha=float(margin(cascade.probabilities(0, logits))[0]))
    (outcome,) = run_cascades([at_margin], logits, lambda hard: pytest.fail("the complements were asked"))
    np.testing.assert_allclose(outcome.probabilities, [[0.75, 0.25]])


@pytest.mark.parametrize(
    ("weights", "alpha"),
    [((0.5, 0.5), None), ((1 / 3,) * 3, None), ((0.8, 0.1, 0.1), 0.250001), ((1.0,), 1e-6)],
)
def test_exact_alpha(weights, alpha):
    assert exact_alpha(weights) == pytest.approx(alpha, abs=1e-12)
