"""Noticing damage: checksums, and the error for a file that does not match its own."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.front_end import format_command
from fourfold.phrases import summarize_error

# A checksum is the start of the content's SHA-256, in hexadecimal.
_CHECKSUM_DIGITS = 16

MISSING = "it is missing"
WRONG_CHECKSUM = "it does not match its checksum"

# What Polars raises for a file that it cannot read, and what decoding JSON of another shape than ours raises.
READ_ERRORS = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
DECODE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class DamagedStoreError(FourfoldError):
    """One of a store's files is missing or is not as it was written.

    Attributes:
        name: The file's name in the store.
        problem: What is wrong with it, such as "it is missing".
    """

    def __init__(self, location: str, name: str, problem: str) -> None:
        super().__init__(
            f"The store {location} cannot be read ({name}: {problem}). {format_command('verify')} lists all that is "
            "damaged, and what would repair it.",
            file=location,
        )
        self.name = name
        self.problem = problem


@contextmanager
def detect_damage(location: str, name: str) -> Iterator[None]:
    """Raise `DamagedStoreError` if the block fails to decode a file."""
    try:
        yield
    except KeyError as error:
        raise DamagedStoreError(location, name, f"it lacks {error}") from error
    except (*READ_ERRORS, *DECODE_ERRORS) as error:
        raise DamagedStoreError(location, name, summarize_error(error)) from error


def compute_checksum(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()[:_CHECKSUM_DIGITS]
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_CHECKSUM_DIGITS]


def encode_checked_json(fields: Mapping[str, Any]) -> bytes:
    """A JSON object with a line for each field. Its first line has the checksum of all the others."""
    lines = (f" {json.dumps(name)}: {json.dumps(value, separators=(',', ':'))}" for name, value in fields.items())
    return _prepend_checksum((",\n".join(lines) + "\n}\n").encode())


def check_json(content: bytes) -> None:
    """Raise `ValueError` unless this is just what `encode_checked_json` wrote."""
    if _prepend_checksum(content.partition(b"\n")[2]) != content:
        raise ValueError(WRONG_CHECKSUM)


def _prepend_checksum(lines: bytes) -> bytes:
    return f'{{"checksum": "{compute_checksum(lines)}",\n'.encode() + lines
