"""A chart as the page carries it: its points and parameters, which page.js joins to one of `vega_specs`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from rich.cells import cell_len

from fourfold.analysis.report.report_counts import Row
from fourfold.formulas.metric import Metric
from fourfold.render.html.emphasis import count_rows, is_uncertain
from fourfold.render.html.formatting import format_metric_name, format_with_interval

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
_MIN_AXIS_SPAN = 0.04
_AXIS_MARGIN = 0.06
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
        fields = points[0] if points else ()
        return cls({field: [point[field] for point in points] for field in fields}, parameters)


@dataclass(frozen=True)
class Chart:
    kind: ChartKind
    title: str
    # By the metric's name, or just one under FIXED_VIEW.
    views: Mapping[str, ChartView]
    # What the chart had no room for, in words.
    left_out: str = ""
    # The width in pixels that it needs, for charts that share a line where they fit.
    width: int = 0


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


def list_extents(points: Iterable[Point]) -> list[float | None]:
    """The points' values, and the ends of their intervals."""
    return [point[field] for point in points for field in ("value", "low", "high")]


def choose_domain(
    values: Iterable[float | None], bounds: tuple[float, float], min_span: float = _MIN_AXIS_SPAN
) -> list[float]:
    """The ends of an axis that shows the values with a margin, and stays within the bounds."""
    lower_bound, upper_bound = bounds
    defined = [value for value in values if value is not None] or [lower_bound, min(upper_bound, 1.0)]
    low, high = min(defined), max(defined)
    margin = max(_AXIS_MARGIN * (high - low), (min_span - (high - low)) / 2)
    return [max(low - margin, lower_bound), min(high + margin, upper_bound)]


def estimate_label_width(labels: Iterable[str]) -> int:
    """About how many pixels the longest label takes, up to the most that an axis gives it."""
    longest = max(map(cell_len, labels), default=0)
    return min(_LABEL_PADDING + _CHARACTER_WIDTH * longest, _MAX_LABEL_WIDTH)
