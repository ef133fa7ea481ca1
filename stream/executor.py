"""A single-thread executor for blocking model calls."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class DaemonExecutor:
    """Runs calls in FIFO order. Unlike a ThreadPoolExecutor, it lets the process exit while a call hangs."""

    def __init__(self, thread_name: str) -> None:
        self._queue: queue.SimpleQueue[tuple[Callable[[], Any], float, Future[Any]] | None] = queue.SimpleQueue()
        self._current_call: tuple[float, float] | None = None  # (start time, cost)
        self._thread = threading.Thread(target=self._process_queue, name=thread_name, daemon=True)
        self._thread.start()

    def submit_call[T](self, function: Callable[[], T], cost: float = 1.0) -> asyncio.Future[T]:
        """Queue `function`. `cost` is its expected duration in micro-batches; a value below 1 counts as 1."""
        future: Future[T] = Future()
        self._queue.put((function, max(cost, 1.0), future))
        return asyncio.wrap_future(future)

    def get_normalized_elapsed_seconds(self) -> float:
        """Return the current call's elapsed time divided by its cost, or 0 if the thread is idle."""
        if (current_call := self._current_call) is None:
            return 0.0
        start_time, cost = current_call
        return (time.monotonic() - start_time) / cost

    def close(self) -> None:
        """Stop the thread after the calls that are already queued. This does not block."""
        self._queue.put(None)

    def join(self, timeout_seconds: float) -> None:
        self._thread.join(timeout_seconds)

    def _process_queue(self) -> None:
        while queued_call := self._queue.get():
            function, cost, future = queued_call
            if future.set_running_or_notify_cancel():
                self._current_call = time.monotonic(), cost
                try:
                    future.set_result(function())
                except BaseException as error:
                    future.set_exception(error)
                self._current_call = None
