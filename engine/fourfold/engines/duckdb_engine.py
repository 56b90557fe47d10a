"""The DuckDB engine, which compiles queries to SQL and runs them in this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, cast

import polars as pl

from fourfold.engines.base import Engine, name_by_position
from fourfold.engines.scan_error import ScanError
from fourfold.inputs.duckdb_connection import connect_duckdb, escape_glob, floor_to_microseconds, translate_interrupts
from fourfold.inputs.log import Log
from fourfold.inputs.opening import read_scratch_file
from fourfold.inputs.source import FileSource, FrameSource, LocalSource, Source, SourceColumn
from fourfold.ir.expressions import DataType, column
from fourfold.ir.queries import Query, Relation
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quote_name, sql_literal
from fourfold.ir.sql.statements import to_sql
from fourfold.phrases import summarize_error

if TYPE_CHECKING:
    import duckdb


class DuckDBEngine(Engine):
    runs_sql = True
    spills_to_disk = True

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.connection = connect_duckdb(log.settings, log.scratch)
        self._registered_frames = 0

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def read_columns(self, source: Source, names: Sequence[str]) -> Query:
        if isinstance(source, LocalSource) and source.joined is not None:
            return source.joined.build_query(
                names,
                partial(self.read_columns, source.without_joined()),
                lambda table: self._read_frame(FrameSource.from_frame(table), table.columns),
            )
        if isinstance(source, FileSource):
            return _read_parquet(source, names)
        assert isinstance(source, FrameSource), "a table has an engine of its own"
        return self._read_frame(source, names)

    def _read_frame(self, source: FrameSource, names: Sequence[str]) -> Relation:
        aliases = name_by_position(names)
        frame = source.fetch_rows(names).rename(aliases).cast({pl.Float16: pl.Float32})  # DuckDB has no float16.
        if source.is_lazy:  # It may not fit in memory, so it goes through a file.
            path = self.log.scratch.new_path()
            frame.sink_parquet(path, compression="lz4")
            copy = _read_parquet(read_scratch_file(path), list(aliases.values()))
            return Relation(copy.sql, {name: copy.columns[alias] for name, alias in aliases.items()}, title="log")
        self._registered_frames += 1
        view = f"ff_frame_{self._registered_frames}"
        self.connection.register(view, frame.collect().to_arrow())
        columns = {name: floor_to_microseconds(alias, source.columns[name].dtype) for name, alias in aliases.items()}
        return Relation(view, columns, title="log")

    def run(self, query: Query) -> pl.DataFrame:
        with _translate_errors(self.connection):
            result = self.connection.sql(to_sql(query, DUCKDB)).to_arrow_table()
        return pl.DataFrame(result.rename_columns(list(query.names)))

    def materialize(self, query: Query) -> FileSource:
        columns = {alias: column(name) for name, alias in name_by_position(query.names).items()}
        path = self.log.scratch.new_path()
        with _translate_errors(self.connection):
            self.connection.sql(to_sql(query.select((), columns), DUCKDB)).write_parquet(path, compression="snappy")
        return read_scratch_file(path).with_column_names(query.names)


@contextmanager
def _translate_errors(connection: "duckdb.DuckDBPyConnection") -> Iterator[None]:
    import duckdb

    try:
        with translate_interrupts(connection):
            yield
    except duckdb.Error as error:
        raise ScanError.from_database(summarize_error(error)) from error


def _read_parquet(source: FileSource, names: Sequence[str]) -> Relation:
    source.fetch_columns(names)
    paths = [escape_glob(file.parquet_path) for file in source.files]
    sql = f"read_parquet([{sql_literal(paths, DUCKDB)}], hive_partitioning = false, can_have_nan = true)"
    return build_file_relation(sql, source, names)


def build_file_relation(sql: str, source: FileSource, names: Sequence[str]) -> Relation:
    """The named columns of a table function, such as `read_parquet(...)`, that reads a source's files in order."""
    if _has_ambiguous_names(source):
        identifiers = name_by_position(source.schema)
        sql += f" AS log({', '.join(identifiers.values())})"
    else:
        identifiers = {name: quote_name(name, DUCKDB) for name in source.schema}
    columns = {}
    for name in names:
        stored = source.columns[name]
        if stored.is_partition:
            values = sql_literal(source.get_partition_values(name), DUCKDB)
            sql_type = _get_partition_type(stored)
            columns[name] = f"CAST([{values}] AS {sql_type}[])[CAST(file_index AS BIGINT) + 1]"
        else:
            columns[name] = _read_stored_column(identifiers[stored.stored_path[0]], stored)
    return Relation(sql, columns, title="log")


def _get_partition_type(stored: SourceColumn) -> str:
    if isinstance(stored.dtype, pl.Decimal):
        return f"DECIMAL({stored.dtype.precision}, {stored.dtype.scale})"
    return DUCKDB.types.get(cast("DataType", stored.kind), "VARCHAR")


def _has_ambiguous_names(source: FileSource) -> bool:
    """Whether two columns differ only by case, or one has no name or hides DuckDB's own `file_index`."""
    folded = {name.casefold() for name in source.schema}
    return len(folded) < len(source.schema) or "" in folded or "file_index" in folded


def _read_stored_column(identifier: str, stored: SourceColumn) -> str:
    sql = identifier + "".join(f"[{sql_literal(field, DUCKDB)}]" for field in stored.stored_path[1:])
    if stored.is_stored_as_float32:
        return f"CAST({sql} AS DOUBLE)"
    if stored.is_stored_without_zone:
        return f"timezone('UTC', {sql})"
    return floor_to_microseconds(sql, stored.dtype)
