"""Calibrate an exported model, and describe it."""
