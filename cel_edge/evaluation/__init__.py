"""Measure a model on a labelled set, and write the report."""

from ..stats.intervals import Estimate
from .results import Evaluation
from .run import evaluate

__all__ = ["Estimate", "Evaluation", "evaluate"]
