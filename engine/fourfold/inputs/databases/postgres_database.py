"""PostgreSQL, through psycopg."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from typing import Any, cast

import polars as pl
import pyarrow as pa

from fourfold.errors import QUERY_ERROR_PREFIX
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
from fourfold.inputs.databases.postgres_address import import_psycopg
from fourfold.inputs.plain_types import write_plain_parquet
from fourfold.inputs.source import FLOAT_DIGITS, INTEGER_DIGITS, SourceColumn, get_column_type
from fourfold.ir.expressions import BinIndex, Op, Operation
from fourfold.ir.sql.dialects import POSTGRES
from fourfold.phrases import summarize_error

# The types that are read as they are. A column of any other is read as its text.
_TYPES: Mapping[str, pl.DataType] = {
    "bool": pl.Boolean(),
    "int2": pl.Int16(),
    "int4": pl.Int32(),
    "int8": pl.Int64(),
    "float4": pl.Float32(),
    "float8": pl.Float64(),
    "text": pl.String(),
    "bytea": pl.Binary(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us"),
    "timestamptz": pl.Datetime("us", "UTC"),
}
# Where a cast to text would not give what psql shows, or what a JSON string or null stands for.
_TEXT_FORMS = {"inet": "abbrev({})", "json": "({} #>> '{{}}')", "jsonb": "({} #>> '{{}}')"}
# What stands for a numeric with no precision, or with more than Polars has.
_LONG_DECIMAL = pl.Decimal(38, 10)

# Unless the URL says otherwise, a server that is gone is noticed within about a minute. libpq would wait for hours.
_CONNECTION_DEFAULTS = {
    "connect_timeout": 15,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
    "fallback_application_name": "fourfold",
    "client_encoding": "utf8",
}
# These last until the transaction ends.
_TRANSACTION_SETTINGS = {
    "transaction_read_only": "on",
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "extra_float_digits": "3",
    # Compiling a long expression takes seconds, and gains little.
    "jit": "off",
    # The planner has no statistics on the computed ids that we join by, and only a hash join is fast at any size.
    "enable_mergejoin": "off",
    "enable_nestloop": "off",
}
_DATA_ERROR_CLASS = "22"
_QUERY_CANCELED = "57014"

_LIST_TABLES = """
    SELECT nspname, relname, pg_table_is_visible(pg_class.oid)
    FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname NOT IN ('pg_catalog', 'information_schema')
        AND NOT pg_is_other_temp_schema(relnamespace)
"""
_LIST_READABLE_COLUMNS = """
    SELECT attname, collisdeterministic IS FALSE
    FROM pg_catalog.pg_attribute LEFT JOIN pg_catalog.pg_collation ON pg_collation.oid = attcollation
    WHERE attrelid = CAST(%s AS regclass) AND attnum > 0 AND has_column_privilege(attrelid, attnum, 'SELECT')
    ORDER BY attnum
"""
_LIST_TYPES = """
    SELECT own.oid, coalesce(item.typname, own.typname), item.oid IS NOT NULL
    FROM pg_catalog.pg_type AS own LEFT JOIN pg_catalog.pg_type AS item ON item.typarray = own.oid
    WHERE own.oid = ANY(%s)
"""
_HAS_UNICODE_CASE = """
    SELECT 1 FROM pg_catalog.pg_collation WHERE collname = 'und-x-icu' AND getdatabaseencoding() = 'UTF8'
