"""Patches aiokafka to read records whose header name is not valid UTF-8.

Kafka accepts such a record, and aiokafka then raises UnicodeDecodeError on every fetch of its partition. It has no hook
for header decoding. With this patch aiokafka's native parser still reads every batch, and only a batch on which it
raises is parsed again in Python, with invalid bytes replaced by U+FFFD.
"""

from collections.abc import Iterator
from typing import Any, Self, override

from aiokafka import ConsumerRecord
from aiokafka.consumer import fetcher
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords, _MemoryRecordsPy


def patch_header_decoding() -> None:
    """Install the patch for every aiokafka consumer in the process. Idempotent."""
    fetcher.MemoryRecords = _RetainingMemoryRecords
    fetcher.PartitionRecords = _FallbackPartitionRecords


class _RetainingMemoryRecords:
    """aiokafka's native batch splitter, plus its input `data`, which the native class does not expose."""

    def __init__(self, data: bytes) -> None:
        native_records = MemoryRecords(data)
        self.data = data
        self.has_next = native_records.has_next
        self.next_batch = native_records.next_batch
        self.size_in_bytes = native_records.size_in_bytes


class _FallbackPartitionRecords(PartitionRecords):  # type: ignore[misc]
    _records: Any

    @override
    def _unpack_records(self) -> Iterator[ConsumerRecord]:
        native_records = self._records
        raw_batches = _iterate_raw_batches(native_records.data)  # a generator: it runs only after an error
        while True:
            try:
                yield from super()._unpack_records()
                return
            except UnicodeDecodeError:
                failed_batch = next(data for data, next_offset in raw_batches if next_offset > self.next_fetch_offset)
            # The base method skips offsets below `next_fetch_offset`, so no record of this batch is yielded twice.
            self._records = _LossyMemoryRecords(failed_batch)
            yield from super()._unpack_records()
            self._records = native_records  # already positioned after the failed batch


def _iterate_raw_batches(data: bytes) -> Iterator[tuple[memoryview, int]]:
    """Yield the bytes of each record batch in `data`, and the offset that follows its last record."""
    memory_records = _MemoryRecordsPy(data)
    while memory_records.has_next():
        raw_batch = memory_records._next_slice
        yield raw_batch, memory_records.next_batch().next_offset


class _LossyMemoryRecords(_MemoryRecordsPy):  # type: ignore[misc]
    @override
    def next_batch(self) -> "_LossyRecordBatch":
        batch = _LossyRecordBatch(self._next_slice)
        super().next_batch()
        return batch


class _LossyRecordBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    _buffer: bytearray

    @override
    def __iter__(self) -> Self:
        super().__iter__()  # decompresses `_buffer`
        self._buffer = _LossyDecodeBuffer(self._buffer)
        return self


class _LossyDecodeBuffer(bytearray):
    """A bytearray whose slices decode with errors="replace" by default."""

    @override
    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _LossyDecodeBuffer(item) if isinstance(index, slice) else item

    @override
    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
