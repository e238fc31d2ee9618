"""Make a model from ONNX classifiers that were exported elsewhere."""

from .description import Network
from .run import Imported, import_networks

__all__ = ["Imported", "Network", "import_networks"]
