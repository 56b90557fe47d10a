"""A source whose rows stay in their database."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from fourfold.inputs.databases.base import CountingDatabase, TableColumn, select_by_position
from fourfold.inputs.scratch import ScratchFolder
from fourfold.inputs.source import TableSource
from fourfold.ir.expressions import Expr, all_of, column
from fourfold.ir.queries import Query, Relation
from fourfold.ir.sql.expression_writer import ExpressionWriter
from fourfold.ir.sql.statements import to_sql


@dataclass(frozen=True, eq=False, kw_only=True)
class DatabaseSource(TableSource):
    """A table, a view or a subquery. `name` is what messages call it."""

    name: str
    database: CountingDatabase
    scratch: ScratchFolder
    _saved_values: dict[tuple[str, ...], pl.LazyFrame] = field(default_factory=dict, init=False, repr=False)

    @property
    def origin(self) -> str:
        return self.name

    def with_relation(self, from_sql: str, columns: Mapping[str, TableColumn]) -> Self:
        """Other rows of the same database."""
        stored = {name: each.stored for name, each in columns.items()}
        return replace(self, columns=stored, table=build_relation(from_sql, columns))

    def where(self, condition: Expr) -> Self:
        """Only the rows that meet a condition."""
        sql = ExpressionWriter(self.database.dialect, self.table.columns).write(condition)
        return replace(self, table=replace(self.table, where_sql=sql))

    @property
    def from_sql(self) -> str:
        """What follows FROM."""
        return self.table.sql if self.table.where_sql is None else f"{self.table.sql} WHERE {self.table.where_sql}"

    def describe_columns(self) -> dict[str, TableColumn]:
        return {name: TableColumn(stored, self.table.columns[name]) for name, stored in self.columns.items()}

    def read_columns(self, names: Collection[str]) -> Relation:
        return replace(self.table, columns={name: self.table.columns[name] for name in names})

    def run(self, query: Query) -> pl.DataFrame:
        result = self.database.fetch(to_sql(query, self.database.dialect))
        result.columns = list(query.names)
        return result

    def fetch_first_rows(self, names: Sequence[str], count: int, *, drop_nulls: bool = False) -> pl.DataFrame:
        rows: Query = self.read_columns(names)
        if drop_nulls:
            rows = rows.where(all_of(column(name).is_not_null() for name in names))
        return self.run(rows.order(top=count))

    def fetch_values(self, names: Collection[str]) -> pl.LazyFrame:
        """They go to a file, since times in text may have as many values as the table has rows."""
        if not names:
            return pl.LazyFrame()
        key = tuple(sorted(names))
        if key not in self._saved_values:
            columns = {name: each for name, each in self.describe_columns().items() if name in key}
            distinct = f"(SELECT DISTINCT {select_by_position(columns)} FROM {self.from_sql}) AS log"
            aliased = {name: each._replace(sql=f"c{index}") for index, (name, each) in enumerate(columns.items())}
            path = self.scratch.new_path()
            self.database.copy_columns(distinct, aliased, path)
            names_by_alias = {each.sql: name for name, each in aliased.items()}
            self._saved_values[key] = pl.scan_parquet(path, glob=False).rename(names_by_alias)
        return self._saved_values[key]

    def fetch_distinct(self, value: Expr, *, limit: int, max_rows: int | None = None) -> list[Any]:
        rows: Query = self.read_columns(value.columns())
        if max_rows is not None and rows.names:
            rows = rows.order(top=max_rows)
        values = rows.select((), {"ff_value": value}).where(column("ff_value").is_not_null())
        return self.run(values.group(["ff_value"], {}).order(top=limit)).to_series().to_list()


def build_relation(from_sql: str, columns: Mapping[str, TableColumn]) -> Relation:
    return Relation(from_sql, {name: each.sql for name, each in columns.items()}, title="log")
