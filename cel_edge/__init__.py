"""Run a Complementary Ensemble with ONNX Runtime."""

from pathlib import Path

from .errors import (
    CelEdgeError,
    DataError,
    DeviceError,
    ImageError,
    MissingExtraError,
    ModelError,
    OutputError,
    SettingError,
    TrainingError,
    VideoError,
)
from .images import find_images
from .inference.classifier import Classifier
from .inference.drift import DriftMonitor
from .inference.exam import Exam
from .inference.prediction import Finding, Prediction
from .inference.steadier import Steadier

__all__ = [
    "CelEdgeError",
    "Classifier",
    "DataError",
    "DeviceError",
    "DriftMonitor",
    "Exam",
    "Finding",
    "ImageError",
    "MissingExtraError",
    "ModelError",
    "OutputError",
    "Prediction",
    "SettingError",
    "Steadier",
    "TrainingError",
    "VideoError",
    "find_images",
]

# An install puts `models` and `training` inside this package. In a clone they lie beside it, and Python
# started there imports the clone in place of the install.
_CLONE = Path(__file__).parent.parent
if (_CLONE / "pyproject.toml").is_file() and (_CLONE / "training" / "algorithm.py").is_file():
    __path__.append(str(_CLONE))
