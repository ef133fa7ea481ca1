"""Converts each taxonomy update into a table record or a dead letter.

The validator has its own consumer group, outside Faust's fetch loop, so updates never queue behind text events.
"""

import asyncio
import logging
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors

from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.events import parse_tenant
from topicstream.schemas.taxonomy import parse_taxonomy
from topicstream.stream.kafka.dead_letters import build_dead_letter
from topicstream.stream.kafka.records import ProducerRecord
from topicstream.stream.logs import format_redacted_error
from topicstream.stream.pipeline.publisher import OUTPUT_TOO_LARGE, Publisher
from topicstream.stream.pipeline.reporter import Reporter
from topicstream.stream.taxonomies.table import TableEntry
from topicstream.stream.worker.metrics import Metrics
from topicstream.stream.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

UPDATE_BATCH_SIZE = 500


class UpdateValidator:
    def __init__(self, settings: WorkerSettings, metrics: Metrics, reporter: Reporter) -> None:
        self._settings = settings
        self._metrics = metrics
        self._reporter = reporter
        self._publisher = Publisher(settings, metrics)
        self._consumer = AIOKafkaConsumer(
            client_id="topicstream-validator",
            group_id=settings.validator_group_id,
            **settings.build_group_consumer_options(),
        )

    async def run(self) -> None:
        """Process updates until cancelled. An update's offset is committed only after its output is acknowledged."""
        await self._consumer.start()
        self._consumer.subscribe([self._settings.updates_topic])
        committed_offsets: dict[TopicPartition, int] = {}
        while True:
            records_by_partition = await self._consumer.getmany(timeout_ms=500, max_records=UPDATE_BATCH_SIZE)
            if updates := [record for records in records_by_partition.values() for record in records]:
                await self._process_updates(updates)
                committed_offsets = {}
            # If a rebalance fails the commit, the next owner processes the same updates again, which is idempotent.
            with suppress(errors.CommitFailedError, errors.IllegalStateError):
                positions = {
                    partition: await self._consumer.position(partition) for partition in self._consumer.assignment()
                }
                if positions and positions != committed_offsets:
                    await self._consumer.commit(positions)
                    committed_offsets = positions

    async def close(self) -> None:
        await asyncio.gather(self._consumer.stop(), self._publisher.close())

    async def _process_updates(self, updates: list[ConsumerRecord]) -> None:
        results = await asyncio.to_thread(lambda: [self._validate_update(update) for update in updates])
        rejected_ids = set(map(id, await self._publisher.publish_records([output for output, _ in results])))
        for output, validation_reason in results:
            if reason := OUTPUT_TOO_LARGE if id(output) in rejected_ids else validation_reason:
                self._metrics.taxonomy_updates.labels("rejected").inc()
                self._reporter.report_dead_letters(reason, 1, output.source)
            else:
                self._metrics.taxonomy_updates.labels("deleted" if output.value is None else "accepted").inc()
                log.debug("Accepted the update at offset %d for tenant %r", output.source.offset, output.tenant)

    def _validate_update(self, update: ConsumerRecord) -> tuple[ProducerRecord, str | None]:
        """Return (table record, None) if `update` is valid, and (dead letter, reason code) otherwise."""
        tenant = None
        try:
            tenant = _parse_tenant_key(update.key)
            taxonomy = None if update.value is None else parse_taxonomy(update.value)
            return TableEntry.from_update(tenant, taxonomy, update).to_record(self._settings.table_topic, update), None
        except InvalidInputError as error:
            validation_error = error
        except Exception as error:
            # Raising would crash this worker, and then every worker that is assigned the same update after it.
            validation_error = InvalidInputError(
                "invalid_taxonomy", f"Validating the taxonomy failed: {format_redacted_error(error)}."
            )
        dead_letter = build_dead_letter(self._settings.dead_letter_topic, update, validation_error, tenant)
        return dead_letter, validation_error.reason


def _parse_tenant_key(key: bytes | None) -> str:
    try:
        return parse_tenant((key or b"").decode())
    except (UnicodeDecodeError, InvalidInputError) as error:
        detail = f" {error}" if key and isinstance(error, InvalidInputError) else ""
        raise InvalidInputError(
            "invalid_tenant", f"An update's key must be its tenant, as UTF-8 text.{detail}"
        ) from None
