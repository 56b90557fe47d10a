"""The DuckDB engine: generated SQL throughout."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from fourfold.engines.base import Engine, ScanError
from fourfold.errors import first_line
from fourfold.inputs.log import Log
from fourfold.inputs.opening import staged_shard
from fourfold.inputs.source import Shard
from fourfold.ir.expressions import column
from fourfold.ir.queries import Query, Relation
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import quoted, sql_literal
from fourfold.ir.sql.statements import to_sql

if TYPE_CHECKING:
    import duckdb


def connect(log: Log) -> "duckdb.DuckDBPyConnection":
    """A connection that keeps to the memory limit, spills beside the log's staged files, and downloads nothing."""
    import duckdb

    config: dict[str, str | bool | int | float | list[str]] = {
        "memory_limit": f"{max(log.settings.memory_limit, 256 << 20)}B",
        "temp_directory": log.scratch_path(".spill"),
        "preserve_insertion_order": False,
        "autoinstall_known_extensions": False,
    }
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    return connection


def literal_path(path: str) -> str:
    """A path that DuckDB will not take for a pattern."""
    return re.sub(r"[*?[]", r"[\g<0>]", path)


def parquet_relation(shard: Shard, names: Sequence[str]) -> Relation:
    shard.fetch(names)
    paths = [literal_path(file.parquet_path) for file in shard.files]
    sql = f"read_parquet([{sql_literal(paths, DUCKDB)}], hive_partitioning = false, can_have_nan = true)"
    return file_relation(sql, shard, names)


def file_relation(sql: str, shard: Shard, names: Sequence[str]) -> Relation:
    """The named columns of a table function that reads a shard's files, in their order."""
    spelled = {name: quoted(name, DUCKDB) for name in shard.schema}
    folded = {name.casefold() for name in shard.schema}
    if len(folded) < len(spelled) or folded & {"file_index", ""}:
        # DuckDB would read the wrong one of two columns that differ only by case, so they go by position.
        spelled = {name: f"c{index}" for index, name in enumerate(shard.schema)}
        sql += f" AS log({', '.join(spelled.values())})"
    columns = {}
    for name in names:
        if path := shard.columns[name].path:
            value = spelled[path[0]] + "".join(f"[{sql_literal(inner, DUCKDB)}]" for inner in path[1:])
            held = shard.columns[name]
            columns[name] = f"timezone('UTC', {value})" if held.is_utc_int96 else _in_microseconds(value, held.dtype)
        else:
            values = sql_literal(shard.partition_values(name), DUCKDB)
            columns[name] = f"CAST([{values}] AS VARCHAR[])[CAST(file_index AS BIGINT) + 1]"
    return Relation(sql, columns, title="log")


def _in_microseconds(value: str, dtype: pl.DataType) -> str:
    """DuckDB rounds nanoseconds, which would move the last moment of a day into the next."""
    if not isinstance(dtype, pl.Datetime) or dtype.time_unit != "ns":
        return value
    if dtype.time_zone:
        return f"timezone('UTC', make_timestamp(epoch_ns({value}) // 1000 - (epoch_ns({value}) % 1000 < 0)::BIGINT))"
    return f"{value}::TIMESTAMP - to_microseconds(({value}::TIMESTAMP > {value})::BIGINT)"


class DuckDBEngine(Engine):
    in_sql = True

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.connection = connect(log)
        self._registered = 0

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def source(self, shard: Shard, names: Sequence[str]) -> Query:
        if shard.frame is None:
            return parquet_relation(shard, names)
        plain = {name: f"c{index}" for index, name in enumerate(names)}
        frame = shard.lazy(names).rename(plain)
        if isinstance(shard.frame, pl.LazyFrame):  # It may not fit in memory.
            frame.sink_parquet(path := self.log.scratch_path(), compression="lz4")
            staged = parquet_relation(staged_shard(path, "the table"), list(plain.values()))
            return Relation(staged.sql, {name: staged.columns[own] for name, own in plain.items()}, title="log")
        self._registered += 1
        self.connection.register(view := f"ff_frame_{self._registered}", frame.collect().to_arrow())
        floored = {name: _in_microseconds(own, shard.columns[name].dtype) for name, own in plain.items()}
        return Relation(view, floored, title="log")

    def run(self, query: Query) -> pl.DataFrame:
        with _running():
            result = self.connection.sql(to_sql(query, DUCKDB)).to_arrow_table()
        return pl.DataFrame(result.rename_columns(list(query.names)))

    def shard_of(self, query: Query) -> Shard:
        # By position, since names may differ only by case.
        plain = {f"c{index}": column(name) for index, name in enumerate(query.names)}
        path = self.log.scratch_path()
        with _running():
            self.connection.sql(to_sql(query.select(made=plain), DUCKDB)).write_parquet(path, compression="snappy")
        shard = staged_shard(path, "the table")
        return replace(shard, columns={name: shard.columns[own] for name, own in zip(query.names, plain, strict=True)})


@contextmanager
def _running() -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.InterruptException as error:
        raise KeyboardInterrupt from error
    except RuntimeError as error:
        raise (KeyboardInterrupt if "interrupted" in str(error) else error) from None
    except duckdb.Error as error:
        raise ScanError(first_line(error)) from error
