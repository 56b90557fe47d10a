"""Notes and progress: what the library has to say beside its results.

Notes are warnings of the `fourfold` logger, which Python prints to standard error unless told otherwise.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger("fourfold")

# Takes what is being done, and the share that is done where that is known.
Progress = Callable[[str, float | None], None]

_collected: ContextVar[list[str] | None] = ContextVar("notes", default=None)
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


def note(message: str) -> None:
    collected = _collected.get()
    if collected is None:
        logger.warning("%s", message)
    elif message not in collected:
        collected.append(message)


@contextmanager
def collected_notes(*, pass_on: bool = True) -> Iterator[list[str]]:
    """Hold the notes made inside the block, each once, and pass them on when it ends."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
        for message in collected if pass_on else ():
            note(message)


def progress(doing: str, share: float | None = None) -> None:
    if (show := _progress.get()) is not None:
        show(doing, share)


@contextmanager
def progress_to(show: Progress) -> Iterator[None]:
    token = _progress.set(show)
    try:
        yield
    finally:
        _progress.reset(token)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
