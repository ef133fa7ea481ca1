"""The Kafka service: the worker, its HTTP server and the command-line clients."""

ENV_PREFIX = "TOPICSTREAM_"
