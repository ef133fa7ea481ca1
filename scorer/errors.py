"""Scorer exceptions, importable without torch."""

from topicstream.schemas.errors import TopicstreamError


class ScoringError(TopicstreamError):
    """The model failed on valid input, even with a batch size of 1."""
