"""A SQLite file, or the caller's connection to one. Its rows are copied out, since any value may be of any type."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from fourfold.inputs.databases.base import BATCH_ROWS, Database, DatabaseError, TableColumn
from fourfold.inputs.databases.location import DatabaseLocation
from fourfold.inputs.databases.names import TableName, quote
from fourfold.inputs.plain_types import write_plain_parquet
from fourfold.inputs.source import SourceColumn, get_column_type
from fourfold.phrases import summarize_error

_SECONDS_TO_WAIT_FOR_A_WRITER = 30
_LIST_TABLES = """
    SELECT 'main', name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'
    UNION ALL SELECT 'temp', name FROM sqlite_temp_master WHERE type IN ('table', 'view')
"""
# For each kind of value, whether a column has it. Text sorts after every number, and a blob after all text.
_TEST_KINDS = "max(typeof({0}) = 'real'), typeof(min({0})), typeof(max({0})), min({0}) IN (0, 1) AND max({0}) IN (0, 1)"
_UNTYPED = SourceColumn("untyped_text", pl.String())


class SQLiteDatabase(Database):
    def __init__(self, location: DatabaseLocation) -> None:
        super().__init__(location.name)
        with self.translate_errors(), ExitStack() as stack:
            self._connection = location.target
            if not location.is_open_connection:
                uri = f"{Path(location.target).absolute().as_uri()}?mode=ro"
                self._connection = sqlite3.connect(uri, uri=True, timeout=_SECONDS_TO_WAIT_FOR_A_WRITER)
                stack.callback(self._connection.close)
            if not self._connection.in_transaction:
                self._connection.execute("BEGIN")
                stack.callback(self._connection.execute, "ROLLBACK")
            self._transaction = stack.pop_all()

    def _end_transaction(self) -> None:
        with suppress(sqlite3.Error):
            self._transaction.close()

    def _explain_error(self, error: Exception) -> DatabaseError | None:
        return DatabaseError(self.name, summarize_error(error)) if isinstance(error, sqlite3.Error) else None

    def _execute(self, sql: str, *parameters: str) -> "closing[sqlite3.Cursor]":
        cursor = self._connection.cursor()
        cursor.row_factory = None  # The caller's connection may have one.
        return closing(cursor.execute(sql, parameters))

    def _fetch_rows(self, sql: str, *parameters: str) -> list[Any]:
        with self.translate_errors(), self._execute(sql, *parameters) as cursor:
            return cursor.fetchall()

    def list_tables(self) -> list[TableName]:
        rows = self._fetch_rows(_LIST_TABLES)
        temporary = {name for schema, name in rows if schema == "temp"}
        return [TableName((schema, name), schema == "temp" or name not in temporary) for schema, name in rows]

    def describe_table(self, table: TableName) -> dict[str, TableColumn]:
        """A declared type says no more than what text or 0 and 1 stand for. The values decide the rest."""
        fields = self._fetch_rows("SELECT name, upper(type) FROM pragma_table_xinfo(?, ?)", *reversed(table.parts))
        # With a + the column is an expression, to which no converter of the caller's applies.
        return {name: TableColumn(_read_declared_type(declared), f"+{quote(name)}") for name, declared in fields}

    def copy_columns(self, from_sql: str, columns: Mapping[str, TableColumn], target: str) -> list[str]:
        stored = {name: self._choose_type(from_sql, column) for name, column in columns.items()}
        schema = pl.Schema({f"c{index}": column.dtype for index, column in enumerate(stored.values())})
        arrow_schema = pl.DataFrame(schema=schema).to_arrow().schema
        sql = f"SELECT {', '.join(column.sql for column in columns.values())} FROM {from_sql}"
        with self.translate_errors(), self._execute(sql) as cursor:
            batches = iter(lambda: cursor.fetchmany(BATCH_ROWS), [])
            write_plain_parquet(arrow_schema, (_to_batch(rows, schema) for rows in batches), target)
        return [name for name, column in stored.items() if column.kind == "untyped_text"]

    def _choose_type(self, from_sql: str, column: TableColumn) -> SourceColumn:
        """Numbers beside text, such as the empty cells of an imported file, are read as a CSV file's are."""
        tests = _TEST_KINDS.format(column.sql)
        ((has_reals, lowest, highest, is_0_or_1),) = self._fetch_rows(f"SELECT {tests} FROM {from_sql}")
        dtype: pl.DataType
        if highest == "blob":
            if lowest != "blob":
                cause = f"the column {column.sql[1:]} holds blobs beside other values"
                raise DatabaseError(self.name, cause, "Give it one type, or cast it in a view.")
            dtype = pl.Binary()
        elif highest in ("text", "null"):
            return column.stored if column.stored.kind == "text" else _UNTYPED
        elif has_reals:
            dtype = pl.Float64()
        else:
            dtype = pl.Boolean() if is_0_or_1 and column.stored.kind == "boolean" else pl.Int64()
        return SourceColumn(get_column_type(dtype), dtype)


def _read_declared_type(declared: str) -> SourceColumn:
    if any(word in declared for word in ("CHAR", "CLOB", "TEXT")):
        return SourceColumn("text", pl.String())
    return SourceColumn("boolean", pl.Boolean()) if declared.startswith("BOOL") else _UNTYPED


def _to_batch(rows: Sequence[tuple[object, ...]], schema: pl.Schema) -> pa.RecordBatch:
    # Unlike SQLite's own cast, this keeps all of a real's digits where it becomes text.
    columns = zip(schema.items(), zip(*rows, strict=True), strict=True)
    frame = pl.DataFrame([pl.Series(name, values, dtype, strict=False) for (name, dtype), values in columns])
    return frame.to_arrow().to_batches()[0]
