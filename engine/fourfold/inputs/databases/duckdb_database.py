"""A DuckDB file, or the caller's connection to DuckDB."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from fourfold.front_end import format_option
from fourfold.inputs.databases.base import (
    BATCH_ROWS,
    FIRST_TIME,
    LAST_TIME,
    CountingDatabase,
    DatabaseError,
    TableColumn,
    select_by_position,
)
from fourfold.inputs.databases.location import DatabaseLocation
from fourfold.inputs.databases.names import TableName, quote
from fourfold.inputs.duckdb_connection import connect_duckdb, floor_to_microseconds, translate_interrupts
from fourfold.inputs.log import Log
from fourfold.inputs.plain_types import to_plain_table, write_plain_parquet
from fourfold.inputs.source import SourceColumn, get_column_type
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import sql_literal
from fourfold.notes import note
from fourfold.phrases import summarize_error

# The types that are read as they are. A column of any other is read as its text.
_TYPES: Mapping[str, pl.DataType] = {
    "boolean": pl.Boolean(),
    "tinyint": pl.Int8(),
    "smallint": pl.Int16(),
    "integer": pl.Int32(),
    "bigint": pl.Int64(),
    "utinyint": pl.UInt8(),
    "usmallint": pl.UInt16(),
    "uinteger": pl.UInt32(),
    "ubigint": pl.UInt64(),
    "hugeint": pl.Decimal(38, 0),
    "uhugeint": pl.Decimal(38, 0),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "enum": pl.Categorical(),
    "blob": pl.Binary(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us"),
    "timestamp with time zone": pl.Datetime("us", "UTC"),
    "null": pl.Null(),
}
# DuckDB would not attach a file under one of these names.
_RESERVED_CATALOGS = ("memory", "system", "temp", "main")
_LIST_TABLES = """
    SELECT table_catalog, table_schema, table_name, in_search_path(table_catalog, table_schema)
    FROM information_schema.tables
