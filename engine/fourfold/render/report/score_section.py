"""The section on scores: the precision-recall, ROC and calibration charts, and a slider for the threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fourfold.analysis.report.report_counts import Row
from fourfold.analysis.report.report_data import ReportData
from fourfold.analysis.report.score_summary import Curves
from fourfold.binding.decision import Decision, FixedThreshold, PredictionColumn
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import MetricSpec
from fourfold.options.table import DEFAULT_THRESHOLD
from fourfold.render.report.chart_data import (
    FIXED_VIEW,
    OVERALL_SERIES,
    Chart,
    ChartKind,
    ChartView,
    Point,
    make_calibration_point,
    make_curve_point,
    make_roc_origin,
)
from fourfold.render.report.display_limits import keep_values
from fourfold.render.report.formatting import format_ends, format_text
from fourfold.render.report.formula_steps import compile_formula
from fourfold.render.report.scope import name_all_rows


@dataclass(frozen=True)
class Series:
    """The curves of all rows, or of one version."""

    number: int
    name: str
    # A row for each threshold.
    curve: pl.DataFrame
    areas: Row


@dataclass(frozen=True)
class Slider:
    """What slider.js reads."""

    # Every threshold that can be typed, and the cells at each: by series, and then by cell.
    thresholds: Sequence[float]
    cells: Mapping[int, Mapping[str, Sequence[float]]]
    # The thresholds that the slider stops at, and the index of the stop that it starts from.
    stops: Sequence[float]
    start: int
    # By the metric's name.
    formulas: Mapping[str, Any]


@dataclass(frozen=True)
class ScoreSection:
    # All rows first. There are none where the scores have only a calibration chart.
    series: Sequence[Series]
    charts: Sequence[Chart]
    slider: Slider | None
    # The row of `curve` that the slider starts from, for a reader with no JavaScript.
    start: Row
    # Where the areas are estimates, a sentence that says so.
    estimate_note: str
    # What the rest of the page counts, where no stop of the slider would give that.
    other_decision: str


def build_score_section(data: ReportData) -> ScoreSection | None:
    scores = data.scores
    if scores is None:
        return None
    curves = scores.curves
    calibration = _build_chart("calibration", "Calibration", _make_calibration_points(scores.calibration))
    if curves is None:
        return ScoreSection([], [calibration], None, {}, "", "")
    series = _list_series(data, curves)
    charts = [
        _build_chart(
            "precision_recall", "Precision and recall", _make_curve_points(series, curves, "recall", "precision")
        ),
        _build_chart("roc", "ROC", _make_roc_points(series, curves)),
        calibration,
    ]
    slider = _build_slider(series, curves, data.spec.decision)
    return ScoreSection(
        series=series,
        charts=[chart for chart in charts if chart.views[FIXED_VIEW].columns],
        slider=slider,
        start=series[0].curve.filter(threshold=slider.stops[slider.start]).row(0, named=True),
        estimate_note="" if curves.is_exact else _describe_estimate(series[0].areas),
        other_decision=_describe_other_decision(data.spec.decision),
    )


def _list_series(data: ReportData, curves: Curves) -> list[Series]:
    series = [Series(OVERALL_SERIES, name_all_rows(data), curves.points[()], curves.areas[()].row(0, named=True))]
    key = data.roles.version
    if key is None or (key,) not in curves.points:
        return series
    for number, version in enumerate(data.versions):
        curve = keep_values(curves.points[(key,)], key, [version])
        areas = keep_values(curves.areas[(key,)], key, [version])
        if not areas.is_empty():  # A new version may be in provisional periods alone, which only the trends show.
            series.append(Series(number, format_text(version), curve, areas.row(0, named=True)))
    return series


def _build_slider(series: Sequence[Series], curves: Curves, decision: Decision) -> Slider:
    stops = curves.slider_stops
    in_use = decision.value if isinstance(decision, FixedThreshold) else DEFAULT_THRESHOLD
    return Slider(
        thresholds=series[0].curve["threshold"].to_list(),
        cells={one.number: one.curve.select(CELLS).to_dict(as_series=False) for one in series},
        stops=stops,
        start=min(range(len(stops)), key=lambda index: abs(stops[index] - in_use)),
        formulas={
            metric.name: compile_formula(metric, MetricSpec(())) for metric in (*curves.metrics, CATALOGUE["fpr"])
        },
    )


def _describe_estimate(areas: Row) -> str:
    low, high = areas["roc_auc_min"], areas["roc_auc_max"]
    if low is None or high is None:
        return ""
    ends = format_ends(low, high)
    exact = f"is {ends[0]} too" if ends[0] == ends[1] else f"is between {ends[0]} and {ends[1]}"
    return f"Both are estimates from binned scores; the exact ROC AUC {exact}."


def _describe_other_decision(decision: Decision) -> str:
    match decision:
        case FixedThreshold():
            return ""
        case PredictionColumn():
            return "the logged predictions"
    return "each row at its own threshold"


def _build_chart(kind: ChartKind, title: str, points: Sequence[Point]) -> Chart:
    return Chart(kind, title, {FIXED_VIEW: ChartView.from_points(points)})


def _make_curve_points(series: Sequence[Series], curves: Curves, x: str, y: str) -> list[Point]:
    """A point for each threshold at which the metrics `x` and `y` are both defined."""
    points = []
    for one in series:
        for stop, row in enumerate(one.curve.filter(pl.col("threshold").is_in(curves.drawn)).to_dicts()):
            if row[x] is None or row[y] is None:
                continue
            points.append(make_curve_point(row, x, y, one.name) | {"series": one.number, "stop": stop})
    return points


def _make_roc_points(series: Sequence[Series], curves: Curves) -> list[Point]:
    points = _make_curve_points(series, curves, x="fpr", y="recall")
    drawn = {point["series"] for point in points}
    origins = [
        make_roc_origin() | {"series": one.number, "stop": len(curves.drawn)} for one in series if one.number in drawn
    ]
    return [*points, *origins]


def _make_calibration_points(calibration: pl.DataFrame | None) -> list[Point]:
    if calibration is None:
        return []
    return [make_calibration_point(row) for row in calibration.to_dicts()]
