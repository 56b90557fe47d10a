"""What is known of a file once it has been converted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Staged:
    # All of the file's columns, including those that were not kept.
    names: tuple[str, ...]
    # The staged columns that hold text as it was written, whose types are still to be settled.
    written: frozenset[str]
    separator: str | None = None
    # The options with which DuckDB's `read_csv` reads the original file, where it can.
    sql: str | None = None