"""


class DuckDBDatabase(CountingDatabase):
    dialect = DUCKDB
    has_fast_grouping_sets = True

    def __init__(self, location: DatabaseLocation, log: Log) -> None:
        super().__init__(location.name)
        self._owns_transaction = False
        with self.translate_errors(), ExitStack() as stack:
            self._connection = location.target
            if not location.is_open_connection:
                self._connection = stack.enter_context(_open_file(location.target, log))
            elif log.settings.memory:
                note(
                    f"{format_option('memory')} has no effect on queries in your own connection. Set its memory_limit."
                )
            if not self._is_in_transaction():
                self._connection.execute("BEGIN TRANSACTION READ ONLY")
                self._owns_transaction = True
            self._open_file = stack.pop_all()

    def _is_in_transaction(self) -> bool:
        """Outside one, each statement has a transaction of its own."""
        first, second = (self._connection.execute("SELECT txid_current()").fetchall() for _ in range(2))
        return bool(first == second)

    def _end_transaction(self) -> None:
        with self._open_file, suppress(duckdb.Error):
            if self._owns_transaction:
                self._connection.execute("ROLLBACK")

    def _explain_error(self, error: Exception) -> DatabaseError | None:
        if not isinstance(error, duckdb.Error):
            return None
        cause, advice = summarize_error(error), ""
        if "Could not set lock" in cause:
            cause = "another process has it open for writing, and DuckDB then lets no other read it"
            advice = "Close it there, or in that process pass Fourfold the connection."
        elif "different configuration" in cause:
            cause, advice = "this process has it open already", "Pass that connection in place of the path."
        is_about_rows = isinstance(error, duckdb.DataError | duckdb.InvalidInputException)
        return DatabaseError(self.name, cause, advice, is_about_rows=is_about_rows)

    @contextmanager
    def _execute(self, sql: str) -> Iterator[Any]:
        with self.translate_errors():
            try:
                with translate_interrupts(self._connection):
                    yield self._connection.sql(sql)
            except duckdb.Error:
                if self._owns_transaction:  # The error has ended it, and its cause is yet to be looked for.
                    self._connection.execute("ROLLBACK; BEGIN TRANSACTION READ ONLY")
                raise

    def list_tables(self) -> list[TableName]:
        with self._execute(_LIST_TABLES) as result:
            rows = result.fetchall()
        # As in DuckDB's own SQL, a temporary table hides a lasting one.
        temporary = {name.casefold() for catalog, _, name, _ in rows if catalog == "temp"}
        return [
            TableName((catalog, schema, name), is_on_path and (catalog == "temp" or name.casefold() not in temporary))
            for catalog, schema, name, is_on_path in rows
        ]

    def describe_table(self, table: TableName) -> dict[str, TableColumn]:
        return self.describe_query(table.sql)

    def describe_query(self, from_sql: str) -> dict[str, TableColumn]:
        with self._execute(f"SELECT * FROM {from_sql}") as result:  # It runs only when its rows are asked for.
            types = dict(zip(result.columns, result.types, strict=True))
        columns = {}
        for outer, outer_type in types.items():
            for column in _walk_struct((outer,), quote(outer), outer_type):
                name = ".".join(column.stored.path)
                if name == outer or name not in types:  # A column of that very name wins over a field.
                    columns[name] = column
        return columns

    def fetch(self, sql: str) -> pl.DataFrame:
        with self._execute(sql) as result:
            return pl.DataFrame(to_plain_table(_with_finite_times(result).to_arrow_table()))

    def copy_columns(self, from_sql: str, columns: Mapping[str, TableColumn], target: str) -> list[str]:
        with self._execute(f"SELECT {select_by_position(columns)} FROM {from_sql}") as result:
            try:
                reader = _with_finite_times(result).to_arrow_reader(BATCH_ROWS)
                write_plain_parquet(reader.schema, reader, target)
            except OSError as error:  # How Arrow passes on an error that DuckDB meets halfway.
                raise DatabaseError(self.name, summarize_error(error)) from error
        return []


def _open_file(path: str, log: Log) -> duckdb.DuckDBPyConnection:
    """Attach the file to a connection of our own, which keeps to the memory limit and shares no settings."""
    name = Path(path).name.lstrip(".").partition(".")[0]  # Its views may know it by the name that DuckDB gives it.
    catalog = quote("ff_database" if name.casefold() in _RESERVED_CATALOGS else name)
    with ExitStack() as close_on_error:
        connection = close_on_error.enter_context(connect_duckdb(log.settings, log.scratch))
        absolute_path = sql_literal(str(Path(path).absolute()), DUCKDB)
        try:
            connection.execute(f"ATTACH {absolute_path} AS {catalog} (READ_ONLY); USE {catalog}")
        except duckdb.ResourceInUseException:  # This process has it open for writing, as a notebook may.
            return duckdb.connect(path)
        close_on_error.pop_all()
    return connection


def _with_finite_times(result: Any) -> Any:
    columns = []
    for position, column_type in enumerate(result.types, 1):
        sql = f"#{position}"
        if _to_dtype(column_type).is_temporal():
            zone = "+00" if column_type.id == "timestamp with time zone" else ""
            first, last = (f"CAST('{time}{zone}' AS {column_type})" for time in (FIRST_TIME, LAST_TIME))
            sql = f"CASE {sql} WHEN '-infinity' THEN {first} WHEN 'infinity' THEN {last} ELSE {sql} END"
        columns.append(f"{sql} AS c{position - 1}")
    return result.project(", ".join(columns))


def _walk_struct(path: tuple[str, ...], sql: str, column_type: Any) -> Iterator[TableColumn]:
    """Yield a column or, for a struct, each field that is not itself one."""
    if column_type.id != "struct":
        dtype = _to_dtype(column_type)
        yield TableColumn(SourceColumn(get_column_type(dtype), dtype, path), _read_as(sql, column_type, dtype))
        return
    for name, inner_type in column_type.children:
        yield from _walk_struct((*path, name), f"{sql}[{sql_literal(name, DUCKDB)}]", inner_type)


def _to_dtype(column_type: Any) -> pl.DataType:
    match column_type.id:
        case "struct":
            return pl.Struct({name: _to_dtype(inner) for name, inner in column_type.children})
        case "list" | "array":
            return pl.List(_to_dtype(dict(column_type.children)["child"]))
        case "map":
            return pl.Map(*(_to_dtype(inner) for _, inner in column_type.children))
        case "decimal":
            return pl.Decimal(*(number for _, number in column_type.children))
        case "timestamp_s" | "timestamp_ms" | "timestamp_ns":
            return pl.Datetime("us")
        case "timestamptz_ns":
            return pl.Datetime("us", "UTC")
        case name:
            return _TYPES.get(name, pl.String())


def _read_as(sql: str, column_type: Any, dtype: pl.DataType) -> str:
    """The SQL that gives a column the type that `_to_dtype` names."""
    match column_type.id:
        case "array":
            return f"CAST({sql} AS {dict(column_type.children)['child']}[])"
        case "timestamp_s" | "timestamp_ms":
            return f"CAST({sql} AS TIMESTAMP)"
        case "timestamp_ns":
            return floor_to_microseconds(sql, pl.Datetime("ns"))
        case "timestamptz_ns":
            return floor_to_microseconds(sql, pl.Datetime("ns", "UTC"))
        case "variant" if dtype == pl.String:
            sql = f"CAST({sql} AS JSON)"
    # A collation of the column's own, such as NOCASE, would group "a" with "A".
    return f'CAST({sql} AS VARCHAR) COLLATE "C"' if dtype == pl.String else sql
