"""The section on scores: the precision-recall, ROC and calibration charts, and a slider for the threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.report.report_counts import Row
from fourfold.analysis.report.report_data import ReportData
from fourfold.analysis.report.score_summary import Curves
from fourfold.binding.decision import Decision, FixedThreshold, PredictionColumn
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Metric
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
from fourfold.render.report.formatting import (
    format_count,
    format_number,
    format_text,
    format_threshold,
)


@dataclass(frozen=True)
class Series:
    """The curves of all rows, or of one version."""

    number: int
    name: str
    # A row for each threshold.
    curve: Sequence[Row]
    areas: Row


@dataclass(frozen=True)
class Slider:
    """All that the slider can show, already formatted. Its stops are the thresholds, by index."""

    thresholds: Sequence[str]
    start: int
    # By series, then by cell or metric, then by stop.
    readouts: Mapping[int, Mapping[str, Sequence[str]]]


@dataclass(frozen=True)
class ScoreSection:
    # All rows first. There are none where the scores have only a calibration chart.
    series: Sequence[Series]
    charts: Sequence[Chart]
    slider: Slider | None
    # What the rest of the page counts, where no stop of the slider would give that.
    other_decision: str


def build_score_section(data: ReportData) -> ScoreSection | None:
    scores = data.scores
    if scores is None:
        return None
    series = []
    slider = None
    if scores.curves is not None:
        series = _list_series(data, scores.curves)
        slider = _build_slider(series, scores.curves.metrics, data.spec.decision)
    charts = [
        _build_chart("precision_recall", "Precision and recall", _make_curve_points(series, x="recall", y="precision")),
        _build_chart("roc", "ROC", _make_roc_points(series)),
        _build_chart("calibration", "Calibration", _make_calibration_points(scores.calibration)),
    ]
    charts = [chart for chart in charts if chart.views[FIXED_VIEW].columns]
    return ScoreSection(series, charts, slider, _describe_other_decision(data.spec.decision))


def _list_series(data: ReportData, curves: Curves) -> list[Series]:
    series = [Series(OVERALL_SERIES, "all rows", curves.points[()].to_dicts(), curves.areas[()].row(0, named=True))]
    key = data.roles.version
    if key is None or (key,) not in curves.points:
        return series
    for number, version in enumerate(data.versions):
        curve = keep_values(curves.points[(key,)], key, [version])
        areas = keep_values(curves.areas[(key,)], key, [version])
        if not areas.is_empty():  # A new version may be in provisional periods alone, which only the trends show.
            series.append(Series(number, format_text(version), curve.to_dicts(), areas.row(0, named=True)))
    return series


def _build_slider(series: Sequence[Series], metrics: Sequence[Metric], decision: Decision) -> Slider:
    thresholds = [row["threshold"] for row in series[0].curve]
    in_use = decision.value if isinstance(decision, FixedThreshold) else DEFAULT_THRESHOLD
    nearest = min(range(len(thresholds)), key=lambda stop: abs(thresholds[stop] - in_use))
    readouts = {one.number: _format_readouts(one.curve, metrics) for one in series}
    return Slider([format_threshold(threshold) for threshold in thresholds], nearest, readouts)


def _format_readouts(curve: Sequence[Row], metrics: Sequence[Metric]) -> dict[str, list[str]]:
    cells = {cell: [format_count(row[cell]) for row in curve] for cell in CELLS}
    return cells | {metric.name: [format_number(row[metric.name]) for row in curve] for metric in metrics}


def _describe_other_decision(decision: Decision) -> str:
    match decision:
        case FixedThreshold():
            return ""
        case PredictionColumn():
            return "the logged predictions"
    return "each row at its own threshold"


def _build_chart(kind: ChartKind, title: str, points: Sequence[Point]) -> Chart:
    return Chart(kind, title, {FIXED_VIEW: ChartView.from_points(points)})


def _make_curve_points(series: Sequence[Series], x: str, y: str) -> list[Point]:
    """A point for each threshold at which the metrics `x` and `y` are both defined."""
    points = []
    for one in series:
        for stop, row in enumerate(one.curve):
            if row[x] is None or row[y] is None:
                continue
            points.append(make_curve_point(row, x, y, one.name) | {"series": one.number, "stop": stop})
    return points


def _make_roc_points(series: Sequence[Series]) -> list[Point]:
    points = _make_curve_points(series, x="fpr", y="recall")
    drawn = {point["series"] for point in points}
    origins = [
        make_roc_origin() | {"series": one.number, "stop": len(one.curve)} for one in series if one.number in drawn
    ]
    return [*points, *origins]


def _make_calibration_points(calibration: pl.DataFrame | None) -> list[Point]:
    if calibration is None:
        return []
    return [make_calibration_point(row) for row in calibration.to_dicts()]
