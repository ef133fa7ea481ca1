"""Broadcasts the worker's topic events to subscribers without ever blocking the pipeline."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson

MAX_RECENT_EVENTS = 50
MAX_EXCERPT_CHARS = 280


class Subscriber:
    """Accumulates one tenant's topic events between `pop_update` calls: exact counts and the most recent events."""

    def __init__(self) -> None:
        self.updated = asyncio.Event()
        self._event_count = 0
        self._topic_counts: Counter[tuple[str, str]] = Counter()
        self._recent_events: deque[tuple[dict[str, Any], str]] = deque(maxlen=MAX_RECENT_EVENTS)

    def add_event(self, event: dict[str, Any], text: str) -> None:
        self._event_count += 1
        self._topic_counts.update((topic["id"], topic["name"]) for topic in event["topics"])
        excerpt = text if len(text) <= MAX_EXCERPT_CHARS else text[:MAX_EXCERPT_CHARS] + "…"
        self._recent_events.append((event, excerpt))
        self.updated.set()

    def pop_update(self) -> dict[str, Any]:
        """Return the counts and events accumulated since the previous call, and reset them."""
        update = {
            "total": self._event_count,
            "counts": [
                {"id": topic_id, "name": name, "count": count} for (topic_id, name), count in self._topic_counts.items()
            ],
            "recent": [
                {"id": event["id"], "topics": event["topics"], "flags": event["flags"], "excerpt": excerpt}
                for event, excerpt in self._recent_events
            ],
        }
        self._event_count = 0
        self._topic_counts.clear()
        self._recent_events.clear()
        self.updated.clear()
        return update


class LiveFeed:
    """The subscribers of each tenant. Not thread-safe: use it only from the HTTP server's event loop."""

    def __init__(self) -> None:
        self._subscribers: dict[str, set[Subscriber]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._subscribers.values()))

    def publish_event(self, tenant: str, topic_event: bytes, text: str) -> None:
        """Add `topic_event` to the subscribers of `tenant`. With no subscriber, this is one dictionary lookup."""
        if subscribers := self._subscribers.get(tenant):
            event = orjson.loads(topic_event)
            for subscriber in subscribers:
                subscriber.add_event(event, text)

    @contextmanager
    def subscribe(self, tenant: str) -> Iterator[Subscriber]:
        subscriber = Subscriber()
        subscribers = self._subscribers.setdefault(tenant, set())
        subscribers.add(subscriber)
        try:
            yield subscriber
        finally:
            subscribers.remove(subscriber)
            if not subscribers:
                del self._subscribers[tenant]
