"""What a row group's statistics settle unread: that no row passes, or that a column is as good as constant."""

import datetime as dt
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import polars as pl
import pyarrow.parquet as pq

from fourfold.engines.kernel.time_buckets import is_period
from fourfold.inputs.source import Column
from fourfold.ir.expressions import Formula
from fourfold.ir.to_polars import expression

# For each comparison with a literal, whether a column's (least, greatest) value leaves no row that passes.
_RULES_OUT: dict[str, Callable[[Any, Any, Any], bool]] = {
    "lt": lambda least, _, value: bool(least >= value),
    "le": lambda least, _, value: bool(least > value),
    "gt": lambda _, greatest, value: bool(greatest <= value),
    "ge": lambda _, greatest, value: bool(greatest < value),
    "eq": lambda least, greatest, value: bool(value < least or value > greatest),
}
_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_UNITS = {"milli": "ms", "micro": "us", "nanos": "ns"}
_NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH = dt.datetime(1970, 1, 1)


class Range(NamedTuple):
    """A column's least and greatest value in a row group. Dates and times are numbers, as they are stored."""

    least: Any
    greatest: Any
    dtype: pl.DataType
    has_nulls: bool

    @classmethod
    def of(cls, chunk: pq.ColumnChunkMetaData, column: Column) -> "Range | None":
        stats, dtype = chunk.statistics, column.dtype
        if stats is None or not stats.has_min_max:
            return None
        has_nulls = not stats.has_null_count or stats.null_count > 0
        if column.kind in ("boolean", "integer", "float32", "float64") and dtype != pl.Float16:
            return cls(stats.min, stats.max, dtype, has_nulls)
        if column.kind == "date":
            return cls(stats.min_raw, stats.max_raw, dtype, has_nulls)
        if isinstance(dtype, pl.Datetime) and (
            unit := _UNITS.get(str(stats.logical_type).partition("timeUnit=")[2][:5])
        ):
            stored = pl.Datetime(unit, dtype.time_zone and "UTC")  # type: ignore[arg-type]
            return cls(stats.min_raw, stats.max_raw, stored, has_nulls)
        if column.kind in ("text", "written") and chunk.physical_type == "BYTE_ARRAY":
            try:
                return cls(stats.min_raw.decode(), stats.max_raw.decode(), pl.String(), has_nulls)
            except UnicodeDecodeError:  # A writer may cut a long value in mid-character.
                return None
        return None

    def rules_out(self, condition: Formula) -> bool:
        """For a condition that `compared_column` accepts."""
        op, values = ("eq", condition.value) if condition.op == "in" else (condition.op, [condition.args[1].value])
        least, greatest = self.least, self.greatest
        if isinstance(self.dtype, pl.Datetime):  # Rows are compared in whole microseconds.
            least, greatest = (end * _NANOSECONDS[self.dtype.time_unit] // 1000 for end in (least, greatest))
        return all(_RULES_OUT[op](least, greatest, _stored(value)) for value in values)

    def settles(self, condition: Formula) -> bool | None:
        """What a condition is on every row of a column that has no NaN, if the range shows that."""
        if self.has_nulls or condition.op not in _OPPOSITES or compared_column(condition) is None:
            return None
        if self.rules_out(Formula(_OPPOSITES[condition.op], condition.args)):
            return True
        return False if self.rules_out(condition) else None

    def constant(self, name: str, uses: Sequence[Formula]) -> pl.Series | None:
        """One value that can stand for the whole column, if every use of it gives the same throughout."""
        is_constant = self.least == self.greatest
        if self.has_nulls or self.dtype.is_float() or not (is_constant or all(map(_is_monotone, uses))):
            return None  # Statistics leave NaN out, so they never settle a float.
        ends = pl.Series(name, [self.least, self.greatest], pl.Int64 if self.dtype.is_temporal() else self.dtype)
        ends = ends.cast(self.dtype)
        if not is_constant:
            first, last = ends.to_frame().select(expression(use).alias(str(i)) for i, use in enumerate(uses)).rows()
            is_constant = first == last
        return ends.head(1) if is_constant else None


def _stored(value: object) -> object:
    """A literal as statistics compare with it: a time in microseconds, and a date in days."""
    if isinstance(value, dt.datetime):
        naive = value.astimezone(dt.UTC).replace(tzinfo=None) if value.tzinfo else value
        return (naive - _EPOCH) // dt.timedelta(microseconds=1)
    return (value - _EPOCH.date()).days if isinstance(value, dt.date) else value


def compared_column(condition: Formula) -> str | None:
    """The column, where a condition compares nothing more than a column with literals."""
    with_literal = condition.op in _RULES_OUT and condition.args[1].op in ("literal", "float32")
    if not (with_literal and condition.args[1].value is not None) and condition.op != "in":
        return None
    value = condition.args[0]
    if value.op == "nan_to_null":
        value = value.args[0]
    return value.value if value.op == "column" else None


def _is_monotone(formula: Formula) -> bool:
    """Whether a formula that is the same at a column's two ends is the same all the way between."""
    # Clocks outside UTC are put back.
    return is_period(formula, "UTC") or (formula.op in _OPPOSITES and compared_column(formula) is not None)
