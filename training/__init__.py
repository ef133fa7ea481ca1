"""Corpus building, model training, baselines and evaluation."""
