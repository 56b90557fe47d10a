"""What an engine is: a way to read a shard and to run a query. Everything else is shared."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import polars as pl

from fourfold.engines.plan import Counted, Rows
from fourfold.inputs.log import Log
from fourfold.inputs.source import Shard
from fourfold.ir.queries import GroupSets, Query
from fourfold.ir.to_polars import cols

# Turns the steps of slices, told apart by the given columns, into a result that keeps those columns.
FromSteps = Callable[[Query, Sequence[str]], Query]

TABLE = "ff_table"


class ScanError(Exception):
    """An engine failed on the data. The log is then examined for the cause."""


class Engine(ABC):
    in_sql = False

    def __init__(self, log: Log) -> None:
        self.log = log

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:  # noqa: B027
        pass

    @abstractmethod
    def source(self, shard: Shard, names: Sequence[str]) -> Query:
        """The named columns of a shard."""

    @abstractmethod
    def run(self, query: Query) -> pl.DataFrame: ...

    def shard_of(self, query: Query) -> Shard:
        """A query's rows as a shard that lasts as long as the log is open. The SQL engines can do this."""
        raise NotImplementedError

    def read(self, rows: Rows) -> Query:
        return rows.query(self.source(rows.shard, rows.sources))

    def count(self, rows: Rows, tables: Sequence[Counted]) -> list[pl.DataFrame]:
        """Every table from one scan."""
        return apart(self.run(self.aggregated(rows, tables)), tables)

    def aggregated(self, rows: Rows, tables: Sequence[Counted]) -> Query:
        """The rows of all the tables. Where those are several, TABLE has each one's place, as text."""
        query = self.read(rows)
        if len(tables) == 1:
            return query.group(tables[0].dimensions, rows.sums(tables[0].amounts))
        amounts = list(dict.fromkeys(name for table in tables for name in table.amounts))
        sets: Mapping[str, tuple[str, ...]] = {str(index): table.dimensions for index, table in enumerate(tables)}
        return GroupSets(query, TABLE, sets, rows.sums(amounts))


def apart(aggregated: pl.DataFrame, tables: Sequence[Counted]) -> list[pl.DataFrame]:
    if len(tables) == 1:
        return [aggregated]
    return [
        aggregated.filter(pl.col(TABLE) == str(index)).select(cols([*table.dimensions, *table.amounts]))
        for index, table in enumerate(tables)
    ]
