"""A progress bar on standard error, for long work on a terminal."""

import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY_SECONDS = 0.7


class _ProgressBar:
    """A bar that appears only after a delay, so that short work shows none and never imports Rich."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._progress: Progress | None = None
        self._step = ""
        self._fraction: float | None = None

    def show(self, step: str, fraction: float | None) -> None:
        """Show the current step, and the fraction of it that is done if that is known."""
        with self._lock:
            self._step = step
            self._fraction = fraction
            if self._timer is None and sys.stderr.isatty():
                self._timer = threading.Timer(_DELAY_SECONDS, self._start)
                self._timer.start()
            self._update_task()

    def clear(self) -> None:
        """Remove the bar, as must be done before anything else is printed."""
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
            if self._progress is not None:
                self._progress.stop()
            self._timer = None
            self._progress = None

    def _start(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

        with self._lock:
            # The bar may have been cleared while Rich was being imported.
            if self._timer is None or self._progress is not None:
                return
            columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
            self._progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._progress.add_task("", total=None)
            self._update_task()
            self._progress.start()

    def _update_task(self) -> None:
        if self._progress is None:
            return
        task = self._progress.tasks[0]
        task.description = self._step
        task.total = None if self._fraction is None else 1.0
        task.completed = self._fraction or 0.0


PROGRESS_BAR = _ProgressBar()
