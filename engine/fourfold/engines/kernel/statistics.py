"""What a row group's statistics show without reading it: that no row passes, or that a column is constant in effect."""

import datetime as dt
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import polars as pl
import pyarrow.parquet as pq

from fourfold.binding.resolver import NUMBER_TYPES, TEXT_TYPES
from fourfold.inputs.source import SourceColumn
from fourfold.ir.expressions import (
    Call,
    Cast,
    Column,
    Compare,
    CompareOp,
    Expr,
    Float32Literal,
    IsIn,
    Literal,
    Op,
    Scalar,
    ToLocalTime,
    Truncate,
)
from fourfold.ir.to_polars import to_polars_expr

# For each comparison with a literal, whether a column's least and greatest value leave no row that passes.
_RULES_OUT: dict[CompareOp, Callable[[Any, Any, Any], bool]] = {
    CompareOp.LT: lambda least, _, value: bool(least >= value),
    CompareOp.LE: lambda least, _, value: bool(least > value),
    CompareOp.GT: lambda _, greatest, value: bool(greatest <= value),
    CompareOp.GE: lambda _, greatest, value: bool(greatest < value),
    CompareOp.EQ: lambda least, greatest, value: bool(value < least or value > greatest),
}
_NEGATED_INEQUALITIES = {
    CompareOp.LT: CompareOp.GE,
    CompareOp.LE: CompareOp.GT,
    CompareOp.GT: CompareOp.LE,
    CompareOp.GE: CompareOp.LT,
}
# By the first five letters of Parquet's name for a unit.
_TIME_UNITS: dict[str, typing.Literal["ms", "us", "ns"]] = {"milli": "ms", "micro": "us", "nanos": "ns"}
_NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH = dt.datetime(1970, 1, 1)


class LiteralComparison(NamedTuple):
    """The condition that `column op value` holds for any of `values`. Only IN has several."""

    column: str
    op: CompareOp
    values: tuple[Scalar, ...]


def parse_comparison(condition: Expr) -> LiteralComparison | None:
    """The parts of a condition that only compares a column with literals, or None for any other condition."""
    values: tuple[Scalar, ...]
    match condition:
        case Compare(op, operand, Literal(value) | Float32Literal(value)) if op in _RULES_OUT and value is not None:
            values = (value,)
        case IsIn(operand, values):
            op = CompareOp.EQ
        case _:
            return None
    match operand:
        case Column(name) | Call(Op.NAN_TO_NULL, (Column(name),)):
            return LiteralComparison(name, op, values)
    return None


def _parse_inequality(condition: Expr) -> LiteralComparison | None:
    comparison = parse_comparison(condition)
    return comparison if comparison is not None and comparison.op in _NEGATED_INEQUALITIES else None


class Constant(NamedTuple):
    """One value that stands for a whole column, and the results of the column's uses."""

    value: pl.Series
    results: tuple[object, ...]


