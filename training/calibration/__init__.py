"""Fitting of a model's calibrator. `fitting.py` shows the steps in order."""
