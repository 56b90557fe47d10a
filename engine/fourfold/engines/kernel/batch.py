"""A batch of a source's rows, and the evaluation of the plan's expressions on each of them, by Polars."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl

from fourfold.engines.kernel.dictionary import Array, CodedColumn, Input, Numbers, to_numbers
from fourfold.engines.kernel.statistics import ValueRange
from fourfold.ir.expressions import Call, Case, Cast, Column, Expr, Literal, Op, RaiseError, literal
from fourfold.ir.to_polars import to_polars_expr


@dataclass
class Batch:
    """Some rows of a source. Its memory may be used again for the next batch, so nothing may keep a part of it."""

    size: int
    inputs: Mapping[str, Input]
    _decoded: dict[str, pl.Series] = field(default_factory=dict)
    _ranges: dict[str, ValueRange | None] = field(default_factory=dict)
    _computed: dict[Expr, pl.Series] = field(default_factory=dict)

    def compute(self, expr: Expr) -> pl.Series:
        """An expression's value on each row."""
        if expr not in self._computed:
            simple = self._simplify(expr)
            inputs = {name: self._decode(name) for name in simple.columns()}
            self._computed[expr] = evaluate(simple, inputs, self.size, cache=simple is expr)
        return self._computed[expr]

    def compute_numbers(self, expr: Expr) -> Numbers:
        """The same for a number, as float32, float64 or an integer that fits int64."""
        simple = self._simplify(expr)
        stored = self.inputs[simple.name] if isinstance(simple, Column) else None
        if isinstance(stored, Numbers) and stored.dtype != pl.UInt64:
            return stored
        values = self.compute(expr)
        if values.dtype in (pl.Float32, pl.Float64):
            return to_numbers(values)
        return to_numbers(values.cast(pl.Int64 if values.dtype.is_integer() else pl.Float64))

    def compute_amount(self, expr: Expr) -> Array:
        """What each row adds to a sum, as float64. A null adds nothing."""
        amounts, is_valid, _ = self.compute_numbers(expr)
        return np.asarray(amounts if is_valid is None else np.where(is_valid, amounts, 0), float)

    def compute_score(self, expr: Expr) -> Numbers:
        """As `compute_numbers`, but NaN may stay, and the caller takes it for null."""
        match expr:
            case Call(Op.NAN_TO_NULL, (Column() as stored,)):
                expr = stored
        return self.compute_numbers(expr)

    def _decode(self, name: str) -> pl.Series:
        if name not in self._decoded:
            values = self.inputs[name]
            self._decoded[name] = values if isinstance(values, pl.Series) else values.decode()
        return self._decoded[name]

    def _simplify(self, expr: Expr) -> Expr:
        """Remove the checks that this batch does not need, such as a weight's. Each would be a pass over its rows."""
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
        if not isinstance(args[0], Column) or (value_range := self._measure_floats(args[0].name)) is None:
            return expr
        match expr:
            case Call(Op.NAN_TO_NULL):
                return args[0]
            case Cast(_, "float64") if value_range.dtype == pl.Float64:
                return args[0]
        outcome = value_range.evaluate(expr)
        return expr if outcome is None else literal(outcome)

    def _measure_floats(self, name: str) -> ValueRange | None:
        """The range of a float64 column that has neither null nor NaN. For any other column it is None."""
        if name not in self._ranges:
            values = self.inputs[name]
            self._ranges[name] = None
            if not isinstance(values, CodedColumn) and values.dtype == pl.Float64:
                numbers, is_valid, _ = to_numbers(values)
                least = float(numbers.min()) if is_valid is None else math.nan
                if not math.isnan(least):
                    self._ranges[name] = ValueRange(least, float(numbers.max()), values.dtype, has_nulls=False)
        return self._ranges[name]


def evaluate(expr: Expr, inputs: Mapping[str, pl.Series], size: int, *, cache: bool = True) -> pl.Series:
    """Evaluate an expression on inputs that have `size` values each. With `cache`, its compiled form is kept."""
    if isinstance(expr, Column):
        return inputs[expr.name]
    compiled = (_compile_once if cache else _compile)(expr, tuple(inputs))
    frame = pl.DataFrame([values.alias(str(index)) for index, values in enumerate(inputs.values())])
    result = frame.select(compiled).to_series()
    return result if len(result) == size else result.new_from_index(0, size)


def _compile(expr: Expr, names: tuple[str, ...]) -> pl.Expr:
    return to_polars_expr(expr, {name: pl.col(str(index)) for index, name in enumerate(names)})


_compile_once = lru_cache(maxsize=64)(_compile)