"""
# What a printed query has no use for, and would be harder to read with.
_DIALECT = replace(
    POSTGRES,
    functions={
        **POSTGRES.functions,
        BinIndex: "width_bucket(CAST({0} AS float8), CAST({parameter} AS float8[]))",
        # A column that comes with the labels may be boolean, and only arrays of those have a min() and a max().
        Op.MIN: "(min(ARRAY[{0}]) FILTER (WHERE {0} IS NOT NULL))[1]",
        Op.MAX: "(max(ARRAY[{0}]) FILTER (WHERE {0} IS NOT NULL))[1]",
    },
)
# Under the collation "C", and some others, lower() leaves É as it is.
_UNICODE_CASE: Mapping[Operation, str] = {
    Op.LOWER: '(lower(({0}) COLLATE "und-x-icu") COLLATE "C")',
    Op.UPPER: '(upper(({0}) COLLATE "und-x-icu") COLLATE "C")',
}


class PostgresDatabase(CountingDatabase):
    dialect = _DIALECT
    has_fast_grouping_sets = False

    def __init__(self, location: DatabaseLocation) -> None:
        super().__init__(location.name)
        self._psycopg = import_psycopg()
        self._types: dict[int, tuple[str, bool]] = {}
        with self.translate_errors(), ExitStack() as stack:
            self._connection = location.target
            if not location.is_open_connection:
                self._connection = self._connect(location.target)
                stack.callback(self._connection.close)
            self._begin(stack)
            if self._fetch_rows(_HAS_UNICODE_CASE):
                self.dialect = replace(_DIALECT, functions={**_DIALECT.functions, **_UNICODE_CASE})
            self._transaction = stack.pop_all()

    def _connect(self, address: str) -> Any:
        defaults = dict(_CONNECTION_DEFAULTS)
        if "PGCONNECT_TIMEOUT" in os.environ:
            del defaults["connect_timeout"]
        return self._psycopg.connect(**{**defaults, **self._psycopg.conninfo.conninfo_to_dict(address)})

    def _begin(self, stack: ExitStack) -> None:
        """Counting and ranking are queries of their own, and must see the same rows.

        Inside a transaction of the caller's this is a savepoint, and that transaction's isolation holds.
        """
        is_idle = self._connection.info.transaction_status == self._psycopg.pq.TransactionStatus.IDLE
        stack.enter_context(self._connection.transaction(force_rollback=True))
        statements = [f"SET LOCAL {name} = '{value}'" for name, value in _TRANSACTION_SETTINGS.items()]
        if is_idle:
            statements.insert(0, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self._connection.execute("; ".join(statements), prepare=False)

    def _end_transaction(self) -> None:
        with suppress(self._psycopg.Error):  # The connection may be what failed.
            self._transaction.close()

    def _explain_error(self, error: Exception) -> DatabaseError | None:
        if isinstance(error, pa.ArrowException):  # Such as an array of arrays.
            return DatabaseError(self.name, summarize_error(error))
        if not isinstance(error, self._psycopg.Error):
            return None
        state, cause = error.sqlstate or "", summarize_error(error)
        if QUERY_ERROR_PREFIX in cause:  # Our query raises by a cast that fails, whose message quotes ours.
            cause = cause.removesuffix('"')
        advice = ""
        if state == _QUERY_CANCELED:
            advice = "To allow a query more time, end the URL with ?options=-cstatement_timeout%3D30min"
        return DatabaseError(self.name, cause, advice, is_about_rows=state.startswith(_DATA_ERROR_CLASS))

    @contextmanager
    def _execute(self, sql: str, *parameters: object, streams: bool = False) -> Iterator[Any]:
        """A cursor on a query's rows. It runs in a savepoint, so that the transaction outlives an error in it."""
        row_factory = self._psycopg.rows.tuple_row
        with self.translate_errors(), self._connection.transaction():
            if streams:  # The server would not run a cursor's query in parallel.
                cursor = self._psycopg.ServerCursor(self._connection, "fourfold", row_factory=row_factory)
            else:
                cursor = self._psycopg.Cursor(self._connection, row_factory=row_factory)
            with cursor:
                for type_name, loader in _build_time_loaders().items():
                    cursor.adapters.register_loader(type_name, loader)
                # In binary a real keeps its exact value. Text would be rounded twice on its way.
                yield cursor.execute(sql, parameters or None, binary=True, **({} if streams else {"prepare": False}))

    def _fetch_rows(self, sql: str, *parameters: object) -> list[Any]:
        with self._execute(sql, *parameters) as cursor:
            return list(cursor.fetchall())

    def list_tables(self) -> list[TableName]:
        return [TableName((schema, name), is_visible) for schema, name, is_visible in self._fetch_rows(_LIST_TABLES)]

    def describe_table(self, table: TableName) -> dict[str, TableColumn]:
        """A role may have been granted only some columns. With none, the server says that it may read nothing."""
        readable = dict(self._fetch_rows(_LIST_READABLE_COLUMNS, table.sql))
        columns = self.describe_query(f"(SELECT {', '.join(map(quote, readable)) or '*'} FROM {table.sql}) AS log")
        for name, ignores_differences in readable.items():
            if ignores_differences:  # Its collation would group "a" with "A".
                columns[name] = columns[name]._replace(sql=f'{columns[name].sql} COLLATE "C"')
        return columns

    def describe_query(self, from_sql: str) -> dict[str, TableColumn]:
        with self._execute(f"SELECT * FROM {from_sql} LIMIT 0") as cursor:
            fields = cursor.description or []
        self._learn_types(fields)
        return {field.name: _read_field(field, *self._types[field.type_code]) for field in fields}

    def _learn_types(self, fields: list[Any]) -> None:
        if unknown := {field.type_code for field in fields} - self._types.keys():
            rows = self._fetch_rows(_LIST_TYPES, list(unknown))
            self._types |= {code: (name, is_array) for code, name, is_array in rows}

    def _build_schema(self, fields: list[Any]) -> pa.Schema:
        self._learn_types(fields)
        dtypes = [_to_dtype(*self._types[field.type_code]) for field in fields]
        empty = pl.DataFrame(schema={f"c{index}": dtype for index, dtype in enumerate(dtypes)})
        return empty.to_arrow(compat_level=pl.CompatLevel.oldest()).schema

    def fetch(self, sql: str) -> pl.DataFrame:
        with self._execute(sql) as cursor:
            fields = cursor.description
            schema = self._build_schema(fields)
            result = pl.DataFrame(pa.Table.from_batches(_read_batches(cursor, schema), schema))
        is_numeric = [self._types[field.type_code] == ("numeric", False) for field in fields]
        return result.with_columns(_to_number(values) for values, own in zip(result, is_numeric, strict=True) if own)

    def copy_columns(self, from_sql: str, columns: Mapping[str, TableColumn], target: str) -> list[str]:
        columns = {name: self._narrow_decimal(from_sql, column) for name, column in columns.items()}
        with self._execute(f"SELECT {select_by_position(columns)} FROM {from_sql}", streams=True) as cursor:
            schema = self._build_schema(cursor.description)
            write_plain_parquet(schema, _read_batches(cursor, schema), target)
        # As text they keep all their digits.
        return [name for name, column in columns.items() if column.stored.kind == "decimal"]

    def _narrow_decimal(self, from_sql: str, column: TableColumn) -> TableColumn:
        """A numeric of no fixed scale becomes a float, as it does in a query, unless that would lose digits."""
        if column.stored.dtype != _LONG_DECIMAL:
            return column
        trimmed = f"trim_scale({column.sql})"
        is_long = f"length(ltrim(translate(CAST(ff_number AS text), '-.', ''), '0')) > {FLOAT_DIGITS}"
        if self._fetch_rows(
            f"SELECT 1 FROM (SELECT {trimmed} FROM {from_sql}) AS log(ff_number) WHERE {is_long} LIMIT 1"
        ):
            return column._replace(sql=trimmed)
        return TableColumn(SourceColumn("float64", pl.Float64()), f"CAST({column.sql} AS float8)")


