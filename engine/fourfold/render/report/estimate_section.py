"""The section "Before the labels": estimates of the periods that wait for labels, beside the realized figures."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.analysis.estimate import BLIND_SPOTS
from fourfold.analysis.estimate.estimate import BacktestSummary
from fourfold.analysis.report.period_estimates import PeriodEstimates
from fourfold.analysis.report.report_counts import Row
from fourfold.analysis.report.report_data import ReportData
from fourfold.formulas.metric import Metric
from fourfold.phrases import pluralize
from fourfold.render.report.chart_data import FIXED_VIEW, Chart, Point, make_metric_point
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.emphasis import choose_lead_metric
from fourfold.render.report.formatting import format_metric_heading, format_metric_name, format_text
from fourfold.render.report.scope import name_periods
from fourfold.render.report.sentences import Finding, give_figure, quote, say
from fourfold.render.report.trend_chart import TimeAxis, build_trend_view, to_milliseconds

_REALIZED_SERIES, _ESTIMATED_SERIES = 0, 1
_MAX_WARNING_LENGTH = 400


@dataclass(frozen=True)
class EstimateSection:
    is_filtered: bool
    # Which periods are estimated, in words.
    periods: str
    time_key: str
    version_key: str | None
    metrics: Sequence[Metric]
    # The last period that is estimated, and the last that has most of its labels.
    newest: Row
    last_realized: Row | None
    # The backtest's outcome, by the metric's name, and how many periods it tested.
    errors: dict[str, BacktestSummary]
    backtest_periods: int
    charts: Sequence[Chart]
    left_out: str
    warnings: Sequence[str]
    blind_spots: str
    finding: Finding | None


def build_estimate_section(data: ReportData, limits: DisplayLimits) -> EstimateSection | None:
    estimates = data.estimates
    if estimates is None:
        return None
    estimate, time_key = estimates.estimate, estimates.time_key
    metrics = estimate.metric_spec.metrics
    estimated, realized = estimate.table.to_dicts(), estimates.realized.to_dicts()
    last_realized = realized[-1] if realized else None
    periods = sorted(row[time_key] for row in (*realized, *estimated))
    axis = TimeAxis(periods[-limits.periods :])
    hidden = len(periods) - len(axis.periods)
    charts = [_build_chart(metric, realized, estimated, time_key, axis) for metric in metrics]
    return EstimateSection(
        is_filtered=data.where is not None,
        # With no article, since labelled periods may lie between them.
        periods=name_periods([row[time_key] for row in estimated]).removeprefix("the "),
        time_key=time_key,
        version_key=estimates.version_key,
        metrics=metrics,
        newest=estimated[-1],
        last_realized=last_realized,
        errors={error.metric: error for error in estimate.errors},
        backtest_periods=estimate.period_count or 0,
        charts=charts if len(periods) > 1 else [],
        left_out=f"the earliest {hidden:,} of {len(periods):,} periods" if hidden else "",
        warnings=estimates.warnings,
        blind_spots=BLIND_SPOTS,
        finding=_build_finding(estimates, estimated[-1], last_realized),
    )


def _build_chart(
    metric: Metric, realized: Sequence[Row], estimated: Sequence[Row], time_key: str, axis: TimeAxis
) -> Chart:
    def make_point(row: Row, series: int) -> Point:
        is_estimate = series == _ESTIMATED_SERIES
        label = format_text(row[time_key]) + (" (estimate)" if is_estimate else "")
        point = make_metric_point(_count_estimated_rows(row) if is_estimate else row, metric, label)
        return point | {"time": to_milliseconds(row[time_key]), "series": series, "provisional": is_estimate}

    points = [
        make_point(row, series)
        for series, rows in ((_REALIZED_SERIES, realized), (_ESTIMATED_SERIES, estimated))
        for row in rows
        if row[time_key] >= axis.periods[0]
    ]
    # The shading runs to the chart's end, so it starts after the last realized period.
    last_realized = max((point["time"] for point in points if not point["provisional"]), default=float("-inf"))
    points = [point | {"provisional": point["time"] > last_realized} for point in points]
    title = f"{format_metric_heading(metric.name)}, realized and estimated"
    return Chart("trend", title, {FIXED_VIEW: build_trend_view(points, axis, metric.range)})


def _count_estimated_rows(row: Row) -> Row:
    """A row of `estimate`, with all the rows that its figures are of as `n`."""
    return {**row, "n": row["n"] + row["estimated"], "n_scored": row["n"] + row["estimated"]}


def _build_finding(estimates: PeriodEstimates, newest: Row, realized: Row | None) -> Finding | None:
    """Give the newest estimate of a metric that is clearly worse than it last was, or else of the lead metric."""
    metrics = [metric for metric in estimates.estimate.metric_spec.metrics if newest[metric.name] is not None]
    if not metrics:
        return None
    worse = [metric for metric in metrics if realized and _is_clearly_worse(metric, newest, realized)]
    metric = choose_lead_metric(worse or metrics)
    line = say(
        "The labels are incomplete for {period}. Its {metric} is estimated at {figure}",
        period=format_text(newest[estimates.time_key]),
        metric=format_metric_name(metric.name),
        figure=give_figure(newest, metric.name),
    )
    if realized and realized[metric.name] is not None:
        line += say(
            ", against a realized {figure} for {period}",
            figure=give_figure(realized, metric.name),
            period=format_text(realized[estimates.time_key]),
        )
    lines = [line + say(".")]
    if estimates.warnings:
        first, *others = estimates.warnings
        more = f" The estimate has {pluralize(len(others), 'more warning')}." if others else ""
        lines.append(say("{first}{more}", first=quote(first, _MAX_WARNING_LENGTH), more=more))
    return Finding("Estimate", "warn" if worse or estimates.warnings else "plain", lines)


def _is_clearly_worse(metric: Metric, estimated: Row, realized: Row) -> bool:
    """Whether all of the estimate's interval is worse than all of the realized figure's."""
    if metric.best is None or metric.depends_on_size:
        return False
    lower, higher = (estimated, realized) if metric.best == "high" else (realized, estimated)
    top, bottom = lower.get(f"{metric.name}_high"), higher.get(f"{metric.name}_low")
    return top is not None and bottom is not None and top < bottom
