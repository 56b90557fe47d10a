"""How a store's tables are written as Parquet."""

import io

import polars as pl


def encode_parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer, compression="zstd")
    return buffer.getvalue()


def encode_tally(table: pl.DataFrame) -> bytes:
    """A table of a tally, sorted by the columns that it is grouped by."""
    return encode_parquet(table)


def scan_tally(content: bytes) -> pl.LazyFrame:
    """The table that `encode_tally`, or any earlier release, wrote."""
    return pl.scan_parquet(content)
