"""Fit the experts: choose their images, run their frozen backbones once, and fit their heads."""