class ValueRange(NamedTuple):
    """A column's least and greatest value in a row group. Dates and times are numbers, as they are stored."""

    least: Any
    greatest: Any
    dtype: pl.DataType
    has_nulls: bool

    def join(self, other: "ValueRange") -> "ValueRange":
        """The range of two row groups together."""
        least, greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        return ValueRange(least, greatest, self.dtype, self.has_nulls or other.has_nulls)

    def rules_out(self, comparison: LiteralComparison) -> bool:
        """Whether no row can pass a comparison of this column."""
        least, greatest = self.least, self.greatest
        if isinstance(self.dtype, pl.Datetime):  # Rows are compared in whole microseconds.
            least, greatest = (end * _NANOSECONDS[self.dtype.time_unit] // 1000 for end in (least, greatest))
        return all(_RULES_OUT[comparison.op](least, greatest, _to_stored_value(value)) for value in comparison.values)

    def evaluate(self, condition: Expr) -> bool | None:
        """A condition's value on every row, or None if the range does not show it. The column must have no NaN."""
        inequality = None if self.has_nulls else _parse_inequality(condition)
        if inequality is None:
            return None
        if self.rules_out(inequality._replace(op=_NEGATED_INEQUALITIES[inequality.op])):
            return True
        return False if self.rules_out(inequality) else None

    def find_constant(self, name: str, monotone_uses: Sequence[Expr]) -> Constant | None:
        """One value that can stand for the whole column, if its uses are constant. It must have no null and no NaN."""
        ends = pl.Series(name, [self.least, self.greatest], pl.Int64 if self.dtype.is_temporal() else self.dtype)
        ends = ends.cast(self.dtype)
        results = ends.to_frame().select(
            to_polars_expr(use).alias(str(index)) for index, use in enumerate(monotone_uses)
        )
        at_least, at_greatest = results.rows()
        return Constant(ends.head(1), at_least) if at_least == at_greatest else None


def read_value_range(chunk: pq.ColumnChunkMetaData, column: SourceColumn) -> ValueRange | None:
    """The range in a column chunk's statistics, or None where there is none that can be used."""
    statistics, dtype = chunk.statistics, column.dtype
    if statistics is None or not statistics.has_min_max:
        return None
    has_nulls = not statistics.has_null_count or statistics.null_count > 0
    if column.kind in ("boolean", *NUMBER_TYPES) and dtype != pl.Float16:
        return ValueRange(statistics.min, statistics.max, dtype, has_nulls)
    if column.kind == "date":
        return ValueRange(statistics.min_raw, statistics.max_raw, dtype, has_nulls)
    if isinstance(dtype, pl.Datetime):
        unit = read_time_unit(statistics.logical_type)
        if unit is None:
            return None
        stored_dtype = pl.Datetime(unit, "UTC" if dtype.time_zone else None)
        return ValueRange(statistics.min_raw, statistics.max_raw, stored_dtype, has_nulls)
    if column.kind in TEXT_TYPES and chunk.physical_type == "BYTE_ARRAY":
        try:
            return ValueRange(statistics.min_raw.decode(), statistics.max_raw.decode(), pl.String(), has_nulls)
        except UnicodeDecodeError:  # A writer may truncate a long value in mid-character.
            return None
    return None


def read_time_unit(logical_type: pq.ParquetLogicalType) -> typing.Literal["ms", "us", "ns"] | None:
    return _TIME_UNITS.get(str(logical_type).partition("timeUnit=")[2][:5])


def _to_stored_value(value: Scalar) -> Scalar:
    """A literal as statistics compare with it: a time in microseconds, and a date in days."""
    if isinstance(value, dt.datetime):
        naive = value.astimezone(dt.UTC).replace(tzinfo=None) if value.tzinfo else value
        return (naive - _EPOCH) // dt.timedelta(microseconds=1)
    if isinstance(value, dt.date):
        return (value - _EPOCH.date()).days
    return value


def is_monotone(expr: Expr) -> bool:
    """Whether an expression that is the same at a column's two ends is the same all the way between."""
    # Only UTC will do, since other zones' clocks are put back.
    return is_period(expr, "UTC") or _parse_inequality(expr) is not None


def is_period(expr: Expr, zone: str | None = None) -> bool:
    """Whether an expression truncates a time column to a period. With `zone`, it may use no other zone's clock."""
    match expr:
        case Cast(arg, "timestamp"):
            expr = arg
    match expr:
        case Truncate(arg) | Cast(arg, "date"):
            return _is_time_column(arg, zone)
    return False


def _is_time_column(expr: Expr, zone: str | None) -> bool:
    """Whether an expression is a column, perhaps converted to a local time, truncated or cast."""
    match expr:
        case Column():
            return True
        case Truncate(arg) | Cast(arg, "date" | "timestamp"):
            return _is_time_column(arg, zone)
        case ToLocalTime(arg, local_zone) if zone in (None, local_zone):
            return _is_time_column(arg, zone)
    return False
