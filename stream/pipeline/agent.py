"""The Faust agent: fetch, decode, look up the taxonomy, score, publish, acknowledge.

Three loops run concurrently, so the model scores one batch while the next is fetched and the previous is published.
"""

import asyncio
from dataclasses import dataclass, field

from topicstream.stream.kafka.compat.faust_app import FetchStream
from topicstream.stream.pipeline.backlog import Backlog, Batch
from topicstream.stream.pipeline.batch_scorer import BatchScorer
from topicstream.stream.pipeline.batcher import Batcher
from topicstream.stream.pipeline.pending_events import decode_records, encode_outcomes
from topicstream.stream.pipeline.publisher import Publisher
from topicstream.stream.pipeline.reporter import Reporter
from topicstream.stream.worker.metrics import Metrics
from topicstream.stream.worker.settings import WorkerSettings


@dataclass
class Agent:
    settings: WorkerSettings
    backlog: Backlog
    batcher: Batcher
    scorer: BatchScorer
    publisher: Publisher
    reporter: Reporter
    metrics: Metrics
    _publish_queue: asyncio.Queue[tuple[Batch, asyncio.Future[None]]] = field(default_factory=asyncio.Queue)

    async def tag_events(self, stream: FetchStream) -> None:
        """Process `stream` until cancelled.

        An error in one loop cancels the other two. The failed batch and all later batches stay unacknowledged.
        """
        async with asyncio.TaskGroup() as task_group:
            task_group.create_task(self._fetch_events(stream))
            task_group.create_task(self._score_batches())
            task_group.create_task(self._publish_batches())

    async def _fetch_events(self, stream: FetchStream) -> None:
        async for fetch in stream.iterate_fetches(self.settings.batch_size):
            with self.metrics.time_stage("decode"):
                self.backlog.add_events(decode_records(fetch.records), fetch.positions)
            await self.backlog.wait_for_capacity(self.settings.batch_size)

    async def _score_batches(self) -> None:
        while True:
            batch = await self.batcher.wait_for_batch()  # also looks up each event's taxonomy
            self._publish_queue.put_nowait((batch, self.scorer.submit_batch(batch)))

    async def _publish_batches(self) -> None:
        while True:
            batch, scoring_future = await self._publish_queue.get()
            await scoring_future
            with self.metrics.time_stage("encode"):
                outputs = encode_outcomes(batch.events, self.settings)
            with self.metrics.time_stage("publish"):
                rejected_outputs = await self.publisher.publish_records(outputs)
            self.backlog.acknowledge_batch(batch)  # Faust may commit these offsets only after this call
            self.reporter.report_batch(batch.events, outputs, rejected_outputs)
