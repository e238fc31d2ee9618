import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cel_edge import SettingError
from cel_edge.evaluation.columns import divide
from cel_edge.evaluation.measures.positive import find_positive

AGES = [str(age) for age in range(20, 81)]
BANDS = ["under 40", "40 to under 50", "50 to under 60", "60 and over"]


def named(column, cells):
    division = divide(column, cells)
    return [division.values[at] for at in division.subgroup]


def test_ages_fall_in_round_bands_in_their_order():
    assert divide("Age", AGES[::-1]).values == BANDS
    assert named("Age", AGES) == list(np.repeat(BANDS, (20, 10, 10, 21)))


@pytest.mark.parametrize(
    ("cell", "subgroup"),
    [
        ("058Y", BANDS[2]),
        ("058M", BANDS[0]),
        ("49,5", BANDS[1]),
        (" 45 years", BANDS[1]),
        ("90+", BANDS[3]),
        ("1,045", BANDS[3]),
        ("", "(blank)"),
        ("unknown", "unknown"),
        ("nan", "nan"),
    ],
)
def test_numbers_as_people_write_them(cell, subgroup):
    assert named("Age", [cell, *AGES * 9, "40", "40", "60", "60"])[0] == subgroup


def test_spellings_of_one_value_are_one_subgroup():
    assert named("View", ["PA", "ap ", "AP", "AP"]) == ["PA", "AP", "AP", "AP"]
    assert named("Grade", ["1", "1.0", "1", "2"]) == ["1", "1", "1", "2"]


def test_codes_are_not_banded():
    codes = [str(code) for code in range(1, 13)]
    assert divide("Site_ID", codes).values == codes


def test_too_many_values_are_refused():
    with pytest.raises(SettingError, match="61 subgroups"):
        divide("Patient ID", AGES)


@given(
    st.lists(st.integers(-(10**6), 10**6), min_size=7, unique=True),
    st.sampled_from([1, 1000]),
    st.integers(0, 60),
)
def test_bands_keep_the_order_and_always_divide(integers, scale, repeats):
    numbers = np.array(integers + integers[:1] * repeats) / scale
    division = divide("Weight", [f"{number:.3f}" for number in numbers])
    assert 2 <= len(division.values) <= 4
    assert (np.diff(division.subgroup[np.argsort(numbers)]) >= 0).all()


@pytest.mark.parametrize(
    ("classes", "name"),
    [
        (("NORMAL", "PNEUMONIA"), "PNEUMONIA"),
        (("abnormal", "normal"), "abnormal"),
        (("Normal", "Not normal"), "Not normal"),
        (("0_healthy", "1_tb"), "1_tb"),
        (("COVID", "non-COVID"), "COVID"),
        (("DR", "No_DR"), "DR"),
        (("benign", "melanoma"), "melanoma"),
        (("0", "1"), "1"),
        (("clear", "Positive"), "Positive"),
        (("benign", "malignant", "normal"), "not normal"),
        (("Effusion", "No Finding"), "Effusion"),
        (("cat", "dog"), None),
        (("0", "1", "2"), None),
        (("normal left", "normal right", "otitis"), None),
        (("adenoma", "non-small cell", "small cell"), None),
        (("-", "?"), None),
    ],
)
def test_the_positive_class_is_found_where_the_names_make_it_plain(classes, name):
    found = find_positive(classes, None)
    assert (found and found.name) == name


def test_a_given_positive_class_wins_and_must_exist():
    assert find_positive(("NORMAL", "PNEUMONIA"), "normal").classes == (0,)
    with pytest.raises(SettingError, match="only NORMAL, PNEUMONIA"):
        find_positive(("NORMAL", "PNEUMONIA"), "tb")
