"""Tuning of a taxonomy on a tenant's texts, and diagnostics for its labels."""
