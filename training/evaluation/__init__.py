"""Evaluate a model on labelled texts, through the same `Classifier` as the worker."""
