"""Relational queries. A calculation written as a query runs in Polars, runs in a database and prints as SQL."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Literal, Self

from fourfold.ir.expressions import Expr, Shared, column

if TYPE_CHECKING:
    import polars as pl

DEFAULT_TITLE = "step"
# The title of a step that computes shared values.
SHARED_TITLE = "shared"


@dataclass(frozen=True, eq=False)
class Query:
    """A step that gives a table. `title` names its common table expression in SQL."""

    title: str = field(default=DEFAULT_TITLE, kw_only=True)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the table's columns."""
        raise NotImplementedError

    def with_title(self, title: str) -> Self:
        return replace(self, title=title)

    def select(self, kept: Sequence[str] = (), computed: Mapping[str, Expr] | None = None) -> Select:
        """Keep some columns, and compute others."""
        columns: dict[str, Expr] = {name: column(name) for name in kept}
        columns.update(computed or {})
        return Select(self, columns)

    def select_sharing(self, computed: Mapping[str, Expr]) -> Select:
        """Compute columns, after steps that compute each of their `Expr.shared` values once."""
        steps: dict[int, dict[str, Expr]] = defaultdict(dict)
        names = (f"ff_value_{number}" for number in count(1))

        @cache
        def extract(node: Expr) -> tuple[Expr, int]:
            """The node with its shared values as columns, and the number of steps that it takes to compute those."""
            args = [extract(arg) for arg in node.args]
            steps_before = max((steps_before for _, steps_before in args), default=0)
            if not isinstance(node, Shared):
                return node.with_args([arg for arg, _ in args]) if steps_before else node, steps_before
            name = next(names)
            steps[steps_before][name] = args[0][0]
            return column(name), steps_before + 1

        result = {name: extract(expr)[0] for name, expr in computed.items()}
        # A step passes on only what later ones read, so that a wide row is not held twice.
        selects = [result]
        for index in sorted(steps, reverse=True):
            needed = {name for expr in selects[-1].values() for name in expr.columns()}
            selects.append({name: column(name) for name in sorted(needed - steps[index].keys())} | steps[index])
        source: Query = self
        for columns in reversed(selects[1:]):
            source = Select(source, columns, title=SHARED_TITLE)
        return Select(source, result)

    def add(self, computed: Mapping[str, Expr]) -> Query:
        """Add columns, or replace them in place."""
        return self.select(self.names, computed) if computed else self

    def where(self, condition: Expr | None) -> Query:
        return self if condition is None else Filter(self, condition)

    def explode(self, name: str) -> Explode:
        """Give each item of a column's lists a row of its own. An empty or null list leaves no row."""
        return Explode(self, name)

    def group(self, keys: Sequence[str], sums: Mapping[str, Expr]) -> Group:
        return Group(self, tuple(keys), sums)

    def join(self, right: Query, on: Sequence[str], how: Literal["left", "inner"] = "left") -> Join:
        return Join(self, right, tuple(on), how)

    def order(self, *by: tuple[Expr, bool], top: int | None = None) -> Order:
        """Sort by each (expression, is_descending), with nulls last, and keep the first `top` rows."""
        return Order(self, by, top)


@dataclass(frozen=True, eq=False)
class Frame(Query):
    """A Polars frame. In SQL its rows are written out as VALUES."""

    frame: pl.LazyFrame

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.frame.collect_schema())


@dataclass(frozen=True, eq=False)
class Relation(Query):
    """Rows that a database can read: the SQL after FROM, the SQL of each column, and the SQL after WHERE."""

    sql: str
    columns: Mapping[str, str]
    where_sql: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)


@dataclass(frozen=True, eq=False)
class Select(Query):
    source: Query
    columns: Mapping[str, Expr]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)


@dataclass(frozen=True, eq=False)
class Filter(Query):
    source: Query
    condition: Expr

    @property
    def names(self) -> tuple[str, ...]:
        return self.source.names


@dataclass(frozen=True, eq=False)
class Explode(Query):
    source: Query
    name: str

    @property
    def names(self) -> tuple[str, ...]:
        return self.source.names


@dataclass(frozen=True, eq=False)
class Group(Query):
    source: Query
    keys: tuple[str, ...]
    sums: Mapping[str, Expr]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.keys, *self.sums)


@dataclass(frozen=True, eq=False)
class GroupSets(Query):
    """SQL's GROUPING SETS. The column `tag` has the name of each row's set, and keys outside that set are null."""

    source: Query
    tag: str
    sets: Mapping[str, tuple[str, ...]]
    sums: Mapping[str, Expr]

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for keys in self.sets.values() for key in keys))

    @property
    def names(self) -> tuple[str, ...]:
        return (self.tag, *self.keys, *self.sums)


@dataclass(frozen=True, eq=False)
class Join(Query):
    """A join in which null equals null. The two tables share no columns but `on`."""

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
    by: tuple[tuple[Expr, bool], ...]
    top: int | None

    @property
    def names(self) -> tuple[str, ...]:
        return self.source.names


def union(parts: Sequence[Query]) -> Query:
    return parts[0] if len(parts) == 1 else Union(tuple(parts))


def map_inputs(query: Query, transform: Callable[[Query], Query]) -> Query:
    """Return the same step, with `transform` applied to each table that it reads."""
    match query:
        case Select() | Filter() | Explode() | Group() | GroupSets() | Order():
            return replace(query, source=transform(query.source))
        case Join():
            return replace(query, left=transform(query.left), right=transform(query.right))
        case Union():
            return replace(query, parts=tuple(map(transform, query.parts)))
    return query
