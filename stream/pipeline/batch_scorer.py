"""Calls the model outside the event loop, and distinguishes errors caused by a record from device errors."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.events import Result
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.errors import ScoringError
from topicstream.stream.executor import DaemonExecutor
from topicstream.stream.logs import format_redacted_error
from topicstream.stream.pipeline.backlog import Backlog, Batch
from topicstream.stream.pipeline.pending_events import ScoringTask
from topicstream.stream.worker.metrics import Metrics

if TYPE_CHECKING:
    from topicstream.scorer.classifier import Classifier

log = logging.getLogger(__name__)

# torch raises RuntimeError for every device failure.
DEVICE_ERRORS = (ScoringError, RuntimeError, MemoryError, OSError)
MAX_SINGLE_EVENT_ATTEMPTS = 3

_CANARY_TEXT = "The match ended in a draw."
_CANARY_TAXONOMY = Taxonomy(labels=["Sports"])


class BatchScorer:
    def __init__(
        self,
        classifier: "Classifier",
        backlog: Backlog,
        metrics: Metrics,
        on_fatal_error: Callable[[BaseException], None],
    ) -> None:
        self.classifier = classifier
        self.seconds_per_cost = 1.0  # exponential moving average of the scoring time of a full micro-batch
        self.executor = DaemonExecutor("scoring")
        self.oversized_executor = DaemonExecutor("scoring-oversized")
        self._is_oversized_executor_busy = False
        self._backlog = backlog
        self._metrics = metrics
        self._on_fatal_error = on_fatal_error

    def submit_batch(self, batch: Batch) -> asyncio.Future[None]:
        """Queue `batch` for scoring. When the returned future succeeds, every event in `batch` has its `outcome`."""

        def score_batch() -> None:
            start_time = time.monotonic()
            self._score_tasks(batch.scoring_tasks)
            # A small batch's duration is mostly fixed overhead, so it gets a small weight in the average.
            if weight := min(batch.cost, 0.5):
                measured_seconds_per_cost = (time.monotonic() - start_time) / batch.cost
                self.seconds_per_cost += weight * (measured_seconds_per_cost - self.seconds_per_cost)

        def mark_scored(_: object) -> None:
            batch.is_scored = True
            self._backlog.notify_waiters()

        future = self.executor.submit_call(score_batch, batch.cost)
        future.add_done_callback(mark_scored)
        return future

    def submit_oversized(self, task: ScoringTask, cost: float) -> None:
        """Score the deferred `task` on `oversized_executor`, or do nothing if that executor is busy.

        Each completion requeues the deferred events, so the batcher submits a skipped task again.
        """

        def handle_completion(future: asyncio.Future[None]) -> None:
            if error := future.exception():
                self._on_fatal_error(error)
            else:
                self._is_oversized_executor_busy = False
                self._backlog.requeue_deferred()

        if not self._is_oversized_executor_busy:
            self._is_oversized_executor_busy = True
            future = self.oversized_executor.submit_call(lambda: self._score_tasks([task]), cost)
            future.add_done_callback(handle_completion)

    def _score_tasks(self, tasks: list[ScoringTask]) -> None:
        if not tasks:
            return
        self._metrics.batch_size.observe(len(tasks))
        with self._metrics.time_stage("score"):
            texts = [event.text_event.text for event, _ in tasks]
            outcomes = self._classify_batch(texts, [taxonomy for _, taxonomy in tasks])
        for (event, _), outcome in zip(tasks, outcomes, strict=True):
            event.outcome = event.outcome or outcome

    def _classify_batch(self, texts: list[str], taxonomies: list[Taxonomy]) -> list[Result | InvalidInputError]:
        try:
            return list(self.classifier.classify_mixed(texts, taxonomies))
        except ScoringError:
            raise  # the classifier has already retried with smaller batches
        except Exception as error:
            log.warning(
                "Scoring a batch of %d events failed; retrying each event separately: %s",
                len(texts),
                format_redacted_error(error),
            )
        return [self._classify_single_text(text, taxonomy) for text, taxonomy in zip(texts, taxonomies, strict=True)]

    def _classify_single_text(self, text: str, taxonomy: Taxonomy) -> Result | InvalidInputError:
        """Classify `text`, or return the error for its dead letter.

        `text` is unscorable only if every attempt fails and the canary input succeeds after each one. A device error
        or a canary failure raises ScoringError instead.
        """
        try:
            for _ in range(MAX_SINGLE_EVENT_ATTEMPTS):
                try:
                    return self.classifier.classify_mixed([text], [taxonomy])[0]
                except InvalidInputError as error:
                    return error
                except DEVICE_ERRORS:
                    raise
                except Exception as error:
                    error_type_name = type(error).__name__
                self.classifier.classify_mixed([_CANARY_TEXT], [_CANARY_TAXONOMY])
        except Exception as error:
            raise ScoringError(f"The model failed: {format_redacted_error(error)}") from None
        return InvalidInputError(
            "unscorable",
            f"The model raised {error_type_name} on this text and taxonomy in {MAX_SINGLE_EVENT_ATTEMPTS} attempts, "
            "while another input succeeded.",
        )
