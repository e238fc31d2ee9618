"""Start a run from a model that was trained before."""
