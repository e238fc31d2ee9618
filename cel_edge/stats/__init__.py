"""Statistics that allow for several images of one patient, without SciPy."""
