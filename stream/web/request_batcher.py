"""Splits and merges classify requests into micro-batches, which share the scoring thread with the Kafka stream.

Costs come from `Classifier.estimate_cost`, and a cost of 1 is one full micro-batch.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.web.errors import ApiError
from topicstream.stream.web.messages import ClassifyResult
from topicstream.stream.web.ranking import rank_labels
from topicstream.stream.web.service import Service

if TYPE_CHECKING:
    from topicstream.scorer.classifier import Classifier

MAX_BATCH_COST = 1
MAX_TEXT_COST = 32
"""The limit on the cost of one text, whose scoring cannot be cancelled even if the client disconnects."""


@dataclass
class _RequestChunk:
    """Consecutive texts of one request. `cost` exceeds MAX_BATCH_COST only if the chunk is a single text."""

    classifier: Classifier
    taxonomy: Taxonomy
    ranking_size: int
    texts: list[str] = field(default_factory=list)
    cost: float = 0
    future: asyncio.Future[list[ClassifyResult]] = field(default_factory=asyncio.Future)


class RequestBatcher:
    """A queue of request chunks that submits one batch at a time to the scoring thread of `service`."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._queue: deque[_RequestChunk] = deque()
        self._queue_task: asyncio.Task[None] | None = None
        self._compile_executor = ThreadPoolExecutor(1, "http-compile")
        self._oversized_executor = ThreadPoolExecutor(1, "http-oversized")

    async def classify_texts(
        self, classifier: Classifier, texts: list[str], taxonomy: Taxonomy, ranking_size: int
    ) -> list[ClassifyResult]:
        """Return one result for each of `texts`, with the `ranking_size` top-scoring labels in its ranking.

        Raise ApiError, before compiling or scoring anything, if the cost of a text exceeds MAX_TEXT_COST.
        """
        chunks = list(_split_into_chunks(classifier, texts, taxonomy, ranking_size))
        if not classifier.is_prepared(taxonomy):  # Compiling a large taxonomy takes far longer than a micro-batch.
            await asyncio.wrap_future(self._compile_executor.submit(classifier.prepare, taxonomy))
        results = []
        for chunk in chunks:
            if chunk.cost > MAX_BATCH_COST:  # On the scoring thread, this text would delay the Kafka stream.
                results += (await asyncio.wrap_future(self._oversized_executor.submit(_score_batch, [chunk])))[0]
                continue
            # Enqueue one chunk at a time, so that a short request does not wait for every chunk of a long one.
            self._queue.append(chunk)
            if self._queue_task is None or self._queue_task.done():
                self._queue_task = asyncio.create_task(self._process_queue())
            results += await chunk.future
        return results

    async def close(self, _app: object) -> None:
        """Cancel the queued tasks without waiting for running ones. This is an aiohttp `on_cleanup` handler."""
        for executor in (self._compile_executor, self._oversized_executor):
            executor.shutdown(wait=False, cancel_futures=True)
        if self._queue_task:
            self._queue_task.cancel()

    async def _process_queue(self) -> None:
        while batch := self._pop_batch():
            try:
                results_by_chunk = await self._service.run_on_scoring_thread(partial(_score_batch, batch))
            except Exception as error:
                for chunk in batch:
                    if not chunk.future.done():
                        chunk.future.set_exception(error)
                continue
            for chunk, results in zip(batch, results_by_chunk, strict=True):
                if not chunk.future.done():
                    chunk.future.set_result(results)

    def _pop_batch(self) -> list[_RequestChunk]:
        """Dequeue consecutive chunks that use the same classifier, up to a total cost of MAX_BATCH_COST."""
        batch: list[_RequestChunk] = []
        batch_cost = 0.0
        while self._queue:
            chunk = self._queue[0]
            if batch and (chunk.classifier is not batch[0].classifier or batch_cost + chunk.cost > MAX_BATCH_COST):
                break
            self._queue.popleft()
            if not chunk.future.cancelled():  # The future is cancelled when the client disconnects.
                batch.append(chunk)
                batch_cost += chunk.cost
        return batch


def _split_into_chunks(
    classifier: Classifier, texts: list[str], taxonomy: Taxonomy, ranking_size: int
) -> Iterator[_RequestChunk]:
    chunk = _RequestChunk(classifier, taxonomy, ranking_size)
    for index, text in enumerate(texts):
        cost = classifier.estimate_cost(text, taxonomy)
        if cost > MAX_TEXT_COST:
            raise ApiError(
                413,
                "too_much_work",
                f"texts[{index}] with {len(taxonomy.labels):,} labels has an estimated cost of {cost:.0f} "
                f"micro-batches; the limit is {MAX_TEXT_COST}. Use a shorter text, fewer labels or a faster model.",
            )
        if chunk.texts and chunk.cost + cost > MAX_BATCH_COST:
            yield chunk
            chunk = _RequestChunk(classifier, taxonomy, ranking_size)
        chunk.texts.append(text)
        chunk.cost += cost
    yield chunk


def _score_batch(batch: list[_RequestChunk]) -> list[list[ClassifyResult]]:
    """Return the results of each chunk in `batch`. The chunks that need no ranking share one classifier call."""
    unranked_chunks = [chunk for chunk in batch if not chunk.ranking_size]
    texts = [text for chunk in unranked_chunks for text in chunk.texts]
    taxonomies = [chunk.taxonomy for chunk in unranked_chunks for _ in chunk.texts]
    unranked_results = iter(batch[0].classifier.classify_mixed(texts, taxonomies) if unranked_chunks else [])
    return [
        _score_with_ranking(chunk)
        if chunk.ranking_size
        else [ClassifyResult.from_result(next(unranked_results), []) for _ in chunk.texts]
        for chunk in batch
    ]


def _score_with_ranking(chunk: _RequestChunk) -> list[ClassifyResult]:
    taxonomy = chunk.taxonomy
    results, score_matrix, confidence_matrix = chunk.classifier.classify_with_scores(chunk.texts, taxonomy)
    criteria = chunk.classifier.prepare(taxonomy).selector.criteria
    return [
        ClassifyResult.from_result(
            result, rank_labels(taxonomy, criteria, scores, confidences, result.topics, chunk.ranking_size)
        )
        for result, scores, confidences in zip(results, score_matrix.tolist(), confidence_matrix.tolist(), strict=True)
    ]
