"""Classify files and folders into rows."""

from .run import predict_files

__all__ = ["predict_files"]
