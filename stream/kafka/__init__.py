"""Kafka access shared by the worker and the commands: settings, topics, reading, writing and dead letters."""
