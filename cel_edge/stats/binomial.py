"""The binomial distribution, for exact tests and promises without SciPy."""

import math

import numpy as np

from ..arrays import Floats, Indices


def cumulative(trials: int, chance: float) -> Floats:
    """The probability of at most k successes, for k from 0 to `trials`. `chance` is between 0 and 1."""
    successes = np.arange(trials + 1)
    log_factorials = np.concatenate([[0.0], np.log(successes[1:]).cumsum()])
    log_ways = log_factorials[-1] - log_factorials - log_factorials[::-1]
    logs = log_ways + successes * math.log(chance) + (trials - successes) * math.log1p(-chance)
    return np.asarray(np.minimum(np.exp(logs).cumsum(), 1.0))


def fewest_trials(weights: Floats, patients: Indices) -> float:
    """How many independent trials the images are worth if those of one patient always agree."""
    return float(weights.sum() ** 2 / np.square(np.bincount(patients, weights)).sum())
