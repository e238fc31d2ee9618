"""A model: its folder, its manifest, and the arithmetic from logits to a status."""

from .folder import CARD, MANIFEST, Model, check_destination, read_model, sha256, shipped_models, write_model

__all__ = [
    "CARD",
    "MANIFEST",
    "Model",
    "check_destination",
    "read_model",
    "sha256",
    "shipped_models",
    "write_model",
]
