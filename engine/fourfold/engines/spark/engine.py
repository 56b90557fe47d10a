"""The Spark engine: generated Spark SQL on the executors, of which only counts come back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import polars as pl

from fourfold.binding.labels import MAX_CLASSES
from fourfold.engines.base import TABLE, Engine, ScanError, apart
from fourfold.engines.cardinality import check_limits, too_many_slices
from fourfold.engines.plan import Counted, Rows
from fourfold.engines.spark.file_reader import SparkFiles
from fourfold.formulas.columns import LABEL, PREDICTED, PREFIX, SCORE
from fourfold.inputs.log import Log
from fourfold.inputs.source import Shard
from fourfold.inputs.spark_tables import SparkError, asking_spark, collected, session_of, table_shard
from fourfold.ir.expressions import call, column
from fourfold.ir.queries import Query
from fourfold.ir.sql.dialects import SPARK
from fourfold.ir.sql.statements import to_sql

# A tally of up to this many rows is collected unseen. A larger one is measured on the executors first.
UNSEEN_ROWS = 1 << 19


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
        with _running():
            return collected(self._frame(query), query.names)

    def shard_of(self, query: Query) -> Shard:
        with _running():
            return table_shard(self.log, self._frame(query), query.names)

    def count(self, rows: Rows, tables: Sequence[Counted]) -> list[pl.DataFrame]:
        query = self.aggregated(rows, tables)
        with _running():
            frame = self._frame(query)
            # Cells alone are nearly always few. Binned scores often are not, and a second scan would be dear.
            if not any(SCORE in table.dimensions for table in tables):
                first = collected(frame.limit(UNSEEN_ROWS + 1), query.names)
                if first.height <= UNSEEN_ROWS:
                    return apart(first, tables)
            frame.persist()
            try:
                if frame.count() > self.log.settings.max_slices:
                    self._check_limits(self.source(table_shard(self.log, frame, query.names), query.names), tables)
                return apart(collected(frame, query.names), tables)
            finally:
                frame.unpersist()

    def _check_limits(self, aggregated: Query, tables: Sequence[Counted]) -> None:
        def size(distinct: Query) -> int:
            return int(self.run(distinct.group([], {"ff_size": call("count")})).item())

        limit = self.log.settings.max_slices
        by_keys = {
            tuple(name for name in table.dimensions if not name.startswith(PREFIX)): index
            for index, table in enumerate(tables)
        }
        for keys, index in by_keys.items():
            own = aggregated.where(column(TABLE).eq(str(index))) if len(tables) > 1 else aggregated
            if keys and (slices := size(_distinct(own, keys))) > limit:
                raise too_many_slices({key: size(_distinct(own, [key])) if keys[1:] else slices for key in keys}, limit)
        for name in (name for name in (LABEL, PREDICTED) if name in aggregated.names):
            check_limits(self.run(_distinct(aggregated, [name]).order(top=MAX_CLASSES + 1)), (), limit)


def _distinct(query: Query, names: Sequence[str]) -> Query:
    return query.group(names, {"ff_rows_here": call("count")}).select(names)
