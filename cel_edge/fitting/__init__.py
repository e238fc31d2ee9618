"""Score labelled images once, and fit a calibration on the scores."""
