"""Columns that a source's rows get by their id from a table in memory, as the rows are read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from fourfold.ir.expressions import Expr, column, when
from fourfold.ir.queries import Query

ID = "ff_id"


class Fallback(NamedTuple):
    """The text that stands in for a null on the rows that meet a condition."""

    condition: Expr
    value: str

    def fill_nulls(self, values: Expr) -> Expr:
        return values.coalesce(when(self.condition, self.value))


@dataclass(frozen=True, eq=False)
class JoinedColumns:
    """A left join that is yet to be run. Its expressions read only the source's own columns.

    Attributes:
        table: A row for each ID, which is an integer or text and never null, with the columns to join.
        id: The ID of a row of the source.
        fallbacks: What some of those columns have where they would be null.
        where: The condition that a row must pass to stay in the source.
        cache: What an engine has worked out from the table's ids. Joins with the same ids may share it.
    """

    table: pl.DataFrame
    id: Expr
    fallbacks: Mapping[str, Fallback] = field(default_factory=dict)
    where: Expr | None = None
    cache: dict[object, object] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [name for name in self.table.columns if name != ID]

    @property
    def input_columns(self) -> set[str]:
        """The source's own columns that the join may read."""
        exprs = [self.id, self.where, *(fallback.condition for fallback in self.fallbacks.values())]
        return {name for expr in exprs if expr is not None for name in expr.columns()}

    def build_query(
        self,
        names: Collection[str],
        read_own_columns: Callable[[Sequence[str]], Query],
        read_table: Callable[[pl.DataFrame], Query],
    ) -> Query:
        """The named columns of the joined rows. There is no join unless one of them needs it."""
        joined_names = [name for name in self.names if name in names]
        columns = {name: column(name) for name in names}
        columns |= {name: each.fill_nulls(column(name)) for name, each in self.fallbacks.items() if name in names}
        exprs = list(columns.values())
        if joined_names:
            exprs.append(self.id)
        if self.where is not None:
            exprs.append(self.where)
        own_names = sorted({name for expr in exprs for name in expr.columns()} - set(joined_names))
        rows = read_own_columns(own_names).where(self.where)
        if joined_names:
            table = self.table[[ID, *joined_names]]
            rows = rows.add({ID: self.id}).join(read_table(table), [ID])
        return rows.select((), columns) if columns else rows
