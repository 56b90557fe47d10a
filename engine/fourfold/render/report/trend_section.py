"""The section "Over time": a chart for each metric, with a line for each version."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.analysis.report.report_counts import Row
from fourfold.analysis.report.report_data import ReportData
from fourfold.binding.periods import PROVISIONAL
from fourfold.formulas.metric import Metric
from fourfold.ir.to_polars import col
from fourfold.render.report.chart_data import FIXED_VIEW, Chart, Point, make_metric_point
from fourfold.render.report.display_limits import DisplayLimits, keep_values
from fourfold.render.report.formatting import format_metric_heading, format_slice_name
from fourfold.render.report.trend_chart import TimeAxis, build_trend_view, to_milliseconds


@dataclass(frozen=True)
class TrendSection:
    time_key: str
    # None where there is one line for all rows.
    version_key: str | None
    charts: Sequence[Chart]
    left_out: str


def build_trend_section(data: ReportData, limits: DisplayLimits) -> TrendSection | None:
    time_key, table = data.roles.time, data.over_time
    if time_key is None or table is None:
        return None
    periods = table[time_key].alias("period").drop_nulls().unique().sort()
    if len(periods) < 2:
        return None
    shown_periods = periods.tail(limits.periods)
    version_key = data.roles.version if data.roles.version in table.columns else None
    shown = table.filter(col(time_key) >= shown_periods[0])
    if version_key:
        shown = keep_values(shown, version_key, data.versions)
    rows = shown.to_dicts()

    axis = TimeAxis(shown_periods)
    charts = []
    for metric in data.metrics:
        points = [_make_point(row, metric, time_key, version_key, data.versions) for row in rows]
        view = build_trend_view(points, axis, metric.range)
        charts.append(Chart("trend", format_metric_heading(metric.name), {FIXED_VIEW: view}))

    left_out = []
    if len(shown_periods) < len(periods):
        left_out.append(f"the earliest {len(periods) - len(shown_periods):,} of {len(periods):,} periods")
    if len(data.versions) < data.version_count:
        left_out.append(f"{data.version_count - len(data.versions):,} older or smaller versions")
    if table[time_key].has_nulls():
        left_out.append("rows with no date")
    return TrendSection(time_key, version_key, charts, " and ".join(left_out))


def _make_point(row: Row, metric: Metric, time_key: str, version_key: str | None, versions: Sequence[object]) -> Point:
    is_provisional = metric.needs_label and row.get(PROVISIONAL, False)
    label = format_slice_name(row, [time_key, version_key] if version_key else [time_key])
    point = make_metric_point(row, metric, f"{label} (provisional)" if is_provisional else label)
    return point | {
        "time": to_milliseconds(row[time_key]),
        "series": versions.index(row[version_key]) if version_key else 0,
        "provisional": is_provisional,
        "uncertain": point["uncertain"] or is_provisional,
    }
