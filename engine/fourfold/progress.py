"""The progress of long work, which the library reports and the command line shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Takes the name of the current step, and the fraction of it that is done where that is known.
ProgressCallback = Callable[[str, float | None], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress", default=None)


def report_progress(step: str, fraction: float | None = None) -> None:
    callback = _callback.get()
    if callback is not None:
        callback(step, fraction)


@contextmanager
def redirect_progress(callback: ProgressCallback) -> Iterator[None]:
    """Send the progress that is reported inside the block to a callback."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)
