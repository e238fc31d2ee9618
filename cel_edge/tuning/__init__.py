"""Adapt a model to a site's own images without retraining it."""

from .run import Tuning, tune

__all__ = ["Tuning", "tune"]
