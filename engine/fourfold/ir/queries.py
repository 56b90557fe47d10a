"""Steps on tables. A calculation written as a query runs in Polars, runs in a database and prints as SQL."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Self

from fourfold.ir.expressions import Formula, column

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class Query:
    """A table. `title` names its step in printed SQL."""

    title: str = field(default="step", kw_only=True)

    @property
    def names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def titled(self, title: str) -> Self:
        return replace(self, title=title)

    def select(self, kept: Sequence[str] = (), made: Mapping[str, Formula] | None = None) -> Select:
        return Select(self, {name: column(name) for name in kept} | dict(made or {}))

    def add(self, made: Mapping[str, Formula]) -> Query:
        """Add columns, or replace them in place."""
        return self.select(self.names, made) if made else self

    def where(self, condition: Formula | None) -> Query:
        return self if condition is None else Filter(self, condition)

    def group(self, keys: Sequence[str], sums: Mapping[str, Formula]) -> Group:
        return Group(self, tuple(keys), sums)

    def join(self, right: Query, on: Sequence[str], how: Literal["left", "inner"] = "left") -> Join:
        return Join(self, right, tuple(on), how)

    def order(self, *by: tuple[Formula, bool], top: int | None = None) -> Order:
        """Sort by each (formula, descending), null last."""
        return Order(self, by, top)


@dataclass(frozen=True, eq=False)
class Frame(Query):
    """Rows that Polars holds or can read. In SQL they are written out as values."""

    frame: pl.LazyFrame

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.frame.collect_schema())


@dataclass(frozen=True, eq=False)
class Relation(Query):
    """Rows that a database can read: the SQL after FROM, and the SQL of each column."""

    sql: str
    columns: Mapping[str, str]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)


@dataclass(frozen=True, eq=False)
class Select(Query):
    source: Query
    columns: Mapping[str, Formula]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)


@dataclass(frozen=True, eq=False)
class Filter(Query):
    source: Query
    condition: Formula

    @property
    def names(self) -> tuple[str, ...]:
        return self.source.names


@dataclass(frozen=True, eq=False)
class Group(Query):
    source: Query
    keys: tuple[str, ...]
    sums: Mapping[str, Formula]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.keys, *self.sums)


@dataclass(frozen=True, eq=False)
class GroupSets(Query):
    """Several groupings at once. The column `tag` holds each one's name, and keys outside it are null."""

    source: Query
    tag: str
    sets: Mapping[str, tuple[str, ...]]
    sums: Mapping[str, Formula]

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for keys in self.sets.values() for key in keys))

    @property
    def names(self) -> tuple[str, ...]:
        return (self.tag, *self.keys, *self.sums)


@dataclass(frozen=True, eq=False)
class Join(Query):
    """A join in which null equals null. The sides share no columns but `on`."""

    left: Query
    right: Query
    on: tuple[str, ...]
    how: Literal["left", "inner"]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.left.names, *(name for name in self.right.names if name not in self.on))


@dataclass(frozen=True, eq=False)
class Union(Query):
    """The rows of several tables that have the same columns in the same order."""

    parts: tuple[Query, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.parts[0].names


@dataclass(frozen=True, eq=False)
class Order(Query):
    source: Query
    by: tuple[tuple[Formula, bool], ...]
    top: int | None

    @property
    def names(self) -> tuple[str, ...]:
        return self.source.names


def union(parts: Sequence[Query]) -> Query:
    return parts[0] if len(parts) == 1 else Union(tuple(parts))


def with_inputs(query: Query, change: Callable[[Query], Query]) -> Query:
    """The same step, on what `change` makes of each table that it reads."""
    match query:
        case Select() | Filter() | Group() | GroupSets() | Order():
            return replace(query, source=change(query.source))
        case Join():
            return replace(query, left=change(query.left), right=change(query.right))
        case Union():
            return replace(query, parts=tuple(map(change, query.parts)))
    return query
