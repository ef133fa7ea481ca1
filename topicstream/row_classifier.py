"""Classifies a stream of rows in batches, and emits their topic events in input order."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

from topicstream.files.texts import Row
from topicstream.schemas.events import Result, serialize_topic_event
from topicstream.schemas.taxonomy import Taxonomy

if TYPE_CHECKING:
    from topicstream.scorer.classifier import Classifier

WriteEvents = Callable[[Sequence[tuple[bytes, str]]], None]
"""Receives (serialized topic event, input text) pairs."""

# In micro-batches. Given several in one call, the classifier tokenizes the next while it scores the current one.
_MAX_BATCH_COST = 8
_MAX_BATCH_ROWS = 2**14
_MAX_BATCH_CHARS = 2**24
# A full batch of at least this many rows is scored on a thread while the next batch is read. With fewer rows, reading
# takes negligible time compared with scoring, and a background thread would only delay Ctrl-C.
_MIN_BACKGROUND_ROWS = 64


class RowClassifier:
    """Buffers rows until the batch is full or the input is idle. The model is loaded on first use."""

    _write_events: WriteEvents

    def __init__(self, model: str, device: str, taxonomy: Taxonomy) -> None:
        self._model = model
        self._device = device
        self._taxonomy = taxonomy
        self._batch: list[Row] = []
        self._batch_cost = 0.0
        self._batch_char_count = 0
        self._executor = ThreadPoolExecutor(1, "scoring")
        self._in_flight: tuple[list[Row], Future[list[Result]]] | None = None

    @cached_property
    def _classifier(self) -> "Classifier":
        from topicstream.scorer.classifier import Classifier

        return Classifier(self._model, self._device)

    def prepare_model(self) -> None:
        """Load the model and compile the taxonomy, unless that is already done."""
        self._classifier.prepare(self._taxonomy)

    def classify_rows(self, rows: Iterable[Row], write_events: WriteEvents) -> None:
        """Pass the topic event of every row in `rows` to `write_events`, one batch per call."""
        self._write_events = write_events
        for row in rows:
            self._add_row(row)
        self._flush()

    def handle_idle_input(self) -> None:
        """Emit the results of all buffered rows. Call this before a read blocks."""
        self.prepare_model()  # before the first row arrives, so that its latency excludes loading the model
        self._flush()

    def _add_row(self, row: Row) -> None:
        self._batch.append(row)
        self._batch_cost += self._classifier.estimate_cost(row.text, self._taxonomy)
        self._batch_char_count += len(row.text)
        if (
            self._batch_cost >= _MAX_BATCH_COST
            or len(self._batch) >= _MAX_BATCH_ROWS
            or self._batch_char_count >= _MAX_BATCH_CHARS
        ):
            if len(self._batch) >= _MIN_BACKGROUND_ROWS:
                rows = self._pop_batch()
                future = self._executor.submit(self._classify_batch, rows)
                self._write_in_flight_batch()
                self._in_flight = rows, future
            else:
                self._flush()

    def _flush(self) -> None:
        self._write_in_flight_batch()
        if rows := self._pop_batch():
            self._write_results(rows, self._classify_batch(rows))

    def _pop_batch(self) -> list[Row]:
        rows = self._batch
        self._batch, self._batch_cost, self._batch_char_count = [], 0.0, 0
        return rows

    def _write_in_flight_batch(self) -> None:
        if self._in_flight:
            rows, future = self._in_flight
            self._write_results(rows, future.result())
            self._in_flight = None

    def _classify_batch(self, rows: list[Row]) -> list[Result]:
        return self._classifier.classify([row.text for row in rows], self._taxonomy)

    def _write_results(self, rows: list[Row], results: list[Result]) -> None:
        pairs = zip(rows, results, strict=True)
        self._write_events(
            [(serialize_topic_event(row.id, row.tenant, result, row.metadata), row.text) for row, result in pairs]
        )
