"""Cutting times into periods by their quarters of an hour, which are few, instead of row by row."""

from collections.abc import Callable

import numpy as np
import polars as pl

from fourfold.engines.kernel.dict_column import Coded, from_series
from fourfold.ir.expressions import Formula

_QUARTER = {"ms": 900 * 10**3, "us": 900 * 10**6, "ns": 900 * 10**9}


def is_period(formula: Formula, zone: str | None = None) -> bool:
    """Whether a formula cuts a time column into hours, days, weeks or months; with `zone`, by no other clock."""

    def is_time(part: Formula) -> bool:
        is_step = part.op == "truncate" or (part.op == "cast" and part.value in ("date", "timestamp"))
        is_step |= part.op == "local" and zone in (None, part.value)
        return part.op == "column" or (is_step and is_time(part.args[0]))

    cut = formula.args[0] if (formula.op, formula.value) == ("cast", "timestamp") else formula
    return (cut.op == "truncate" or (cut.op, cut.value) == ("cast", "date")) and is_time(cut)


def periods(times: pl.Series, cut: Callable[[pl.Series], pl.Series]) -> Coded | None:
    """None where the times lie far apart, or a period starts within a quarter, as it does in some zones' past."""
    if not isinstance(times.dtype, pl.Datetime):
        return None
    length = _QUARTER[times.dtype.time_unit]
    quarters = from_series(times.to_physical() // length)
    if quarters.codes is None and not quarters.is_constant:
        return None
    firsts, lasts = (cut((quarters.values * length + past).cast(times.dtype)) for past in (0, length - 1))
    if not firsts.equals(lasts):
        return None
    runs = firsts.rle().struct.field("value")
    if len(runs) == 1:
        return Coded(None, runs)
    return Coded(firsts.rle_id().to_numpy().astype(np.min_scalar_type(len(runs))).take(quarters.places()), runs)
