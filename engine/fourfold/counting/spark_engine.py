"""The Spark engine: generated Spark SQL on the executors, of which only counts come back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import polars as pl

from fourfold.counting.engine import Engine, ScanError
from fourfold.counting.limits import check_limits, too_many_slices
from fourfold.counting.plan import Counted, Rows
from fourfold.counting.spark_files import SparkFiles
from fourfold.formulas.dialects import SPARK
from fourfold.formulas.names import LABEL, PREDICTED, PREFIX
from fourfold.formulas.query import Query
from fourfold.formulas.to_sql import to_sql
from fourfold.formulas.tree import call
from fourfold.logs.labels import MAX_CLASSES
from fourfold.logs.log import Log
from fourfold.logs.shards import Shard
from fourfold.logs.spark_tables import SparkError, asking_spark, collected, session_of, table_shard

# A tally of up to this many rows is collected unseen. A larger one has its slices counted on the executors first.
UNSEEN_ROWS = 1 << 19


class _TooManyRowsError(Exception):
    pass


@contextmanager
def _running() -> Iterator[None]:
    try:
        with asking_spark():
            yield
    except SparkError as failure:
        if failure.is_about_rows:
            raise ScanError(failure.detail) from failure
        raise


class SparkEngine(Engine):
    in_sql = True

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._most_rows: int | None = None
        self.session = session_of(log)
        with asking_spark():
            self._files = SparkFiles(self.session, log)

    def source(self, shard: Shard, names: Sequence[str]) -> Query:
        if shard.table is not None:
            return replace(shard.table, columns={name: shard.table.columns[name] for name in names})
        with _running():
            return self._files.relation(shard, names)

    def _frame(self, query: Query) -> Any:
        return self.session.sql(to_sql(query, SPARK))

    def run(self, query: Query) -> pl.DataFrame:
        most = self._most_rows
        with _running():
            frame = self._frame(query)
            table = collected(frame if most is None else frame.limit(most + 1), query.names)
        if most is not None and table.height > most:
            raise _TooManyRowsError
        return table

    def shard_of(self, query: Query) -> Shard:
        with _running():
            return table_shard(self.log, self._frame(query), query.names)

    def count(self, rows: Rows, tables: Sequence[Counted]) -> list[pl.DataFrame]:
        self._most_rows = UNSEEN_ROWS
        try:
            return super().count(rows, tables)
        except _TooManyRowsError:
            pass
        finally:
            self._most_rows = None
        self._check_limits(self.read(rows), tables)
        return super().count(rows, tables)

    def _check_limits(self, rows: Query, tables: Sequence[Counted]) -> None:
        def distinct(names: Sequence[str]) -> Query:
            return rows.group(names, {"ff_rows_here": call("count")}).select(names)

        def size(names: Sequence[str]) -> int:
            return int(self.run(distinct(names).group([], {"ff_size": call("count")})).item())

        limit = self.log.settings.max_slices
        for keys in {tuple(name for name in table.dimensions if not name.startswith(PREFIX)) for table in tables}:
            if keys and (slices := size(keys)) > limit:
                raise too_many_slices({key: size([key]) if keys[1:] else slices for key in keys}, limit)
        for name in (name for name in (LABEL, PREDICTED) if name in rows.names):
            check_limits(self.run(distinct([name]).order(top=MAX_CLASSES + 1)), (), limit)
