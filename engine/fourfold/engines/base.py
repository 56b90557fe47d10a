"""What an engine is: a way to read a source's columns and to run a query. Everything else is shared."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Self, TypeAlias

import polars as pl

from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.inputs.log import Log
from fourfold.inputs.source import Source
from fourfold.ir.expressions import count_rows
from fourfold.ir.queries import GroupSets, Query
from fourfold.ir.to_polars import cols

# Takes the threshold counts of some slices and the slices' key columns, and gives a result that keeps those columns.
ThresholdReducer: TypeAlias = Callable[[Query, Sequence[str]], Query]

# Where one query counts several tables: the index of each row's table, as text.
TABLE_INDEX = "ff_table"


class Engine(ABC):
    """Runs queries on the sources of one log. A subclass needs only `read_columns` and `run`.

    Attributes:
        runs_sql: Whether queries are compiled to SQL.
        uses_kernel: Whether large files and dataframes go to the kernel first.
        spills_to_disk: Whether joins and sorts may be larger than memory, as may what `materialize` keeps.
        is_distributed: Whether the rows are on other machines, and may be too many for this one to look through.
    """

    runs_sql: ClassVar[bool] = False
    uses_kernel: ClassVar[bool] = False
    spills_to_disk: ClassVar[bool] = False
    is_distributed: ClassVar[bool] = False

    def __init__(self, log: Log) -> None:
        self.log = log

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:  # noqa: B027
        pass

    @property
    def searches_edges(self) -> bool:
        """Whether it can find a value's bin among thousands of edges, which most SQL cannot."""
        return not self.runs_sql

    @abstractmethod
    def read_columns(self, source: Source, names: Sequence[str]) -> Query:
        """A query for the named columns of a source."""

    @abstractmethod
    def run(self, query: Query) -> pl.DataFrame:
        """Run a query and return its rows. A failure on the data is a ScanError."""

    def materialize(self, query: Query) -> Source:
        """Run a query, and keep its rows as a source for as long as the log is open."""
        raise NotImplementedError

    def compute_once(self, query: Query) -> Query:
        """The rows of a query, for several others to read without running it again."""
        return self.read_columns(self.materialize(query), query.names)

    def read_rows(self, source_plan: SourcePlan) -> Query:
        """A query for a source's rows, filtered and computed as its plan says."""
        return source_plan.build_query(self.read_columns(source_plan.source, source_plan.input_columns))

    def read_rows_to_group(self, source_plan: SourcePlan) -> Query:
        """As `read_rows`, in the form that is fastest to group. It may not be stacked on another source's."""
        return self.read_rows(source_plan)

    def count_rows(self, query: Query) -> int:
        """The number of rows that a query gives."""
        return int(self.run(query.group([], {"ff_count": count_rows()})).item())

    def count_tables(self, source_plan: SourcePlan, tables: Sequence[Aggregation]) -> list[pl.DataFrame]:
        """Count all the tables in one scan of a source."""
        return split_grouping_sets(self.run(self.build_count_query(source_plan, tables)), tables)

    def build_count_query(self, source_plan: SourcePlan, tables: Sequence[Aggregation]) -> Query:
        """A GROUP BY for one table, or GROUPING SETS for several."""
        rows = self.read_rows(source_plan)
        if len(tables) == 1:
            return rows.group(tables[0].dimensions, source_plan.build_sums(tables[0].amounts))
        amounts = list(dict.fromkeys(name for table in tables for name in table.amounts))
        grouping_sets = {str(index): table.dimensions for index, table in enumerate(tables)}
        return GroupSets(rows, TABLE_INDEX, grouping_sets, source_plan.build_sums(amounts))


def name_by_position(names: Iterable[str]) -> dict[str, str]:
    """The aliases c0, c1 and so on, since a database may confuse names that differ only by case, or refuse some."""
    return {name: f"c{index}" for index, name in enumerate(names)}


def split_grouping_sets(result: pl.DataFrame, tables: Sequence[Aggregation]) -> list[pl.DataFrame]:
    """Split the result of `Engine.build_count_query` into its tables."""
    if len(tables) == 1:
        return [result]
    return [
        result.filter(pl.col(TABLE_INDEX) == str(index)).select(cols(table.columns))
        for index, table in enumerate(tables)
    ]
