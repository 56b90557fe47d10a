"""The last few thousand years that Spark's timestamps can hold, which overflow as it writes them as INT96.

Spark reads them back by overflowing again. DuckDB refuses them, and Polars and Arrow give years before -200,000.
Nothing in a footer shows them, so they are looked for only after a scan has failed or has given such a year.
"""

import polars as pl

from fourfold.inputs.scratch import ScratchFolder
from fourfold.inputs.source import FileSource
from fourfold.ir.to_polars import col

OVERFLOWED_BEFORE_YEAR = -200_000
# Polars takes the negative day for an unsigned one, which adds 2^32 days, within 64 bits of microseconds.
_ERROR_MICROSECONDS = (2**32 * 86_400_000_000) % 2**64


def repair_overflowed_times(source: FileSource, scratch: ScratchFolder) -> FileSource:
    """Return the source with copies in place of the files that have such times."""
    paths = {name: column.stored_path for name, column in source.columns.items() if column.is_stored_without_zone}
    columns = [name for name, path in paths.items() if len(path) == 1]
    names = [paths[name][0] for name in columns]
    if not names:
        return source
    files = []
    for file in source.files:
        source.with_files([file]).fetch_columns(columns)
        if not file.staged and _scan(file.parquet_path, source).select(_has_any(names)).collect().item():
            source.with_files([file]).fetch_columns(source.without_joined().columns)
            copy = scratch.new_path()
            _scan(file.parquet_path, source).with_columns(
                _repair(col(name)).cast(source.schema[name]).alias(name) for name in names
            ).sink_parquet(copy)
            file = file.with_copy(copy)
        files.append(file)
    return source if tuple(files) == source.files else source.with_files(files)


def _scan(path: str, source: FileSource) -> pl.LazyFrame:
    return pl.scan_parquet(path, schema=dict(source.schema), glob=False, hive_partitioning=False)


def _has_any(names: list[str]) -> pl.Expr:
    return pl.any_horizontal(col(name).dt.year() < OVERFLOWED_BEFORE_YEAR for name in names).any()


def _repair(time: pl.Expr) -> pl.Expr:
    microseconds = time.cast(pl.Int64)
    # The subtraction wraps around, as it must.
    return (
        pl.when(time.dt.year() < OVERFLOWED_BEFORE_YEAR)
        .then(microseconds - _ERROR_MICROSECONDS)
        .otherwise(microseconds)
    )
