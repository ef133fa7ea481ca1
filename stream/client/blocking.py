"""Runs the asynchronous clients on a background thread, for commands that block on a file or a pipe."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager

from anyio.from_thread import BlockingPortal, start_blocking_portal


@contextmanager
def enter_on_background_loop[T](context_manager: AbstractAsyncContextManager[T]) -> Iterator[tuple[BlockingPortal, T]]:
    """Enter `context_manager` on a background event loop, and yield a portal to that loop and the context's value."""
    with (
        start_blocking_portal(backend_options={"use_uvloop": True}) as portal,
        portal.wrap_async_context_manager(context_manager) as value,
    ):
        yield portal, value