@cache
def _build_time_loaders() -> dict[str, type]:
    """psycopg's own refuse infinity."""
    from psycopg.types.datetime import DateBinaryLoader, TimestampBinaryLoader, TimestamptzBinaryLoader

    def extend(base: Any, size: int, convert: Callable[[datetime], date]) -> type:
        highest = (1 << (8 * size - 1)) - 1
        ends = {-highest - 1: convert(FIRST_TIME), highest: convert(LAST_TIME)}
        by_bytes = {number.to_bytes(size, signed=True): time for number, time in ends.items()}

        class Loader(base):  # type: ignore[misc]
            def load(self, data: bytes) -> date:
                return by_bytes.get(bytes(data)) or cast(date, super().load(data))

        return Loader

    return {
        "date": extend(DateBinaryLoader, 4, datetime.date),
        "timestamp": extend(TimestampBinaryLoader, 8, lambda time: time),
        "timestamptz": extend(TimestamptzBinaryLoader, 8, lambda time: time.replace(tzinfo=UTC)),
    }


def _to_dtype(type_name: str, is_array: bool) -> pl.DataType:
    dtype = _TYPES.get(type_name, pl.String())
    return pl.List(dtype) if is_array else dtype


def _read_field(field: Any, type_name: str, is_array: bool) -> TableColumn:
    sql = quote(field.name)
    if type_name == "numeric" and not is_array:
        sql, dtype = _read_numeric(sql, field.precision, field.scale)
    elif type_name in _TEXT_FORMS and not is_array:
        sql, dtype = _TEXT_FORMS[type_name].format(sql), pl.String()
    elif type_name in _TYPES:
        dtype = _to_dtype(type_name, is_array)
    else:
        read_as = "float8" if type_name == "numeric" else "text"
        sql, dtype = f"CAST({sql} AS {read_as}{'[]' if is_array else ''})", _to_dtype(read_as, is_array)
    return TableColumn(SourceColumn(get_column_type(dtype), dtype, (field.name,)), sql)


def _read_numeric(sql: str, precision: int | None, scale: int | None) -> tuple[str, pl.DataType]:
    number = f"nullif({sql}, 'NaN')"
    if precision is not None and scale == 0:
        if precision <= INTEGER_DIGITS:
            return f"CAST({number} AS int8)", pl.Int64()
        return number, pl.Decimal(_LONG_DECIMAL.precision, 0)
    if precision is not None and precision <= FLOAT_DIGITS:
        return f"CAST({sql} AS float8)", pl.Float64()
    return number, _LONG_DECIMAL


def _to_number(text: pl.Series) -> pl.Series:
    """A result's numeric is a sum of integers, or else comes of a literal such as 0.5."""
    integers = text.cast(pl.Int64, strict=False)
    return integers if 0 < integers.count() == text.count() else text.cast(pl.Float64)


def _read_batches(cursor: Any, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    while rows := cursor.fetchmany(BATCH_ROWS):
        columns = zip(zip(*rows, strict=True), schema.types, strict=True)
        yield pa.record_batch([_to_array(values, dtype) for values, dtype in columns], schema=schema)


def _to_array(values: Sequence[object], dtype: pa.DataType) -> pa.Array:
    """A numeric may have more digits than Arrow's decimals, so it becomes text."""
    if isinstance(next((value for value in values if value is not None), None), Decimal):
        values = [None if value is None else f"{value:f}" for value in values]
    return pa.array(values, dtype)
