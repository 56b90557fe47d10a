"""What an engine is handed: the expressions to compute on one source's rows, and the tables to group them into."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

from fourfold.binding.labels import class_text
from fourfold.binding.resolver import TypedExpr
from fourfold.binding.threshold_table import THRESHOLD, ThresholdLookup
from fourfold.formulas.columns import ROWS, WEIGHT
from fourfold.inputs.source import ColumnType, LocalSource, Source
from fourfold.ir.expressions import Expr, Shared, column, count_rows
from fourfold.ir.queries import Frame, Query
from fourfold.ir.to_polars import from_frame


class Aggregation(NamedTuple):
    """One table of a scan: the columns that it groups by, and those that it sums."""

    dimensions: tuple[str, ...]
    amounts: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.dimensions, *self.amounts)

    def rename(self, new_names: Mapping[str, str]) -> "Aggregation":
        dimensions = tuple(new_names.get(name, name) for name in self.dimensions)
        return Aggregation(dimensions, tuple(new_names.get(name, name) for name in self.amounts))


@dataclass(frozen=True, eq=False)
class SourcePlan:
    """What to compute on each row of one source.

    Attributes:
        source: The rows.
        columns: The expression of each dimension and amount. Without ROWS among them, each row counts once.
        types: The type of each dimension.
        where: The condition that a row must pass to be counted.
        lookup: The threshold table to join, where an expression reads THRESHOLD.
        probability: The score, where the amounts include its `score_terms`. The kernel sums all those in one loop.
    """

    source: Source
    columns: Mapping[str, Expr]
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    where: Expr | None = None
    lookup: ThresholdLookup | None = None
    probability: Expr | None = None

    @property
    def conditions(self) -> list[Expr]:
        """The conditions that `where` joins by AND."""
        return [] if self.where is None else self.where.conjuncts()

    @property
    def weight(self) -> Expr | None:
        """What a row weighs: WEIGHT, which includes any repeat count, or else that count. None if each weighs 1."""
        return self.columns.get(WEIGHT, self.columns.get(ROWS))

    def get_dimension(self, name: str) -> TypedExpr:
        return TypedExpr(self.columns[name], self.types[name])

    def format_class(self, name: str) -> Expr:
        """The dimension LABEL or PREDICTED as text, as a tally has it."""
        return class_text(self.columns[name], self.types[name])

    @property
    def input_columns(self) -> list[str]:
        """The source's columns that have to be read."""
        exprs = list(self.columns.values())
        if self.where is not None:
            exprs.append(self.where)
        if self.lookup is not None:
            exprs.extend(self.lookup.on.values())
        return sorted({name for expr in exprs for name in expr.columns()} - {THRESHOLD})

    @property
    def reads_nested_columns(self) -> bool:
        """Whether any input is a list or a map, which the kernel does not read."""
        names = set(self.input_columns)
        if isinstance(self.source, LocalSource) and self.source.joined is not None:
            names |= self.source.joined.input_columns
        return any(self.source.columns[name].kind == "other" for name in names)

    @cached_property
    def staged_columns(self) -> set[str]:
        """The columns that are computed in steps, from class scores. The kernel would repeat the shared steps."""
        return {name for name, expr in self.columns.items() if any(isinstance(node, Shared) for node in expr.nodes())}

    def select(self, names: Collection[str]) -> Self:
        """Keep only the named columns, so that the inputs of the others are not read."""
        columns = {name: expr for name, expr in self.columns.items() if name in names}
        needs_lookup = any(THRESHOLD in expr.columns() for expr in columns.values())
        return replace(self, columns=columns, lookup=self.lookup if needs_lookup else None)

    def with_columns(self, columns: Mapping[str, Expr]) -> Self:
        """Add columns, or replace them in place."""
        return replace(self, columns={**self.columns, **columns})

    def with_dimensions(self, dimensions: Mapping[str, TypedExpr]) -> Self:
        """`with_columns` of values that rows will be grouped by."""
        exprs = {name: dimension.expr for name, dimension in dimensions.items()}
        return self.with_columns(exprs).with_types({name: dimension.kind for name, dimension in dimensions.items()})

    def with_types(self, types: Mapping[str, ColumnType]) -> Self:
        return replace(self, types={**self.types, **types})

    def filter(self, condition: Expr) -> Self:
        """Count only the rows that also meet this."""
        return replace(self, where=condition if self.where is None else self.where & condition)

    def build_query(self, inputs: Query) -> Query:
        """Filter the rows of `inputs`, which has the `input_columns`, and compute the plan's columns."""
        rows = inputs.where(self.where)
        if self.lookup is not None:
            thresholds = from_frame(self.lookup.table).with_title("thresholds")
            rows = rows.add(self.lookup.on).join(thresholds, list(self.lookup.on))
        return rows.select_sharing(self.columns).with_title("rows")

    def read_in_polars(self, max_rows: int | None = None) -> Query:
        """`build_query` on a source that this process can read, or on its first `max_rows`."""
        assert isinstance(self.source, LocalSource)
        inputs = self.source.fetch_rows(self.input_columns)
        return self.build_query(Frame(inputs if max_rows is None else inputs.head(max_rows)))

    def build_sums(self, amounts: Sequence[str]) -> dict[str, Expr]:
        """The aggregate that totals each amount over the rows of `build_query`."""
        return {name: column(name).sum() if name in self.columns else count_rows() for name in amounts}
