"""How long a model's networks take for one image on one core, without decoding it."""

import time
from collections.abc import Callable
from typing import NamedTuple

from cel_edge.inference.members import Members
from cel_edge.inference.self_test import synthetic_pictures
from cel_edge.model import Model

_ROUNDS = 4  # the first also opens the sessions, and the fastest counts


class Timing(NamedTuple):
    easy: float  # seconds for the primary alone
    hard: float  # and for every member
    exits_early: bool


def time_model(model: Model) -> Timing:
    members = Members(model, "cpu", 1)
    pictures = list(synthetic_pictures(members.size, members.grey)[:1])
    return Timing(
        easy=_seconds(lambda: members.primary(pictures)),
        hard=_seconds(lambda: members.all_logits(pictures)),
        exits_early=model.manifest.alpha is not None,
    )


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
