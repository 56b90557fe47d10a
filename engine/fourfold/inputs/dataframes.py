"""Logs that are Python objects: Polars and pandas frames, Arrow data and DuckDB relations.

pandas and DuckDB are recognized without importing them, and pyarrow is imported only for objects that need it.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.inputs.categories import list_ordered_dictionary
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.scratch import ScratchFolder
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quote_name
from fourfold.ir.to_polars import cols
from fourfold.phrases import format_values, summarize_error

if TYPE_CHECKING:
    import pyarrow as pa

_FRAME_TYPES = {("polars", "DataFrame"), ("pandas", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")}


class ObjectRows(NamedTuple):
    """All of an object's column names, and its needed columns: a frame, or the Parquet file that they were saved in."""

    column_names: list[str]
    rows: pl.DataFrame | pl.LazyFrame | str


def get_library(value: object) -> str:
    """Return the name of the package that defines a value's type."""
    return type(value).__module__.partition(".")[0].lstrip("_")


def is_frame(value: object) -> bool:
    """Whether a value is a Polars, pandas or Arrow table that is in memory."""
    names = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    return not names.isdisjoint(_FRAME_TYPES)


def list_frame_columns(frame: Any) -> list[tuple[Any, Any]]:
    """The name and the values of each column of a frame for which `is_frame` holds."""
    if isinstance(frame, pl.DataFrame):
        return [(column.name, column) for column in frame]
    return list(frame.items() if hasattr(type(frame), "iloc") else zip(frame.column_names, frame.columns, strict=True))


def list_column_names(frame: Any) -> list[str]:
    """The names that a frame, or a dict of columns, has as a log."""
    if hasattr(type(frame), "iloc"):
        return [str(name) for name in (*frame.index.names, *frame.columns) if name is not None]
    if isinstance(frame, pl.DataFrame):
        return frame.columns
    return list(frame if isinstance(frame, dict) else frame.column_names)


