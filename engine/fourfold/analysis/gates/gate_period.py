"""The period that gates judge, and the periods before it."""

from dataclasses import dataclass
from datetime import date, datetime

import polars as pl

from fourfold.options.keys import PeriodUnit


@dataclass(frozen=True)
class GatePeriod:
    """When gates are judged.

    Attributes:
        period: The start of the period to judge, or None if no period is ready yet.
        length: How long the job's periods are.
        now: The current time in the job's zone.
    """

    period: date | None
    length: PeriodUnit
    now: datetime


def list_earlier_periods(periods: pl.Series, period: date, count: int | None) -> pl.Series:
    """List the last `count` of the `periods` that come before `period`, or all of those.

    `periods` are those that hold rows, not those of the calendar, so an outage does not leave a gate with no baseline.
    """
    earlier = periods.filter(periods < period).unique().sort()
    return earlier if count is None else earlier.tail(count)
