"""How a section says which periods, and which rows, its figures are of."""

from collections.abc import Sequence
from datetime import date

from fourfold.analysis.report.report_data import ReportData
from fourfold.render.report.formatting import format_text


def name_periods(periods: Sequence[date]) -> str:
    """Periods in order, as in "the 7 periods from 2026-11-01 to 2026-11-07"."""
    first, last = format_text(periods[0]), format_text(periods[-1])
    return first if len(periods) == 1 else f"the {len(periods):,} periods from {first} to {last}"


def is_filtered(data: ReportData) -> bool:
    return bool(data.settings.where or data.spec.where)


def name_rows(data: ReportData) -> str:
    return "the filtered rows" if is_filtered(data) else "all rows"


def name_pooled_rows(data: ReportData, periods: Sequence[date]) -> str:
    """The rows of these periods, of which a log with no time has none."""
    if not periods or data.over_time is None or data.roles.time is None:
        return name_rows(data)
    undated = " and those with no date" if data.over_time[data.roles.time].has_nulls() else ""
    return f"{name_rows(data)} of {name_periods(periods)}{undated}"
