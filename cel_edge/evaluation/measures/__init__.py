"""From graded answers to the figures of an evaluation."""
