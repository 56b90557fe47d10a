"""What is known of a file once it has been converted to Parquet."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StagedFile:
    """The facts about the original that its Parquet copy does not hold.

    Attributes:
        column_names: All of the file's columns, including those that were not kept.
        untyped_columns: The kept columns that hold untyped text.
        csv_options: The options with which DuckDB's `read_csv` reads the original file, if it can.
    """

    column_names: tuple[str, ...]
    untyped_columns: frozenset[str] = frozenset()
    separator: str | None = None
    csv_options: str | None = None
