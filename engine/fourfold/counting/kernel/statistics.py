"""What a row group's statistics settle unread: that no row passes, or that a column is as good as constant."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from fourfold.formulas.to_polars import expression
from fourfold.formulas.tree import Formula
from fourfold.logs.shards import Column

# For each comparison with a literal, whether a column's (least, greatest) value leaves no row that passes.
_RULES_OUT: dict[str, Callable[[Any, Any, Any], bool]] = {
    "lt": lambda least, _, value: bool(least >= value),
    "le": lambda least, _, value: bool(least > value),
    "gt": lambda _, greatest, value: bool(greatest <= value),
    "ge": lambda _, greatest, value: bool(greatest < value),
    "eq": lambda least, greatest, value: bool(value < least or value > greatest),
}
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Range:
    """A column's least and greatest value in a row group, as a two-row series."""

    ends: pl.Series
    has_nulls: bool

    @classmethod
    def of(cls, chunk: pq.ColumnChunkMetaData, column: Column) -> "Range | None":
        stats = chunk.statistics
        if stats is None or not stats.has_min_max or chunk.physical_type == "INT96":
            return None
        if column.kind in ("date", "timestamp", "instant"):
            unit = {"milli": "ms", "micro": "us", "nanos": "ns"}.get(
                str(stats.logical_type).partition("timeUnit=")[2][:5]
            )
            if column.kind != "date" and unit not in _PER_SECOND:
                return None
            zone = "UTC" if column.kind == "instant" else None
            dtype = pl.Date() if column.kind == "date" else pl.Datetime(unit, zone)  # type: ignore[arg-type]
            ends = pl.Series([stats.min_raw, stats.max_raw], dtype=pl.Int64).cast(dtype)
        elif column.kind == "text" and chunk.physical_type == "BYTE_ARRAY":
            try:
                ends = pl.Series([stats.min_raw.decode(), stats.max_raw.decode()])
            except UnicodeDecodeError:  # A writer may cut a long value in mid-character.
                return None
        elif column.kind in ("boolean", "integer", "float32", "float64") and column.dtype != pl.Float16:
            ends = pl.Series([stats.min, stats.max], dtype=column.dtype)
        else:
            return None
        return cls(ends, not stats.has_null_count or stats.null_count > 0)

    def rules_out(self, condition: Formula) -> bool:
        """For a condition that `compared_column` accepts."""
        least, greatest = self.ends.to_list()
        if condition.op == "in":
            return all(_RULES_OUT["eq"](least, greatest, value) for value in condition.value)
        if isinstance(self.ends.dtype, pl.Datetime) and self.ends.dtype.time_unit == "ns":
            greatest = self.ends.dt.offset_by("1us")[1]  # Python's datetimes drop the nanoseconds.
        return _RULES_OUT[condition.op](least, greatest, condition.args[1].value)

    def settles(self, name: str, uses: Iterable[Formula]) -> bool:
        """Whether every use of the column gives one value throughout, so that its least can stand for all of it."""
        if self.has_nulls or self.ends.dtype.is_float():  # Statistics leave NaN out.
            return False
        if operator.eq(*self.ends.to_physical()):
            return True
        frame = self.ends.to_frame(name)
        return all(_keeps_order(use) and frame.select(expression(use)).n_unique() == 1 for use in uses)


def compared_column(condition: Formula) -> str | None:
    """The column, where a condition compares nothing more than a column with literals."""
    with_literal = condition.op in _RULES_OUT and condition.args[1].op in ("literal", "float32")
    if not (with_literal and condition.args[1].value is not None) and condition.op != "in":
        return None
    value = condition.args[0]
    if value.op == "nan_to_null" or (value.op == "cast" and value.value == "integer" and condition.op == "in"):
        value = value.args[0]
    return value.value if value.op == "column" else None


def _keeps_order(formula: Formula) -> bool:
    """Whether a formula of a time never falls as the time rises. Clocks in other zones than UTC do."""
    rises = formula.op == "truncate" or (formula.op, formula.value) in (
        ("cast", "date"),
        ("cast", "timestamp"),
        ("local", "UTC"),
    )
    return formula.op == "column" or (rises and _keeps_order(formula.args[0]))
