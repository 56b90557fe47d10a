"""The section "Over time": a chart for each metric, with a line for each version. views.js makes their points."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.analysis.report.report_counts import Slice
from fourfold.analysis.report.report_data import ReportData
from fourfold.render.report.chart_data import Chart
from fourfold.render.report.formatting import format_metric_heading
from fourfold.render.report.page_slices import ALL_ROWS, PageSlices
from fourfold.render.report.scope import describe_periods


@dataclass(frozen=True)
class TrendSection:
    time_key: str
    # None where there is one line for all rows.
    version_key: str | None
    # The periods that are drawn, in words.
    periods: str
    charts: Sequence[Chart]
    # It follows the picker, while that is on a metric which has no chart of its own.
    picked_chart: Chart
    # For the panel that shows a chosen slice.
    slice_chart: Chart
    left_out: str


def build_trend_section(data: ReportData, page_slices: PageSlices) -> TrendSection | None:
    time_key, axis = data.roles.time, page_slices.axis
    if time_key is None or axis is None:
        return None
    version_key = data.roles.version if data.roles.version_keys in data.figures.over_time else None
    lines = [Slice((version_key,), (version,)) for version in data.versions] if version_key else [ALL_ROWS]
    numbers = [page_slices.add(line, is_named=True) for line in lines]
    charts = [
        Chart("trend", format_metric_heading(metric.name), recipe={"lines": numbers, "metric": metric.name})
        for metric in data.metrics
    ]

    left_out = []
    if hidden := len(page_slices.periods) - len(axis.periods):
        left_out.append(f"the earliest {hidden:,} of {len(page_slices.periods):,} periods")
    if version_key and len(data.versions) < data.version_count:
        left_out.append(f"{data.version_count - len(data.versions):,} older or smaller versions")
    if None in data.periods:
        left_out.append("rows with no date")
    picked_chart = Chart("trend", "", recipe={"lines": numbers, "except": [metric.name for metric in data.metrics]})
    slice_chart = Chart("trend", "", recipe={"lines": []})
    periods = describe_periods(data, axis.periods)
    return TrendSection(time_key, version_key, periods, charts, picked_chart, slice_chart, " and ".join(left_out))
