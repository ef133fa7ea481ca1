"""The interface that the HTTP server requires of the worker."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

    from topicstream.schemas.taxonomy import Taxonomy
    from topicstream.scorer.classifier import Classifier
    from topicstream.stream.pipeline.live_feed import LiveFeed


class Service(Protocol):
    """The worker's state and scoring thread. The server calls every member on its event loop, so none may block."""

    @property
    def registry(self) -> CollectorRegistry:
        """The Prometheus registry that /metrics exposes."""

    @property
    def classifiers(self) -> Mapping[str, Classifier]:
        """The loaded classifiers by configured model name. The first classifies the Kafka stream."""

    @property
    def live_feed(self) -> LiveFeed:
        """The feed that receives each topic event after the broker has acknowledged it."""

    def get_liveness_problems(self) -> list[str]:
        """Return a message for each reason to restart the worker. An empty list means that it is healthy."""

    def get_readiness_problems(self) -> list[str]:
        """Return a message for each reason that the worker cannot serve. An empty list means that it is ready."""

    def list_tenants(self) -> Iterable[str]:
        """Return the tenants that have a taxonomy."""

    def get_taxonomy(self, tenant: str) -> Taxonomy | None:
        """Return the current taxonomy of `tenant`, or None if it has none."""

    async def run_on_scoring_thread[T](self, function: Callable[[], T], /) -> T:
        """Call the blocking `function` on the Kafka stream's scoring thread, in FIFO order, and return its result.

        The server submits one micro-batch at a time, so a busy stream gets at least every second batch.
        """
