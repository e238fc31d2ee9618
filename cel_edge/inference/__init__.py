"""Run a model on images. With `model` and `images`, this is what a device runs."""
