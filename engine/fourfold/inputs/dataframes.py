"""Logs that are Python objects: Polars and pandas frames, Arrow data and DuckDB relations."""

import os
from collections.abc import Callable
from typing import Any

import polars as pl

from fourfold.errors import FourfoldError, first_line, listing
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quoted

Keep = Callable[[str], bool]


def library_of(source: object) -> str:
    """The package that an object comes from, which can be told without importing it."""
    return type(source).__module__.partition(".")[0].lstrip("_")


def read_object(
    source: Any, keep: Keep, target: Callable[[], str]
) -> tuple[list[str], pl.DataFrame | pl.LazyFrame | str]:
    """All of an object's column names, and its rows: a frame, or the Parquet file that a stream was written to."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        try:
            return source.collect_schema().names(), source
        except pl.exceptions.PolarsError as error:
            raise FourfoldError(f"The lazy frame cannot run: {first_line(error)}.") from error
    import pyarrow as pa

    try:
        if library_of(source) == "duckdb" and hasattr(source, "columns"):
            names = list(source.columns)
            if len({name.casefold() for name in names}) == len(names):
                source = source.select(", ".join(quoted(name, DUCKDB) for name in _kept(names, keep)))
            return names, _spooled(pa.RecordBatchReader.from_stream(source), keep, target())
        if library_of(source) == "pandas" and hasattr(source, "columns"):
            source = source.reset_index([n for n in source.index.names if n is not None and n not in source.columns])
            source = source.rename(columns=str)
            names = list(source.columns)
            return names, pl.DataFrame(_in_utc(_from_pandas(source[_kept(names, keep)])))
        if isinstance(source, dict):
            source = pa.table(source)
        if isinstance(source, pa.Table | pa.RecordBatch):
            return source.schema.names, pl.DataFrame(_in_utc(source.select(_kept(source.schema.names, keep))))
        if library_of(source) == "pyarrow" and hasattr(source, "scanner"):
            return source.schema.names, _spooled(
                source.scanner(columns=_kept(source.schema.names, keep)).to_reader(), keep, target()
            )
        if hasattr(source, "__arrow_c_stream__") and type(source).__name__ not in ("Series", "ChunkedArray"):
            reader = pa.RecordBatchReader.from_stream(source)
            return reader.schema.names, _spooled(reader, keep, target())
    except (pa.ArrowException, OSError, TypeError) as error:
        details = "; ".join(map(str, error.args))
        raise FourfoldError(
            f"Cannot read the {type(source).__name__}: {details}. Give each column one type."
        ) from error
    except Exception as error:
        if library_of(error) != "duckdb":
            raise
        raise FourfoldError(f"The DuckDB relation cannot run: {first_line(error)}.") from error
    if isinstance(source, str | os.PathLike):
        raise FourfoldError(
            "A log is a list of paths or a list of frames, not of both. Tally each, and add the tallies."
        )
    raise FourfoldError(
        "A log is a path or a list of them, a Polars, pandas or Spark frame, Arrow data, a DuckDB relation or a tally, "
        f"not a {type(source).__name__}."
    )


def _kept(names: list[str], keep: Keep) -> list[str]:
    kept = [name for name in names if keep(name)] or names[:1]
    if repeated := sorted({name for name in kept if kept.count(name) > 1}):
        raise FourfoldError(f"The log has more than one column named {listing(repeated)}. Rename or drop one.")
    return kept


def _from_pandas(frame: Any) -> Any:
    """An Arrow table, in which the bins of `pandas.cut` and periods are the text that pandas shows."""
    import pyarrow as pa

    kinds = {name: str(getattr(dtype, "categories", frame[name]).dtype) for name, dtype in frame.dtypes.items()}
    texts = {name: "string" for name, kind in kinds.items() if kind.startswith(("interval", "period"))}
    return pa.Table.from_pandas(frame.astype(texts) if texts else frame, preserve_index=False)


def _utc_type(dtype: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_utc_type(field.type)) for field in dtype])
    return pa.timestamp(dtype.unit, "UTC") if pa.types.is_timestamp(dtype) and dtype.tz else dtype


def _in_utc(table: Any) -> Any:
    """The same instants. Polars cannot hold a zone such as +05:30."""
    import pyarrow as pa

    schema = pa.schema([field.with_type(_utc_type(field.type)) for field in table.schema])
    return table if schema == table.schema else table.cast(schema)


def _spooled(reader: Any, keep: Keep, target: str) -> str:
    """A stream can be read only once and may not fit in memory, so its needed columns go to a file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    kept = _kept(reader.schema.names, keep)
    with pq.ParquetWriter(target, _in_utc(reader.schema.empty_table().select(kept)).schema) as writer:
        held, rows = [], 0
        for batch in reader:
            held.append(_in_utc(batch.select(kept)))
            if (rows := rows + batch.num_rows) >= 1 << 19:
                writer.write_table(pa.Table.from_batches(held))
                held, rows = [], 0
        if held:
            writer.write_table(pa.Table.from_batches(held))
    return target


def rewritten(path: str, keep: Keep, target: str) -> list[str]:
    """Copy the needed columns of a Parquet file that only Arrow can read, and return all of its column names."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        names: list[str] = file.schema_arrow.names
        kept = _kept(names, keep)
        schema = file.schema_arrow.empty_table().select(kept).schema
        _spooled(pa.RecordBatchReader.from_batches(schema, file.iter_batches(columns=kept)), keep, target)
    return names
