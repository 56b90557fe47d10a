"""Codes for floats and times, which have too many values for a dictionary but few that the plan can tell apart.

An expression that only compares a float with constants is a step function of it. A threshold, a range check and a bin
are all such, and so is a time's period. The column is binned at the steps, and one value stands for each bin.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold.engines.kernel import row_loops
from fourfold.engines.kernel.batch import evaluate
from fourfold.engines.kernel.dictionary import CodedColumn, Dictionary, Numbers
from fourfold.ir.expressions import BinIndex, Call, Cast, Column, Compare, Expr, Float32Literal, Literal, Op

_QUARTER_HOUR = {"ms": 900 * 10**3, "us": 900 * 10**6, "ns": 900 * 10**9}
_MAX_QUARTERS = 1 << 17  # Nearly four years.
# The codes of null and NaN come before those of the bins.
_FIRST_BIN_CODE = 2


def find_steps(expr: Expr) -> list[float] | None:
    """The constants with which an expression compares its one column, or None if it uses the column in another way."""
    match expr:
        case Column():
            return None
        case Compare(_, operand, Literal(int() | float() as value) | Float32Literal(value)) if _is_column(operand):
            return [value]
        case BinIndex(operand, edges) if _is_column(operand):
            return list(edges)
        case Call(Op.IS_NULL | Op.IS_NOT_NULL | Op.IS_NAN, (operand,)) if _is_column(operand):
            return []
    steps = []
    for arg in expr.args:
        if (found := find_steps(arg)) is None:
            return None
        steps += found
    return steps


def _is_column(expr: Expr) -> bool:
    """Whether an expression is a float column, perhaps widened or with NaN as null."""
    match expr:
        case Cast(arg, "float64") | Call(Op.NAN_TO_NULL, (arg,)):
            return _is_column(arg)
    return isinstance(expr, Column)


class FloatSteps:
    """The dictionary of a float column with a new bin wherever one of some step functions changes."""

    def __init__(self, name: str, dtype: pl.DataType, exprs: Sequence[Expr]) -> None:
        numpy_type = np.float32 if dtype == pl.Float32 else np.float64
        constants = [step for expr in exprs for step in find_steps(expr) or ()]
        with np.errstate(over="ignore"):
            nearest = np.array([-np.inf, *constants]).astype(numpy_type)
            # A result changes at the float that is nearest to a constant, or at the next, by the operator and rounding.
            starts = pl.Series(np.concatenate([nearest, np.nextafter(nearest, np.inf)])).drop_nans().sort()
        is_step = np.zeros(len(starts), bool)
        for expr in exprs:
            results = evaluate(expr, {name: starts}, len(starts))
            is_step |= results.ne_missing(results.shift(1)).to_numpy()
        is_step[0] = True
        self._bin_starts = starts.filter(is_step)
        self._binner = row_loops.Binner(self._bin_starts[1:].to_numpy())

    def __len__(self) -> int:
        return self._binner.size

    @property
    def values(self) -> pl.Series:
        bins = self._binner.bins[: len(self) - _FIRST_BIN_CODE]
        return pl.Series([None, float("nan")], dtype=self._bin_starts.dtype).append(self._bin_starts.gather(bins))

    def encode(self, values: Numbers) -> CodedColumn:
        return CodedColumn(self._binner.encode(values.data, values.is_valid), self)


class QuarterHours:
    """Codes for the times whose period is wanted. The start of each quarter of an hour stands for all of it."""

    def __init__(self, name: str, dtype: pl.Datetime, to_period: Expr) -> None:
        self._name = name
        self._to_period = to_period
        self._length = _QUARTER_HOUR[dtype.time_unit]
        self._starts = Dictionary(dtype)
        self._checked_codes = 1

    def encode(self, times: Numbers) -> CodedColumn | None:
        """None once the quarters are too many, or a period has started within one, as in some zones' past."""
        if len(self._starts) > _MAX_QUARTERS:
            return None
        starts = times.data // self._length
        starts *= self._length
        coded = self._starts.encode(times._replace(data=starts))

        if len(self._starts) > _MAX_QUARTERS:
            return None
        new_starts = self._starts.values[self._checked_codes :]
        if len(new_starts):
            new_ends = (new_starts.to_physical() + (self._length - 1)).cast(times.dtype)
            at_start, at_end = (
                evaluate(self._to_period, {self._name: end}, len(end)) for end in (new_starts, new_ends)
            )
            if not at_start.equals(at_end):
                return None
            self._checked_codes = len(self._starts)
        return coded
