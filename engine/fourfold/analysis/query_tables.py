"""The dataframes that `query` is given as tables: checking their names, and handing their rows to DuckDB."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from fourfold.errors import FourfoldError, OptionValueError, error_context
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ALL_COLUMNS
from fourfold.inputs.dataframes import get_library, is_frame, read_object
from fourfold.inputs.duckdb_connection import escape_glob
from fourfold.inputs.scratch import ScratchFolder
from fourfold.ir.to_polars import col
from fourfold.notes import warn
from fourfold.phrases import summarize_error

if TYPE_CHECKING:
    import duckdb

# DuckDB reads none of these from Arrow. A Float32 holds every Float16 exactly.
_WIDER_TYPES: Mapping[type[pl.DataType], pl.DataType] = {
    pl.Float16: pl.Float32(),
    pl.Int128: pl.Decimal(38, 0),
    pl.UInt128: pl.Decimal(38, 0),
}


def check_tables(tables: object, views: Collection[str]) -> None:
    """Refuse all but dataframes, under names that SQL can tell from each other and from a store's `views`."""
    if not isinstance(tables, Mapping):
        raise FourfoldError(
            f"{format_option('tables')} takes a dict of names and dataframes, as in {{'log': frame}}, not a "
            f"{type(tables).__name__}.",
            option="tables",
        )
    for name, value in tables.items():
        if not isinstance(name, str) or not name or "\0" in name:
            raise OptionValueError("tables", "names that are text", name)
        if _fold_case(name) in views:
            message = f"The table {name!r} has the name of one of the store's views: {', '.join(views)}. Rename it."
            raise FourfoldError(message, option="tables", value=name)
        if not _is_table(value):
            is_path = isinstance(value, str | os.PathLike)
            advice = " A file is read by the SQL itself, as in FROM 'log.parquet'." if is_path else ""
            raise FourfoldError(
                f"The table {name!r} is a {type(value).__name__}. Give a Polars or pandas dataframe, Arrow data or a "
                f"DuckDB relation.{advice}",
                option="tables",
                value=name,
            )
    _check_differ_beyond_case(tables, "tables")


def _is_table(value: object) -> bool:
    if is_frame(value) or isinstance(value, pl.LazyFrame):
        return True
    if get_library(value) == "pyarrow" and hasattr(value, "scanner"):  # A dataset.
        return True
    return hasattr(type(value), "__arrow_c_stream__") and type(value).__name__ not in ("Series", "ChunkedArray")


def _fold_case(name: str) -> str:
    """A name as DuckDB compares it, which ignores the case of ASCII letters alone."""
    return "".join(letter.lower() if letter.isascii() else letter for letter in name)


def _check_differ_beyond_case(names: Iterable[str], noun: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(_fold_case(name), name)
        if other != name:
            message = f"The {noun} {other!r} and {name!r} differ only by case, which SQL ignores. Rename one."
            raise FourfoldError(message, option="tables", value=name)


def register_table(connection: "duckdb.DuckDBPyConnection", name: str, value: Any, scratch: ScratchFolder) -> None:
    """Read a value as `evaluate` reads a log: a named pandas index is a column, and a stream is saved to be reread."""
    import duckdb

    with error_context(f"In the table {name!r}"):
        columns, rows = read_object(value, ALL_COLUMNS, scratch)
        if not columns:
            raise FourfoldError("It has no columns.", option="tables", value=name)
        _check_differ_beyond_case(columns, "columns")
        if isinstance(rows, str) and hasattr(value, "read_next_batch") and _is_empty(rows):
            warn(f"The table {name!r} has no rows. A reader can be read only once: to reuse one, pass its read_all().")
        try:
            if isinstance(rows, str):
                connection.register(name, connection.read_parquet(escape_glob(rows), hive_partitioning=False))
            else:
                rows = _widen_types(rows)
                # DuckDB asks a lazy frame for just the columns and rows that it needs.
                connection.register(name, rows.to_arrow() if isinstance(rows, pl.DataFrame) else rows)
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            message = f"DuckDB cannot read it: {summarize_error(error)}. Cast or drop the column of that type."
            raise FourfoldError(message, option="tables", value=name) from error


def _is_empty(path: str) -> bool:
    return pl.scan_parquet(path, glob=False).head(1).collect().is_empty()


def _widen_types(rows: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame | pl.LazyFrame:
    schema = rows.collect_schema()
    for name, dtype in schema.items():
        if dtype == pl.Object:
            message = f"Column {name!r} holds Python objects. Convert or drop it."
            raise FourfoldError(message, option="tables", value=name)
    return rows.with_columns(
        col(name).cast(_WIDER_TYPES[type(dtype)]) for name, dtype in schema.items() if type(dtype) in _WIDER_TYPES
    )
