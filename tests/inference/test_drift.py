from types import SimpleNamespace

import numpy as np
import pytest

from cel_edge import DriftMonitor, Prediction
from cel_edge.model.manifest import Checks

CHECKS = Checks(unusual_from=0.85, usual_distance=0.6, spread=0.2)


def ever_drifts(distances, checks=CHECKS):
    monitor = DriftMonitor(SimpleNamespace(model=SimpleNamespace(manifest=SimpleNamespace(checks=checks))))
    for distance in distances:
        status = "error" if distance is None else "unfamiliar" if distance > 1 else "ok"
        monitor.add(Prediction(path=None, status=status, model="m", distance=distance))
        if monitor.drifted:
            return True
    return False


def own(count, shift=0.0):
    return (0.6 * np.exp(0.2 * np.random.default_rng(0).normal(shift, 1, count))).tolist()


def test_a_long_run_of_the_models_own_images_with_a_few_blanks_does_not_drift():
    assert not ever_drifts([*own(20), 50.0, None, *own(3000, shift=0.3), 50.0, 50.0])


def test_a_shift_shows_although_no_single_image_is_unfamiliar():
    assert ever_drifts([*own(500), *[0.83] * 50])


@pytest.mark.parametrize(("unfamiliar", "expected"), [(2, False), (8, True)])
def test_a_model_without_a_usual_distance_goes_by_most_images_being_unfamiliar(unfamiliar, expected):
    assert ever_drifts([0.9] * 5 + [1.5] * unfamiliar, checks=None) == expected
