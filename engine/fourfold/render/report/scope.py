"""Words for which rows a figure is of: its periods, and whether a filter chose them."""

from collections.abc import Sequence
from datetime import date

from fourfold.analysis.report.report_data import ReportData
from fourfold.phrases import pluralize
from fourfold.render.report.formatting import format_text


def name_whole(data: ReportData) -> str:
    """What follows a figure of all the report's rows."""
    return "overall" if data.where is None else "in the filtered rows"


def name_all_rows(data: ReportData) -> str:
    return "all rows" if data.where is None else "all filtered rows"


def name_period_unit(data: ReportData) -> str:
    units = [key.period for key in data.spec.keys if key.name == data.roles.time]
    is_dated = all(type(period) is date for period in data.periods if period is not None)
    return next(iter(filter(None, units)), "day" if is_dated else "period")


def describe_periods(data: ReportData, periods: Sequence[date | None] | None = None) -> str:
    """The periods that the report pools, or some others, as in "28 days, 2026-11-01 to 2026-11-28"."""
    periods = data.periods if periods is None else periods
    dated = [format_text(period) for period in periods if period is not None]
    if not dated:
        return ""
    unit = name_period_unit(data)
    # A week or a month is named by its first day, which would otherwise read as the last day covered.
    starting = "starting " if unit in ("week", "month") else ""
    span = dated[0] if len(dated) == 1 else f"{dated[0]} to {dated[-1]}"
    undated = ", and rows with no date" if None in periods else ""
    return f"{pluralize(len(dated), unit)}, {starting}{span}{undated}"


def name_periods(periods: Sequence[date]) -> str:
    """Periods inside a sentence, as in "the 7 periods from 2026-11-01 to 2026-11-07"."""
    first, last = format_text(periods[0]), format_text(periods[-1])
    return first if len(periods) == 1 else f"the {len(periods):,} periods from {first} to {last}"


def describe_pooling(data: ReportData) -> str:
    """The sentence by which a section says what its figures pool."""
    rows = "all rows" if data.where is None else "the filtered rows"
    periods = describe_periods(data)
    if periods:
        return f"Pools {rows} of {periods}."
    return "" if data.where is None else f"Pools {rows}."
