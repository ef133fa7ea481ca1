"""Confidence: the calibrated probability that a label is correct, given the scores of the whole taxonomy."""
