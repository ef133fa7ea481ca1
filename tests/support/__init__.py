"""Helpers for tests and benchmarks: an Apache Kafka broker, worker processes, an HTTP server and test doubles."""
