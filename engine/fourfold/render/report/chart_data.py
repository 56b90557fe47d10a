"""A chart as the page carries it: its points and parameters, which page.js joins to one of `vega_specs`.

The functions that make points and choose axes also serve `ff.plot`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from rich.cells import cell_len

from fourfold.analysis.report.report_counts import Row
from fourfold.formulas.catalogue.registry import UNBOUNDED
from fourfold.formulas.metric import Metric
from fourfold.render.report.emphasis import FEW_ROWS, count_rows, is_uncertain
from fourfold.render.report.formatting import format_change, format_metric_name, format_number, format_with_interval

ChartKind: TypeAlias = Literal["trend", "dots", "heat", "precision_recall", "roc", "calibration", "changes", "effects"]
# One mark of a chart, by the fields that its specification reads.
Point: TypeAlias = dict[str, Any]

# The name of a chart's only view, where it does not follow the choice of metric.
FIXED_VIEW = ""
# The series of all rows. Those of the versions are numbered from 0.
OVERALL_SERIES = -1
# The dash pattern of each series, which tells lines apart without colour. page.css has the colours.
SERIES_DASHES = {OVERALL_SERIES: [1, 0], 0: [1, 0], 1: [6, 3], 2: [2, 2], 3: [8, 3, 2, 3], 4: [12, 4], 5: [2, 5]}
# How many shades a heat map has. page.css has the colours.
HEAT_SHADES = 6

# An axis spans at least this much, so that noise does not look like a change.
MIN_AXIS_SPAN = 0.04
AXIS_MARGIN = 0.06
# Effects are parts of a change, so their axis may be shorter than a metric's.
_MIN_EFFECT_SPAN = 0.01
# In pixels.
_LABEL_PADDING = 10
_CHARACTER_WIDTH = 7
_MAX_LABEL_WIDTH = 240


@dataclass(frozen=True)
class ChartView:
    """What a chart draws for one metric. Points are stored as a list for each field, which keeps the page small."""

    columns: Mapping[str, Sequence[Any]]
    # The values of the specification's parameters, under their names in JavaScript.
    parameters: Mapping[str, Any]

    @classmethod
    def from_points(cls, points: Sequence[Point], **parameters: Any) -> "ChartView":
        names = points[0] if points else ()
        return cls({name: [point[name] for point in points] for name in names}, parameters)


@dataclass(frozen=True)
class Chart:
    kind: ChartKind
    title: str
    # By the metric's name, or just one under FIXED_VIEW.
    views: Mapping[str, ChartView] = field(default_factory=dict)
    # What the chart had no room for, in words.
    left_out: str = ""
    # The width in pixels that it needs, for charts that share a line where they fit.
    width: int = 0
    # In place of views, for a chart that can show any metric: its slices, from which views.js makes a view.
    recipe: Mapping[str, Any] | None = None


def make_metric_point(row: Row, metric: Metric, label: str) -> Point:
    """The point of a metric's value in one slice, with its interval."""
    value = row[metric.name]
    text = f"undefined ({metric.undefined})" if value is None else format_with_interval(row, metric.name)
    return {
        "value": value,
        "low": row.get(f"{metric.name}_low"),
        "high": row.get(f"{metric.name}_high"),
        "uncertain": is_uncertain(row, metric),
        "tooltip": f"{label}: {format_metric_name(metric.name)} {text}, n = {count_rows(row, metric):,}",
    }


def make_change_point(row: Row, label: str) -> Point:
    """The point of a row of `compare`."""
    verdict = row["verdict"]
    values = f"{format_number(row['baseline'])} to {format_number(row['candidate'])}"
    if row["change"] is None:
        text = f"undefined: {values}"
    elif verdict == "unclear":
        text = format_change(row["change"])
    else:
        text = f"{format_change(row['change'])} {verdict}"
    return {
        "value": row["change"],
        "low": row["change_low"],
        "high": row["change_high"],
        "verdict": verdict,
        "uncertain": verdict == "unclear",
        "text": text,
        "tooltip": f"{label}: from {values}, a change of {format_with_interval(row, 'change')}, {verdict}",
    }


def make_effect_points(row: Row, label: str) -> list[Point]:
    """The two bars of a row of `explain`."""
    values = {effect: row[f"{effect}_effect"] for effect in ("model", "mix")}
    return [
        {"effect": effect, "value": value, "tooltip": f"{label}: {effect} {format_change(value, 4)}"}
        for effect, value in values.items()
    ]


def make_curve_point(row: Row, x: str, y: str, label: str) -> Point:
    """The point of a row of `curve`, on the axes of the metrics `x` and `y`."""
    values = ", ".join(f"{format_metric_name(name)} {format_number(row[name])}" for name in (y, x))
    return {"x": row[x], "y": row[y], "tooltip": f"{label} at {row['threshold']}: {values}"}


def make_roc_origin() -> Point:
    """Above the highest score nothing is flagged, which is where every ROC curve starts."""
    return {"x": 0, "y": 0, "tooltip": "Nothing flagged"}


def make_calibration_point(row: Row) -> Point:
    """The point of a row of `calibration`. A plotted one may have lost all but its two rates."""
    edges = f" {row['score_low']:.3g} to {row['score_high']:.3g}" if {"score_low", "score_high"} <= row.keys() else ""
    size = f", n = {row['n']:,.0f}" if "n" in row else ""
    rates = f"mean {format_number(row['mean_score'])}, observed {format_with_interval(row, 'observed_rate')}"
    return {
        "x": row["mean_score"],
        "y": row["observed_rate"],
        "low": row.get("observed_rate_low"),
        "high": row.get("observed_rate_high"),
        "uncertain": row.get("n", FEW_ROWS) < FEW_ROWS,
        "tooltip": f"Scores{edges}: {rates}{size}",
    }


def list_extents(points: Iterable[Point]) -> list[float | None]:
    """The points' values, and the ends of their intervals."""
    return [point[name] for point in points for name in ("value", "low", "high")]


def list_trend_extents(points: Sequence[Point]) -> list[float | None]:
    """Every value, but not the uncertain intervals: one tiny period's would flatten all the others."""
    certain = [point for point in points if not point["uncertain"]]
    return [*list_extents(certain or points), *(point["value"] for point in points)]


def choose_domain(
    values: Iterable[float | None], bounds: tuple[float, float], min_span: float = MIN_AXIS_SPAN
) -> list[float]:
    """The ends of an axis that shows the values with a margin, and stays within the bounds."""
    lower_bound, upper_bound = bounds
    defined = [value for value in values if value is not None]
    if not defined:
        defined = [max(lower_bound, -1.0), min(upper_bound, 1.0)]
    low, high = min(defined), max(defined)
    margin = max(AXIS_MARGIN * (high - low), (min_span - (high - low)) / 2)
    return [max(low - margin, lower_bound), min(high + margin, upper_bound)]


def choose_effect_domain(bars: Iterable[Point]) -> list[float]:
    return choose_domain([0, *(bar["value"] for bar in bars)], UNBOUNDED, _MIN_EFFECT_SPAN)


def estimate_label_width(labels: Iterable[str]) -> int:
    """About how many pixels the longest label takes, up to the most that an axis gives it."""
    longest = max(map(cell_len, labels), default=0)
    return min(_LABEL_PADDING + _CHARACTER_WIDTH * longest, _MAX_LABEL_WIDTH)
