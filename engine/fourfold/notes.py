"""Notes and warnings: what the library has to say beside its results.

A note informs. A warning says that a number or a verdict may mislead, so `--quiet` does not hide it. They go to the
loggers `fourfold.notes` and `fourfold.warnings`, at a level that Python prints unless it is told otherwise.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Message(NamedTuple):
    """A note or a warning."""

    text: str
    is_warning: bool = False


_collected: ContextVar[list[Message] | None] = ContextVar("messages", default=None)


def note(text: str) -> None:
    """Tell the user something that does not put the result in doubt."""
    _emit(Message(text))


def warn(text: str) -> None:
    """Tell the user that a number or a verdict may mislead."""
    _emit(Message(text, is_warning=True))


def _emit(message: Message) -> None:
    collected = _collected.get()
    if collected is None:
        logger = logging.getLogger("fourfold.warnings" if message.is_warning else "fourfold.notes")
        logger.warning("%s", message.text)
    elif message not in collected:
        collected.append(message)


@contextmanager
def collect_messages(*, keep_notes: bool = True, keep_warnings: bool = True) -> Iterator[list[Message]]:
    """Gather the notes and warnings of a block, each once. When it ends, those that are kept are passed on."""
    collected: list[Message] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
        for message in collected:
            is_kept = keep_warnings if message.is_warning else keep_notes
            if is_kept:
                _emit(message)


@contextmanager
def suppress_messages() -> Iterator[list[Message]]:
    """Gather a block's notes and warnings and pass none on: for a caller that shows them, or has said them already."""
    with collect_messages(keep_notes=False, keep_warnings=False) as collected:
        yield collected