def read_object(data: Any, keep: ColumnFilter, scratch: ScratchFolder) -> ObjectRows:
    """Read the columns that `keep` accepts. Data in memory becomes a Polars frame, and a stream goes to a file."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return _read_polars(data, keep)
    if isinstance(data, str | os.PathLike):
        raise FourfoldError(
            "A log is a list of paths or a list of frames, not of both. Tally each, and add the tallies."
        )
    library = get_library(data)
    if library == "fourfold" and type(data).__name__ == "Tally":
        raise FourfoldError("A tally cannot be one of a list of logs. Add tallies first, as in sum(tallies).")
    import pyarrow as pa

    with _translate_errors(data):
        if library == "duckdb" and hasattr(data, "columns"):
            return _read_duckdb(data, keep, scratch)
        if library == "pandas" and hasattr(data, "columns"):
            return _read_pandas(data, keep)
        if isinstance(data, dict):
            return ObjectRows(
                list(data), _to_frame(pa.table({name: data[name] for name in select_columns(list(data), keep)}))
            )
        if isinstance(data, pa.Table | pa.RecordBatch):
            return _read_arrow_table(pa.table(data), keep)
        if library == "pyarrow" and hasattr(data, "scanner"):  # A dataset.
            reader = data.scanner(columns=select_columns(data.schema.names, keep)).to_reader()
            return ObjectRows(data.schema.names, _write_stream(reader, keep, scratch.new_path()))
        if hasattr(data, "__arrow_c_stream__") and type(data).__name__ not in ("Series", "ChunkedArray"):
            reader = pa.RecordBatchReader.from_stream(data)
            return ObjectRows(reader.schema.names, _write_stream(reader, keep, scratch.new_path()))
    raise FourfoldError(
        "A log is a path or a list of them, a Polars, pandas or Spark frame, Arrow data, a DuckDB relation, a "
        f"database's connection or a tally, not a {type(data).__name__}."
    )


@contextmanager
def _translate_errors(data: object) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, TypeError) as error:
        details = "; ".join(map(str, error.args))
        raise FourfoldError(f"Cannot read the {type(data).__name__}: {details}. Give each column one type.") from error
    except Exception as error:
        if get_library(error) != "duckdb":
            raise
        raise FourfoldError(f"The DuckDB relation cannot run: {summarize_error(error)}.") from error


def _read_polars(frame: pl.DataFrame | pl.LazyFrame, keep: ColumnFilter) -> ObjectRows:
    try:
        schema = frame.collect_schema()
        names = select_columns(schema.names(), keep)
        if any(isinstance(schema[name], pl.BaseExtension) for name in names):  # Such as JSON, or pandas' periods.
            rows = frame.lazy().select(cols(names)).collect().to_arrow()
            return ObjectRows(schema.names(), _to_frame(rows))
        return ObjectRows(schema.names(), frame)
    except pl.exceptions.PolarsError as error:
        raise FourfoldError(f"The lazy frame cannot run: {summarize_error(error)}.") from error


def _read_duckdb(relation: Any, keep: ColumnFilter, scratch: ScratchFolder) -> ObjectRows:
    import pyarrow as pa

    names = list(relation.columns)
    # DuckDB cannot select between names that differ only by case.
    if len({name.casefold() for name in names}) == len(names):
        relation = relation.select(", ".join(quote_name(name, DUCKDB) for name in select_columns(names, keep)))
    return ObjectRows(names, _write_stream(pa.RecordBatchReader.from_stream(relation), keep, scratch.new_path()))


def _read_pandas(frame: Any, keep: ColumnFilter) -> ObjectRows:
    import pyarrow as pa

    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(index_names).rename(columns=str)
    names = list(frame.columns)
    frame = frame[select_columns(names, keep)]
    for name in frame.columns:
        if _holds_intervals_or_periods(frame[name]):
            frame = frame.copy(deep=False)
            frame[name] = _format_as_text(frame[name])
    return ObjectRows(names, _to_frame(pa.Table.from_pandas(frame, preserve_index=False)))


def to_polars_series(values: Any) -> pl.Series:
    """Convert a list, a 1-D NumPy array, or pandas' or Arrow's values. Among objects, NaN is null."""
    import pyarrow as pa

    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if get_library(values) == "pandas" and _holds_intervals_or_periods(values):
            values = _format_as_text(values)
        values = pa.array(values, from_pandas=True)
    return _to_frame(pa.table({"values": values})).to_series()


def _holds_intervals_or_periods(series: Any) -> bool:
    values = getattr(series.dtype, "categories", series)
    return str(values.dtype).startswith(("interval", "period"))


def _format_as_text(series: Any) -> Any:
    """The bins of `pandas.cut`, or periods, as the text that pandas shows for them. Categories keep their order."""
    if not hasattr(series.dtype, "categories"):
        return series.astype("string")
    categorical = getattr(series, "array", series)
    return categorical.rename_categories(categorical.categories.astype("string"))


def _read_arrow_table(table: "pa.Table", keep: ColumnFilter) -> ObjectRows:
    names = table.schema.names
    return ObjectRows(names, _to_frame(table.select(select_columns(names, keep))))


def select_columns(names: list[str], keep: ColumnFilter) -> list[str]:
    """Return the names that `keep` accepts, or else the first, so that the rows can still be counted."""
    selected = [name for name in names if keep(name)] or names[:1]
    check_unique_names(selected)
    return selected


def check_unique_names(names: Sequence[str]) -> None:
    repeated = sorted(name for name, count in Counter(names).items() if count > 1)
    if repeated:
        raise FourfoldError(
            f"The log has more than one column named {format_values(repeated)}. Rename or drop one.", value=repeated[0]
        )


def _to_frame(table: "pa.Table") -> pl.DataFrame:
    """Convert a table to plain types, but for ordered categories, which become an Enum."""
    from fourfold.inputs.plain_types import to_plain_table

    frame = pl.DataFrame(to_plain_table(table))
    for index, values in enumerate(table.columns):
        if categories := list_ordered_dictionary(values):
            frame.replace_column(index, frame.to_series(index).cast(pl.Enum(categories)))
    return frame


def _write_stream(reader: "pa.RecordBatchReader", keep: ColumnFilter, target: str) -> str:
    """Save a stream's needed columns as Parquet, since it can be read only once and may not fit in memory."""
    import pyarrow as pa

    from fourfold.inputs.plain_types import write_plain_parquet

    names = select_columns(reader.schema.names, keep)
    schema = pa.schema(map(reader.schema.field, names))
    write_plain_parquet(schema, (batch.select(names) for batch in reader), target)
    return target
