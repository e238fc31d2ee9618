"""Predictive values at a prevalence other than that of the images."""

import math

from .intervals import Estimate


def predictive_value(true_rate: Estimate, false_rate: Estimate, prevalence: float) -> Estimate | None:
    """The chance that an answer is right, by Bayes' rule. None if the answer is never given.

    The answer is given to `true_rate` of the images that it is right for, which are `prevalence` of all
    images, and to `false_rate` of the others.
    """
    rest = 1 - prevalence
    right = prevalence * true_rate.value
    wrong = rest * false_rate.value
    if right + wrong == 0:
        return None
    least_right = prevalence * _lowest_ratio(true_rate, false_rate)
    least_wrong = rest * _lowest_ratio(false_rate, true_rate)
    low = least_right / (least_right + rest)
    high = prevalence / (prevalence + least_wrong)
    return Estimate(right / (right + wrong), low, high)


def _lowest_ratio(top: Estimate, bottom: Estimate) -> float:
    """The lower end of the ratio of two independent shares, from their own intervals.

    It is the ratio r at which the interval of top − r × bottom just reaches 0. Unlike an interval of the
    logarithm, it exists where a share is 0.
    """
    product = top.value * bottom.value
    top_term = top.value**2 - (top.value - top.low) ** 2
    bottom_term = bottom.value**2 - (bottom.high - bottom.value) ** 2
    if top_term <= 0:
        return 0.0
    return top_term / (product + math.sqrt(max(product**2 - top_term * bottom_term, 0.0)))
