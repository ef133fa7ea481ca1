"""Readers for text files and taxonomy files."""
