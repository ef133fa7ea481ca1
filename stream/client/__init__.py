"""Kafka clients that the commands use: replaying dead letters and sampling recent texts."""
