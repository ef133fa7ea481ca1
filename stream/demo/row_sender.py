"""Flow control for the demo: sends rows through the worker without exceeding the embedded broker's retention."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Protocol

import orjson
from anyio.from_thread import BlockingPortal

from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.events import Topic, serialize_text_event
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.demo.broker import RETAINED_BYTES
from topicstream.stream.demo.service import Demo, Outcome

DEFAULT_TENANT = "demo"

_MAX_IN_FLIGHT_CHUNKS = 3
_MAX_CHUNK_BYTES = RETAINED_BYTES // (_MAX_IN_FLIGHT_CHUNKS + 1)
_LARGE_EVENT_BYTES = 2**19
_MAX_SHARED_TAXONOMY_BYTES = 2 * 2**20  # two consecutive taxonomies of this size fit in RETAINED_BYTES
_INITIAL_CHUNK_ROWS = 8  # doubled after each chunk, so that the first results of a slow model appear early
_MAX_CHUNK_ROWS = 512
_RESULT_OVERHEAD_BYTES = 500  # a topic event's headers and fixed fields
_MAX_RECENT_EVENTS = 50


class InputRow(Protocol):
    line_number: int
    id: str
    text: str
    tenant: str | None
    metadata: Any


class RowSender:
    """Sends rows to `demo`, whose coroutines run on `portal`, and reports each row's outcome.

    `write_events` receives (topic event, input text) pairs in input order. `on_error` receives the line number and an
    error message for each row that produces no topic event, and `error_count` counts those rows.
    """

    def __init__(
        self,
        portal: BlockingPortal,
        demo: Demo,
        write_events: Callable[[Sequence[tuple[bytes, str]]], None],
        on_error: Callable[[int, str], None],
    ) -> None:
        self.recent_events: deque[bytes] = deque(maxlen=_MAX_RECENT_EVENTS)
        self.error_count = 0
        self._portal = portal
        self._demo = demo
        self._write_events = write_events
        self._on_error = on_error
        self._known_tenants: set[str] = set()
        self._pending_taxonomies: dict[str, Taxonomy] = {}
        self._chunk: list[tuple[InputRow, bytes]] = []
        self._chunk_bytes = 0
        self._chunk_row_limit = _INITIAL_CHUNK_ROWS
        self._in_flight: deque[tuple[list[InputRow], Future[list[Outcome]]]] = deque()

    def put_taxonomies(self, taxonomies: Mapping[str, Taxonomy]) -> None:
        self._portal.call(self._demo.put_taxonomies, taxonomies)
        self._known_tenants.update(taxonomies)

    def replace_taxonomy(self, tenant: str, taxonomy: Taxonomy) -> None:
        """Put `taxonomy` and wait until the worker uses it: the worker uses the old version until it is compiled."""
        self.put_taxonomies({tenant: taxonomy})
        while isinstance(outcome := self.tag_event(_build_probe_event(tenant)), bytes):
            if orjson.loads(outcome)["taxonomy_version"] == taxonomy.version:
                return

    def send_rows(self, rows: Iterable[InputRow], default_taxonomy: Taxonomy) -> None:
        """Send `rows` and wait for their outcomes. A tenant that has no taxonomy is assigned `default_taxonomy`."""
        result_bytes = _estimate_max_result_bytes(default_taxonomy)
        taxonomy_bytes = len(default_taxonomy.to_json())
        for row in rows:
            tenant = row.tenant or DEFAULT_TENANT
            try:
                event = serialize_text_event(row.id, tenant, row.text, row.metadata)
            except InvalidInputError as error:
                self._report_error(row, str(error))
                continue
            if tenant not in self._known_tenants:
                self._add_tenant(tenant, default_taxonomy, taxonomy_bytes)
            self._add_event(row, event, len(event) + result_bytes)
        self.flush()

    def flush(self) -> None:
        """Send the buffered rows, and wait for the outcome of every row."""
        self._submit_chunk()
        while self._in_flight:
            self._report_oldest_chunk()

    def tag_event(self, event: bytes) -> Outcome:
        """Send one text event and return its outcome, without calling `write_events` or `on_error`."""
        return self._portal.call(self._demo.tag_events, [event])[0]

    def _add_tenant(self, tenant: str, taxonomy: Taxonomy, taxonomy_bytes: int) -> None:
        if self._known_tenants and taxonomy_bytes > _MAX_SHARED_TAXONOMY_BYTES:
            self.flush()
            raise InvalidInputError(
                "too_large",
                f"The taxonomy has {taxonomy_bytes:,} bytes. The demo's broker supports a taxonomy of over "
                f"{_MAX_SHARED_TAXONOMY_BYTES:,} bytes for only one tenant.",
            )
        if self._chunk_bytes + taxonomy_bytes > _MAX_CHUNK_BYTES:
            self._submit_chunk()
        self._known_tenants.add(tenant)
        self._pending_taxonomies[tenant] = taxonomy
        self._chunk_bytes += taxonomy_bytes

    def _add_event(self, row: InputRow, event: bytes, size_bytes: int) -> None:
        if size_bytes > _LARGE_EVENT_BYTES:
            self.flush()
            probe_event = _build_probe_event(row.tenant or DEFAULT_TENANT)
            self._report_outcomes([row], self._portal.call(self._demo.tag_large_event, event, probe_event))
            return
        if self._chunk_bytes + size_bytes > _MAX_CHUNK_BYTES or len(self._chunk) >= self._chunk_row_limit:
            self._submit_chunk()
        self._chunk.append((row, event))
        self._chunk_bytes += size_bytes

    def _submit_chunk(self) -> None:
        if self._pending_taxonomies:
            self.put_taxonomies(self._pending_taxonomies)
        self._chunk_bytes, self._pending_taxonomies = 0, {}
        if not self._chunk:
            return
        if len(self._in_flight) == _MAX_IN_FLIGHT_CHUNKS:
            self._report_oldest_chunk()
        events = [event for _, event in self._chunk]
        future = self._portal.start_task_soon(self._demo.tag_events, events)
        self._in_flight.append(([row for row, _ in self._chunk], future))
        self.recent_events.extend(events)
        self._chunk = []
        self._chunk_row_limit = min(2 * self._chunk_row_limit, _MAX_CHUNK_ROWS)

    def _report_oldest_chunk(self) -> None:
        rows, future = self._in_flight.popleft()
        self._report_outcomes(rows, future.result())

    def _report_outcomes(self, rows: list[InputRow], outcomes: list[Outcome]) -> None:
        pairs = list(zip(rows, outcomes, strict=True))
        self._write_events([(outcome, row.text) for row, outcome in pairs if isinstance(outcome, bytes)])
        for row, outcome in pairs:
            if not isinstance(outcome, bytes):
                self._report_error(row, outcome.message)

    def _report_error(self, row: InputRow, message: str) -> None:
        self.error_count += 1
        self._on_error(row.line_number, message)


def _build_probe_event(tenant: str) -> bytes:
    return serialize_text_event("probe", tenant, "A probe event from the demo.")


def _estimate_max_result_bytes(taxonomy: Taxonomy) -> int:
    """Estimate the largest topic event for `taxonomy`, excluding the fields copied from the text event."""
    topic_sizes = (
        len(orjson.dumps(Topic(label.id, label.name, 1 / 3, list(taxonomy.paths[label.id]), 1 / 3)))
        for label in taxonomy.labels
    )
    return _RESULT_OVERHEAD_BYTES + sum(sorted(topic_sizes)[-taxonomy.max_topics :])
