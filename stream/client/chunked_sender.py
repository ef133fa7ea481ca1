"""Sends the records of an input file in chunks, and tracks which lines the broker has acknowledged."""

from collections.abc import Callable
from concurrent.futures import Future

from topicstream.stream.kafka.writer import WriterRecord

_MAX_CHUNK_BYTES = 4 * 2**20

_OffsetsFuture = Future[list[int | None]]


class ChunkedSender:
    """Buffers one chunk of records while the previous chunk is in flight.

    `write_records` starts a write and returns a future of each record's offset, which is None if the record is too
    large. `on_error` receives the line number and an error message for each such record.
    """

    def __init__(
        self, write_records: Callable[[list[WriterRecord]], _OffsetsFuture], on_error: Callable[[int, str], None]
    ) -> None:
        self.sent_count = 0
        self._write_records = write_records
        self._on_error = on_error
        self._line_numbers: list[int] = []
        self._records: list[WriterRecord] = []
        self._chunk_bytes = 0
        self._in_flight: tuple[list[int], _OffsetsFuture] | None = None

    @property
    def first_unacknowledged_line(self) -> int | None:
        line_numbers = self._in_flight[0] if self._in_flight else self._line_numbers
        return line_numbers[0] if line_numbers else None

    def add_record(self, line_number: int, record: WriterRecord) -> None:
        self._line_numbers.append(line_number)
        self._records.append(record)
        self._chunk_bytes += len(record.value or b"")
        if self._chunk_bytes >= _MAX_CHUNK_BYTES:
            self._submit_chunk()

    def flush(self) -> None:
        """Send the buffered records, and wait until the broker has acknowledged or rejected every record."""
        self._submit_chunk()
        self._wait_for_acknowledgements()

    def _submit_chunk(self) -> None:
        self._wait_for_acknowledgements()
        if self._records:
            self._in_flight = self._line_numbers, self._write_records(self._records)
            self._line_numbers, self._records, self._chunk_bytes = [], [], 0

    def _wait_for_acknowledgements(self) -> None:
        if self._in_flight:
            line_numbers, future = self._in_flight
            for line_number, offset in zip(line_numbers, future.result(), strict=True):
                if offset is None:
                    self._on_error(line_number, "The event is larger than the topic's max.message.bytes.")
                else:
                    self.sent_count += 1
            self._in_flight = None
