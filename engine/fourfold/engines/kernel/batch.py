"""A batch of a source's rows, and the evaluation of the plan's expressions on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from fourfold.engines.kernel.bins import BinTable
from fourfold.engines.kernel.dict_column import (
    Array,
    DictColumn,
    encode_arrow,
    encode_series,
    encode_with_nulls,
    has_dictionary,
    to_series,
)
from fourfold.engines.kernel.statistics import ValueRange
from fourfold.engines.kernel.time_buckets import encode_periods, is_period
from fourfold.engines.plan import SourcePlan
from fourfold.ir.expressions import BinIndex, Call, Case, Cast, Column, Expr, Literal, Op, RaiseError, literal
from fourfold.ir.to_polars import to_polars_expr

BATCH_ROWS = 1 << 20


@dataclass
class Batch:
    """At most BATCH_ROWS rows.

    Attributes:
        plan: What to compute on them.
        size: The number of rows.
        inputs: The source's columns. One that is the same on every row may be a series of one value.
        ranges: What the statistics of the rows' row group say of each column.
    """

    plan: SourcePlan
    size: int
    inputs: Mapping[str, pa.Array | pl.Series]
    ranges: Mapping[str, ValueRange] = field(default_factory=dict)
    # Caches. The first is by an input's name or by an expression, and the others by an input's name.
    _encoded: dict[str | Expr, DictColumn] = field(default_factory=dict)
    _decoded: dict[str, pl.Series] = field(default_factory=dict)
    _is_nan_free: dict[str, bool] = field(default_factory=dict)

    def encode(self, name: str) -> DictColumn:
        """One of the plan's columns, as codes."""
        return self._encode_once(self.plan.columns[name])

    def encode_conditions(self) -> list[DictColumn]:
        """Each condition that the filter joins by AND, as codes."""
        if self.plan.where is None:
            return []
        return [self._encode_once(condition) for condition in self.plan.where.conjuncts()]

    def compute(self, name: str) -> pl.Series:
        """One of the plan's columns, with a value for each row."""
        return self._evaluate_on_rows(self._simplify(self.plan.columns[name]))

    def compute_amount(self, name: str) -> Array | None:
        """What each row adds to a sum, or None where the plan has no such column."""
        return self.compute(name).to_numpy() if name in self.plan.columns else None

    def _encode_input(self, name: str) -> DictColumn:
        if name not in self._encoded:
            values = self.inputs[name]
            self._encoded[name] = encode_series(values) if isinstance(values, pl.Series) else encode_arrow(values)
        return self._encoded[name]

    def _decode_input(self, name: str) -> pl.Series:
        if name not in self._decoded:
            values = self.inputs[name]
            is_dictionary = isinstance(values, pa.DictionaryArray)
            self._decoded[name] = self._encode_input(name).decode(self.size) if is_dictionary else to_series(values)
        return self._decoded[name]

    def _encode_once(self, expr: Expr) -> DictColumn:
        if expr not in self._encoded:
            self._encoded[expr] = self._encode_expr(self._simplify(expr))
        return self._encoded[expr]

    def _encode_expr(self, expr: Expr) -> DictColumn:
        match expr:
            case Column(name):
                return self._encode_input(name)
            case Literal(bool(value)):
                return DictColumn(None, pl.Series([value]))
        varying = [name for name in expr.columns() if len(self.inputs[name]) > 1]
        if not varying:
            return self._encode_on_dictionary(expr, None)
        if len(varying) == 1 and has_dictionary(self.inputs[varying[0]]):
            return self._encode_on_dictionary(expr, varying[0])
        if is_period(expr):
            (name,) = varying
            periods = encode_periods(self._decode_input(name), lambda times: _evaluate(expr, {name: times}, len(times)))
            if periods is not None:
                return periods
        if isinstance(expr, BinIndex):
            return self._encode_bins(expr)
        return encode_series(self._evaluate_on_rows(expr))

    def _encode_on_dictionary(self, expr: Expr, varying: str | None) -> DictColumn:
        """Evaluate an expression on the dictionary of its one varying input, if any, and keep that input's codes."""
        column = DictColumn(None, pl.Series([0])) if varying is None else self._encode_input(varying)
        inputs = {
            name: column.values if name == varying else self._encode_input(name).decode(1) for name in expr.columns()
        }
        return column._replace(values=_evaluate(expr, inputs, len(column.values)))

    def _encode_bins(self, expr: BinIndex) -> DictColumn:
        scores = self._evaluate_on_rows(expr.arg)
        codes = _get_bin_table(expr.edges).find_bins(scores.to_numpy())
        bins = pl.Series(np.arange(len(expr.edges) + 1, dtype=np.uint32))
        if scores.has_nulls():
            return encode_with_nulls(codes, bins, scores.is_not_null().to_numpy())
        low, high = int(codes.min()), int(codes.max())
        if low == high:
            return DictColumn(None, bins[low : low + 1])
        return DictColumn(codes, bins[low : high + 1], low)

    def _evaluate_on_rows(self, expr: Expr) -> pl.Series:
        return _evaluate(expr, {name: self._decode_input(name) for name in expr.columns()}, self.size)

    def _simplify(self, expr: Expr) -> Expr:
        """Remove the checks that this batch does not need, each of which would be a pass over its rows."""
        old_args = expr.args
        if not old_args:
            return expr
        args = tuple(map(self._simplify, old_args))
        if args != old_args:
            expr = expr.with_args(args)
        match expr:
            case Case([(Literal(True), value), *_], RaiseError()):
                return value
            case Call(Op.AND, (Literal(bool(left)), Literal(bool(right)))):
                return literal(left and right)
            case Call(Op.OR, (Literal(bool(left)), Literal(bool(right)))):
                return literal(left or right)
            case Call(Op.NOT, (Literal(bool(operand)),)):
                return literal(not operand)
        if isinstance(args[0], Column) and not has_dictionary(self.inputs[args[0].name]):
            return self._simplify_on_input(expr, args[0])
        return expr

    def _simplify_on_input(self, expr: Expr, column: Column) -> Expr:
        """Simplify an operation on an input column, by what is known of that column's values."""
        name = column.name
        match expr:
            case Call(Op.NAN_TO_NULL) if self._has_no_nan(name):
                return column
            case Cast(_, "float64") if self._decode_input(name).dtype == pl.Float64:
                return column
        # Statistics leave NaN out, so they speak only for a column that is known to have none.
        if name in self.ranges and self._is_nan_free.get(name):
            outcome = self.ranges[name].evaluate(expr)
            if outcome is not None:
                return literal(outcome)
        return expr

    def _has_no_nan(self, name: str) -> bool:
        if name not in self._is_nan_free:
            values = self._decode_input(name)
            # A sum is the quickest test. Infinities of both signs also give NaN, which only costs time.
            self._is_nan_free[name] = values.dtype.is_float() and not math.isnan(values.sum())
        return self._is_nan_free[name]


@lru_cache(maxsize=16)
def _get_bin_table(edges: tuple[float, ...]) -> BinTable:
    return BinTable(edges)


def _evaluate(expr: Expr, inputs: Mapping[str, pl.Series], size: int) -> pl.Series:
    """Evaluate an expression in Polars, on inputs that have `size` values or one."""

    def broadcast(values: pl.Series) -> pl.Series:
        return values if len(values) == size else values.new_from_index(0, size)

    if isinstance(expr, Column):
        return broadcast(inputs[expr.name])
    frame = pl.DataFrame([broadcast(values).alias(str(index)) for index, values in enumerate(inputs.values())])
    columns = {name: pl.col(str(index)) for index, name in enumerate(inputs)}
    return broadcast(frame.select(to_polars_expr(expr, columns)).to_series())
