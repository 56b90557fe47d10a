"""Truncating times to periods once for each quarter of an hour that occurs, instead of once for each row."""

from collections.abc import Callable

import numpy as np
import polars as pl

from fourfold.engines.kernel.dict_column import DictColumn, encode_series
from fourfold.ir.expressions import Cast, Column, Expr, ToLocalTime, Truncate

_QUARTER_HOUR = {"ms": 900 * 10**3, "us": 900 * 10**6, "ns": 900 * 10**9}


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


def encode_periods(times: pl.Series, to_period: Callable[[pl.Series], pl.Series]) -> DictColumn | None:
    """Each time's period, as codes.

    It is None where the times lie far apart, or where a period starts within a quarter, as in some zones' past.
    """
    if not isinstance(times.dtype, pl.Datetime):
        return None
    length = _QUARTER_HOUR[times.dtype.time_unit]
    quarters = encode_series(times.to_physical() // length)
    if quarters.codes is None and not quarters.is_constant:
        return None
    starts = quarters.values * length
    period_at_start = to_period(starts.cast(times.dtype))
    period_at_end = to_period((starts + (length - 1)).cast(times.dtype))
    if not period_at_start.equals(period_at_end):
        return None
    periods = period_at_start.rle().struct.field("value")
    if len(periods) == 1:
        return DictColumn(None, periods)
    code_by_quarter = period_at_start.rle_id().to_numpy().astype(np.min_scalar_type(len(periods)))
    return DictColumn(code_by_quarter.take(quarters.to_indices()), periods)
