"""Catching what the library says beside its results."""

import logging
from contextlib import contextmanager


@contextmanager
def collect_notes(logger="fourfold"):
    """The texts of the notes and warnings that are logged in the block, each once."""
    texts = []

    class Collector(logging.Handler):
        def emit(self, record):
            if record.getMessage() not in texts:
                texts.append(record.getMessage())

    handler = Collector()
    logging.getLogger(logger).addHandler(handler)
    try:
        yield texts
    finally:
        logging.getLogger(logger).removeHandler(handler)


def collect_warnings():
    return collect_notes("fourfold.warnings")
