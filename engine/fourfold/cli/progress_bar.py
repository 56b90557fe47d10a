"""A progress bar on standard error, for long work on a terminal."""

import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 0.7  # Seconds of work before a bar is worth showing.


class _Bar:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._bar: Progress | None = None
        self._state: tuple[str, float | None] = ("", None)

    def show(self, doing: str, share: float | None) -> None:
        with self._lock:
            self._state = doing, share
            if self._timer is None and sys.stderr.isatty():
                self._timer = threading.Timer(_PATIENCE, self._appear)
                self._timer.start()
            self._update()

    def clear(self) -> None:
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
            if self._bar is not None:
                self._bar.stop()
            self._timer = self._bar = None

    def _appear(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

        with self._lock:
            if self._timer is not None and self._bar is None:
                columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
                self._bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
                self._bar.add_task("", total=None)
                self._update()
                self._bar.start()

    def _update(self) -> None:
        if self._bar is not None:
            doing, share = self._state
            task = self._bar.tasks[0]
            task.description, task.total, task.completed = doing, None if share is None else 1.0, share or 0.0


BAR = _Bar()
