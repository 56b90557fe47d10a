"""The engine for a table in a database. The database runs each query, in its own dialect, and only counts come back."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fourfold.engines.base import Engine, name_by_position, split_grouping_sets
from fourfold.engines.remote_limits import MAX_UNCHECKED_ROWS, check_remote_limits
from fourfold.engines.scan_error import ScanError
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.inputs.databases.base import DatabaseError
from fourfold.inputs.databases.source import DatabaseSource
from fourfold.inputs.log import Log
from fourfold.inputs.source import Source
from fourfold.ir.expressions import BinIndex, column
from fourfold.ir.queries import GroupSets, Query
from fourfold.ir.sql.statements import to_sql


class DatabaseEngine(Engine):
    runs_sql = True
    spills_to_disk = True
    is_distributed = True

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        source = log.sources[0]
        assert isinstance(source, DatabaseSource)
        self._source = source

    @property
    def searches_edges(self) -> bool:
        return BinIndex in self._source.database.dialect.functions

    def read_columns(self, source: Source, names: Sequence[str]) -> Query:
        assert isinstance(source, DatabaseSource) and source.database is self._source.database
        return source.read_columns(names)

    def run(self, query: Query) -> pl.DataFrame:
        try:
            return self._source.run(query)
        except DatabaseError as error:
            if error.is_about_rows:
                raise ScanError.from_database(error.cause) from error
            raise

    def materialize(self, query: Query) -> Source:
        """Nothing may be written, so the rows are a subquery, which runs each time that it is read."""
        database = self._source.database
        aliases = name_by_position(query.names)
        aliased = query.select((), {alias: column(name) for name, alias in aliases.items()})
        from_sql = f"({to_sql(aliased, database.dialect)}) AS log"
        columns = database.describe_query(from_sql)
        return self._source.with_relation(from_sql, {name: columns[alias] for name, alias in aliases.items()})

    def build_count_query(self, source_plan: SourcePlan, tables: Sequence[Aggregation]) -> Query:
        """PostgreSQL sorts the rows again for each grouping set, on one core. So one GROUP BY first makes them few."""
        query = super().build_count_query(source_plan, tables)
        if not isinstance(query, GroupSets) or self._source.database.has_fast_grouping_sets:
            return query
        finest = query.source.group(query.keys, query.sums)
        return replace(query, source=finest, sums={name: column(name).sum() for name in query.sums})

    def count_tables(self, source_plan: SourcePlan, tables: Sequence[Aggregation]) -> list[pl.DataFrame]:
        query = self.build_count_query(source_plan, tables)
        # Checking a larger tally takes scans of its own, since the database cannot keep it.
        max_rows = max(MAX_UNCHECKED_ROWS, self.log.settings.max_slices)
        counts = self.run(query.order(top=max_rows + 1))
        if counts.height > max_rows:
            check_remote_limits(self, query, tables)
            counts = self.run(query)
        return split_grouping_sets(counts, tables)
