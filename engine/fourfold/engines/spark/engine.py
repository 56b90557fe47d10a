"""The Spark engine, which compiles queries to Spark SQL. The rows stay on the executors, and only counts come back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import polars as pl

from fourfold.engines.base import Engine, split_grouping_sets
from fourfold.engines.remote_limits import MAX_UNCHECKED_ROWS, check_remote_limits
from fourfold.engines.scan_error import ScanError
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.engines.spark.file_reader import SparkReader
from fourfold.formulas.columns import SCORE
from fourfold.inputs.log import Log
from fourfold.inputs.source import LocalSource, Source, TableSource
from fourfold.inputs.spark_tables import (
    SparkError,
    collect_spark_frame,
    get_session,
    open_spark_source,
    translate_spark_errors,
)
from fourfold.ir.queries import Query
from fourfold.ir.sql.dialects import SPARK
from fourfold.ir.sql.statements import to_sql


class SparkEngine(Engine):
    runs_sql = True
    spills_to_disk = True
    is_distributed = True

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.session = get_session(log)
        with translate_spark_errors():
            self._reader = SparkReader(self.session, log)

    def read_columns(self, source: Source, names: Sequence[str]) -> Query:
        if isinstance(source, TableSource):
            return replace(source.table, columns={name: source.table.columns[name] for name in names})
        assert isinstance(source, LocalSource)
        with _translate_errors():
            return self._reader.read_columns(source, names)

    def run(self, query: Query) -> pl.DataFrame:
        with _translate_errors():
            return collect_spark_frame(self._to_spark_frame(query), query.names)

    def materialize(self, query: Query) -> Source:
        with _translate_errors():
            return open_spark_source(self.log, self._to_spark_frame(query), query.names)

    def compute_once(self, query: Query) -> Query:
        """What Spark materializes is only a view, unless it is persisted."""
        with _translate_errors():
            frame = self._to_spark_frame(query).persist()
            self.log.cleanup.callback(frame.unpersist)
            return self.read_columns(open_spark_source(self.log, frame, query.names), query.names)

    def _to_spark_frame(self, query: Query) -> Any:
        return self.session.sql(to_sql(query, SPARK))

    def count_tables(self, source_plan: SourcePlan, tables: Sequence[Aggregation]) -> list[pl.DataFrame]:
        query = self.build_count_query(source_plan, tables)
        with _translate_errors():
            frame = self._to_spark_frame(query)
            # Cells alone are nearly always few. Binned scores often are not, and a second scan would be costly.
            if not any(SCORE in table.dimensions for table in tables):
                first_rows = collect_spark_frame(frame.limit(MAX_UNCHECKED_ROWS + 1), query.names)
                if first_rows.height <= MAX_UNCHECKED_ROWS:
                    return split_grouping_sets(first_rows, tables)
            frame.persist()
            try:
                if frame.count() > self.log.settings.max_slices:
                    counts = self.read_columns(open_spark_source(self.log, frame, query.names), query.names)
                    check_remote_limits(self, counts, tables)
                return split_grouping_sets(collect_spark_frame(frame, query.names), tables)
            finally:
                frame.unpersist()


@contextmanager
def _translate_errors() -> Iterator[None]:
    """A failure on the rows becomes a ScanError, and one of the cluster stays a SparkError."""
    try:
        with translate_spark_errors():
            yield
    except SparkError as error:
        if error.is_about_rows:
            raise ScanError.from_database(error.detail) from error
        raise
