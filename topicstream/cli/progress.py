"""The progress bar of every command."""

import sys
from collections.abc import Callable, Iterator
from typing import override

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

ProgressState = tuple[int, int | None, str]
"""The completed count, the total count if it is known, and the title."""


class ProgressBar(Progress):
    """A context manager that draws one bar on standard error, if `enabled` is true and standard error is a terminal.

    `get_state` is polled on each refresh, so a caller that passes it pays no cost per processed item.
    """

    def __init__(
        self,
        title: str,
        total: int | None = None,
        *,
        enabled: bool = True,
        get_state: Callable[[], ProgressState] | None = None,
    ) -> None:
        self.is_visible = enabled and sys.stderr.isatty()
        self._get_state = get_state
        super().__init__(
            *("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn()),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not self.is_visible,
        )
        self._task_id = self.add_task(title, total=total)

    def add_progress(self, count: int = 1) -> None:
        self.advance(self._task_id, count)

    def set_progress(self, completed: int, total: int, title: str | None = None) -> None:
        """Set the counts. A lower `completed` than before starts a new stage, which resets the timers."""
        if completed < self.tasks[0].completed:
            self.reset(self._task_id)
        self.update(self._task_id, completed=completed, total=max(total, 1), description=title)

    @override
    def get_renderables(self) -> Iterator[RenderableType]:
        if self._get_state and self.task_ids:  # rich also calls this method before the task is added
            completed, total, title = self._get_state()
            self.update(self.task_ids[0], completed=completed, total=total, description=title)
        yield from super().get_renderables()
