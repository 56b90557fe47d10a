"""The section "Score drift": how far each period's scores are from the first periods', and the latest's by slice."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.report.period_drift import PeriodDrift
from fourfold.analysis.report.report_counts import Row, Slice
from fourfold.analysis.report.report_data import ReportData
from fourfold.formulas.catalogue.drift_metrics import SCORE_DRIFT
from fourfold.phrases import pluralize
from fourfold.render.report.chart_data import (
    FIXED_VIEW,
    Chart,
    ChartView,
    Point,
    choose_domain,
    estimate_label_width,
    list_extents,
)
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.formatting import format_number, format_slice_name, format_text, format_with_interval
from fourfold.render.report.page_slices import PageSlices
from fourfold.render.report.scope import name_all_rows, name_periods
from fourfold.render.report.sentences import Finding, describe_slice, give_figure, say
from fourfold.render.report.trend_chart import TimeAxis, build_trend_view, to_milliseconds

# Enough rows make the slightest drift clear, so a finding takes one that is surely at least this large.
_NOTABLE_DRIFT = 0.05
_MAX_SLICES = 8
_DISTANCE, _LOW, _HIGH = "ff_drift", "ff_drift_low", "ff_drift_high"


@dataclass(frozen=True)
class DriftSection:
    # Which rows and periods are compared, in words.
    rows: str
    baseline: str
    latest_period: str
    # Its drift with the interval and the verdict, or nothing where it has no scores.
    latest_drift: str
    charts: Sequence[Chart]
    warnings: Sequence[str]
    finding: Finding | None


def build_drift_section(data: ReportData, page_slices: PageSlices, limits: DisplayLimits) -> DriftSection | None:
    drift = data.drift
    if drift is None:
        return None
    periods = _name_distance(drift.by_period).to_dicts()
    slices = [] if drift.by_slice is None else _sort_surest_first(_name_distance(drift.by_slice)).to_dicts()
    latest_period = format_text(periods[-1][drift.time_key])
    charts = [_build_trend_chart(drift, periods, limits)] if len(periods) > 1 else []
    if any(row[_DISTANCE] is not None for row in slices):
        charts.append(_build_slice_chart(slices, page_slices, latest_period, min(_MAX_SLICES, limits.dots)))
    return DriftSection(
        rows=name_all_rows(data),
        baseline=name_periods(drift.baseline),
        latest_period=latest_period,
        latest_drift="" if periods[-1][_DISTANCE] is None else _describe_drift(periods[-1]),
        charts=charts,
        warnings=drift.warnings,
        finding=_build_finding(drift, periods, slices[0] if slices else None),
    )


def _name_distance(table: pl.DataFrame) -> pl.DataFrame:
    """A column named `change` would be written with a sign, which a distance does not have."""
    return table.rename({"change": _DISTANCE, "change_low": _LOW, "change_high": _HIGH})


def _sort_surest_first(slices: pl.DataFrame) -> pl.DataFrame:
    """Small slices have large distances by chance, so the order is by the least that is sure."""
    return slices.sort(_LOW, _DISTANCE, descending=True, nulls_last=True, maintain_order=True)


def _get_slice(row: Row) -> Slice:
    return Slice.from_row(row, [row["slice"]])


def _describe_drift(row: Row) -> str:
    if row[_DISTANCE] is None:
        return f"undefined ({SCORE_DRIFT.undefined})"
    figure = format_with_interval(row, _DISTANCE)
    if row["p_value"] is None:
        return f"{figure}, with no test"
    return f"{figure}, which {'is more than' if row['verdict'] == 'drifted' else 'could be'} chance"


def _make_point(row: Row, label: str) -> Point:
    return {
        "value": row[_DISTANCE],
        "low": row[_LOW],
        "high": row[_HIGH],
        "uncertain": row["verdict"] != "drifted",
        "tooltip": f"{label}: score drift {_describe_drift(row)}",
    }


def _build_trend_chart(drift: PeriodDrift, periods: Sequence[Row], limits: DisplayLimits) -> Chart:
    time_key, shown = drift.time_key, periods[-limits.periods :]
    points = [
        _make_point(row, format_text(row[time_key])) | {"time": to_milliseconds(row[time_key]), "series": 0}
        for row in shown
    ]
    view = build_trend_view(points, TimeAxis(row[time_key] for row in shown), SCORE_DRIFT.range)
    domain = choose_domain([0, *list_extents(points)], SCORE_DRIFT.range, 2 * _NOTABLE_DRIFT)
    hidden = drift.periods_left_out + len(periods) - len(shown)
    left_out = f"the first {pluralize(hidden, 'period')} after the baseline" if hidden else ""
    view = ChartView(view.columns, {**view.parameters, "domain": domain})
    return Chart("trend", "Each period", {FIXED_VIEW: view}, left_out)


def _build_slice_chart(slices: Sequence[Row], page_slices: PageSlices, period: str, limit: int) -> Chart:
    shown = slices[:limit]
    labels = [format_slice_name(row, [row["slice"]]) for row in shown]
    points = [
        _make_point(row, label)
        | {"row": index, "slice": page_slices.add(_get_slice(row))}
        | {"text": SCORE_DRIFT.undefined if row[_DISTANCE] is None else format_number(row[_DISTANCE])}
        for index, (row, label) in enumerate(zip(shown, labels, strict=True))
    ]
    domain = choose_domain([0, *list_extents(points)], SCORE_DRIFT.range, 2 * _NOTABLE_DRIFT)
    view = ChartView.from_points(
        points, domain=domain, reference=0, labels=labels, labelWidth=estimate_label_width(labels)
    )
    hidden = len(slices) - len(shown)
    left_out = f"{hidden:,} of {len(slices):,} slices, whose drift is smaller or less sure" if hidden else ""
    return Chart("dots", f"{period} by slice, each against its own baseline", {FIXED_VIEW: view}, left_out)


def _is_notable(row: Row) -> bool:
    return bool(row["verdict"] == "drifted" and row[_LOW] >= _NOTABLE_DRIFT)


def _build_finding(drift: PeriodDrift, periods: Sequence[Row], surest_slice: Row | None) -> Finding | None:
    """Name a drift in the latest period and in its slices. Failing those, name the largest that has passed."""
    latest = periods[-1]
    period, baseline = format_text(latest[drift.time_key]), name_periods(drift.baseline)
    lines = []
    if _is_notable(latest):
        template = "The scores of {period} have drifted by {figure} from those of {baseline}."
        lines.append(say(template, period=period, figure=give_figure(latest, _DISTANCE), baseline=baseline))
    if surest_slice and _is_notable(surest_slice):
        template = "In {slice}, the scores of {period} have drifted by {figure} from those of {baseline}."
        line = say(
            "In {slice}, they have drifted by {figure}." if lines else template,
            slice=describe_slice(_get_slice(surest_slice)),
            period=period,
            figure=give_figure(surest_slice, _DISTANCE),
            baseline=baseline,
        )
        lines.append(line)
    if lines:
        return Finding("Drift", "warn", lines)
    largest = max(filter(_is_notable, periods), key=lambda row: row[_DISTANCE], default=None)
    if largest is None:
        return None
    line = say(
        "The scores of {period} drifted by {figure} from those of {baseline}. For {latest} the drift is {last}.",
        period=format_text(largest[drift.time_key]),
        figure=give_figure(largest, _DISTANCE),
        baseline=baseline,
        latest=period,
        last=give_figure(latest, _DISTANCE),
    )
    return Finding("Drift", "plain", [line])
