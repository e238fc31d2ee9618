import numpy as np
import pytest
from scipy.stats import binomtest

from cel_edge.stats.sign_test import compare


@pytest.mark.parametrize(
    ("mended", "made", "words"), [(12, 2, "helped"), (2, 12, "did harm"), (5, 3, "no difference")]
)
def test_lone_images_get_mcnemars_exact_test(mended, made, words):
    before = np.array([False] * mended + [True] * made + [True, False] * 20)
    after = np.array([True] * mended + [False] * made + [True, False] * 20)
    result = compare(before, after, np.arange(len(before)))
    assert (result.mended, result.made) == (mended, made)
    assert result.p_value == pytest.approx(binomtest(mended, mended + made).pvalue)
    assert words in result.verdict


def test_many_images_of_one_patient_are_one_piece_of_evidence():
    result = compare(np.zeros(30, bool), np.ones(30, bool), np.arange(30) // 15)
    assert (result.mended, result.p_value) == (30, pytest.approx(0.5))
