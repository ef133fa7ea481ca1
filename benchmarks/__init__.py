"""Benchmarks of topicstream and its alternatives."""
