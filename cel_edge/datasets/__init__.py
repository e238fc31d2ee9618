"""Read a labelled set, audit it for leaks, and split it."""

from .audit import Audit
from .classes import class_indices, match_classes
from .findings import targets
from .fingerprints import digest, fingerprint
from .preparation import TrainingSet, prepare_training
from .reader import read_for_model, read_labelled
from .samples import Sample, Split
from .settings import DataKeywords, DataSettings
from .sites import read_sets
from .splitter import split_off
from .survey_images import Survey, survey

__all__ = [
    "Audit",
    "DataKeywords",
    "DataSettings",
    "Sample",
    "Split",
    "Survey",
    "TrainingSet",
    "class_indices",
    "digest",
    "fingerprint",
    "match_classes",
    "prepare_training",
    "read_for_model",
    "read_labelled",
    "read_sets",
    "split_off",
    "survey",
    "targets",
]
