from collections import Counter

import msgspec
import numpy as np
import pytest

from cel_edge import DataError
from cel_edge.datasets import Sample, Survey
from cel_edge.datasets.held_out import record_held_out
from cel_edge.model import read_model
from cel_edge.model.manifest import Training
from cel_edge.quantizing.selection import select


@pytest.fixture
def model(handmade):
    return read_model(handmade)


def found(train, test=0, per_patient=3, right_every=2):
    """Images named by number, of which the last `test` are the test split."""
    rows = range(train + test)
    samples = [
        Sample(str(n), "", "left" if n % right_every else "right", "train" if n < train else "test")
        for n in rows
    ]
    patients = np.array(rows) // per_patient
    return Survey(
        samples, [bytes([n % 251, n // 251]) for n in rows], [], patients, patients, patients, 8, False
    )


def numbers(samples):
    return {int(sample.name) for sample in samples}


def test_patients_stay_on_one_side(model):
    chosen = select(model, found(300))
    assert (len(chosen.calibration), len(chosen.judged)) == pytest.approx((100, 200), abs=3)
    assert not {n // 3 for n in numbers(chosen.calibration)} & {n // 3 for n in numbers(chosen.judged)}
    assert chosen.shortfall is None


def test_the_test_split_judges_and_its_patients_are_not_calibrated_on(model):
    chosen = select(model, found(100, 120))
    assert numbers(chosen.judged) == set(range(100, 220))
    assert numbers(chosen.calibration) == set(range(99))


def test_a_small_test_split_is_topped_up(model):
    chosen = select(model, found(300, 12))
    assert numbers(chosen.judged) > set(range(300, 312))
    assert chosen.shortfall is None


def test_its_own_training_set_judges_only_where_it_was_held_out(model):
    survey = found(900, right_every=10)
    mark, held_out = record_held_out(survey, np.arange(120))
    training = Training(fingerprint=mark, held_out=held_out, run=mark, subsets=())
    chosen = select(model.changed(msgspec.structs.replace(model.manifest, training=training), {}), survey)
    assert numbers(chosen.judged) == set(range(120))
    assert Counter(sample.label for sample in chosen.calibration) == {"right": 78, "left": 256 - 78}


@pytest.mark.parametrize(
    ("survey", "cause"),
    [
        (found(120), "too few"),
        (found(600, per_patient=20), "too few"),
        (found(300, right_every=1), "of left"),
    ],
)
def test_shortfalls(model, survey, cause):
    assert cause in select(model, survey).shortfall


def test_the_test_split_cannot_make_up_for_calibration_images(model):
    with pytest.raises(DataError, match="only 6 images"):
        select(model, found(6, 300))
