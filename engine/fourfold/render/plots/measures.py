"""The figures of a result that go on a value axis, each with its interval: a metric, its change, a gap or an error."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.report.report_counts import Row
from fourfold.binding.periods import PROVISIONAL
from fourfold.formulas.catalogue.registry import NON_NEGATIVE, UNBOUNDED
from fourfold.formulas.label_free import list_size_columns
from fourfold.formulas.metric import Metric
from fourfold.render.plots.result import Result, describe_metric
from fourfold.render.report.chart_data import Point, choose_domain, make_change_point
from fourfold.render.report.emphasis import FEW_ROWS, has_wide_interval
from fourfold.render.report.formatting import (
    format_change,
    format_metric_heading,
    format_metric_name,
    format_number,
    format_text,
    format_threshold,
    format_with_interval,
)

# An axis spans at least this share of its figures' size, so that noise does not look like a change.
_MIN_RELATIVE_SPAN = 0.04


@dataclass(frozen=True)
class Measure:
    """What one panel shows."""

    metric: Metric
    title: str
    # The result's column.
    column: str
    # From a row and its slice's name: `value`, `low`, `high`, `uncertain`, `text` and `tooltip`, and `mark` for a
    # figure that the value is held against.
    make_point: Callable[[Row, str], Point]
    bounds: tuple[float, float] = UNBOUNDED
    # The value that means no change or no gap.
    reference: float | None = None
    # Whether the result has a row for each metric, and not a column.
    is_in_rows: bool = False

    @property
    def is_on_unit_scale(self) -> bool:
        """Whether it is of a metric between -1 and 1, and so can share an axis with others."""
        return -1 <= self.metric.range[0] < self.metric.range[1] <= 1

    def select_rows(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(pl.col("metric").cast(pl.String) == self.metric.name) if self.is_in_rows else table

    def choose_domain(self, values: Sequence[float | None]) -> list[float]:
        """The ends of an axis for these values and the reference."""
        finite = [value for value in (*values, self.reference) if value is not None and math.isfinite(value)]
        if not finite:
            return [0, 1]
        if self.metric.is_total:
            finite.append(0)
        bounds = (min(self.bounds[0], *finite), max(self.bounds[1], *finite))
        if self.is_on_unit_scale:
            return choose_domain(finite, bounds)
        return choose_domain(finite, bounds, _MIN_RELATIVE_SPAN * (max(map(abs, finite)) or 1))


@dataclass(frozen=True)
class Measures:
    # What they are, for the heading of a figure with several.
    subject: str
    items: Sequence[Measure]
    captions: Sequence[str] = ()

    @property
    def heading(self) -> str:
        return self.items[0].title if len(self.items) == 1 else self.subject


def list_metrics(result: Result) -> Measures:
    """Those of `evaluate`, `estimate`, `curve` and `threshold`."""
    items = [_measure_metric(metric, result) for metric in result.metrics]
    captions = []
    if binned := [format_metric_name(metric.name) for metric in result.metrics if f"{metric.name}_min" in result.table]:
        captions.append(f"Estimated from binned scores: {', '.join(binned)}.")
    if result.kind == "estimate":
        return Measures("Estimated metrics", items, captions)
    if result.kind == "threshold":
        threshold = Measure(describe_metric("threshold"), "Threshold", "threshold", _make_threshold_point)
        return Measures("Threshold and metrics", [threshold, *items], captions)
    return Measures("Metrics", items, captions)


def _measure_metric(metric: Metric, result: Result) -> Measure:
    name = format_text(format_metric_name(metric.name))
    title = f"Estimated {name}" if result.kind == "estimate" else format_text(format_metric_heading(metric.name))
    size_columns = ("n", "estimated") if result.kind == "estimate" else list_size_columns(metric)

    def make_point(row: Row, label: str) -> Point:
        value, size = row[metric.name], _count_rows(row, size_columns)
        if value is None:
            reason = "" if row.get("reason") or row.get("n") == 0 else metric.undefined
            text = details = f"undefined: {reason}" if reason else "undefined"
        elif metric.is_total and value.is_integer():
            text = details = f"{value:,.0f}"
        else:
            text, details = format_number(value), format_with_interval(row, metric.name)
        remarks = [] if size is None else [f"n = {size:,.0f}"]
        if row.get("extrapolated"):
            remarks.append("extrapolated")
        if is_provisional := metric.needs_label and bool(row.get(PROVISIONAL)):
            remarks.append(PROVISIONAL)
        is_unsure = is_provisional or bool(row.get("extrapolated")) or _is_uncertain(row, metric, size)
        point = _make_point(row, metric.name, text, ", ".join([f"{label}: {name} {details}", *remarks]))
        return point | {"uncertain": is_unsure, "provisional": is_provisional}

    return Measure(metric, title, metric.name, make_point, metric.range)


def _count_rows(row: Row, size_columns: Sequence[str]) -> float | None:
    """How many rows a figure rests on, if the result still says."""
    counts = [row[name] for name in size_columns if row.get(name) is not None]
    return sum(counts) if len(counts) == len(size_columns) else None


def _is_uncertain(row: Row, metric: Metric, size: float | None) -> bool:
    if metric.is_total:
        return False
    if size is not None and size < FEW_ROWS:
        return True
    # With no range, nothing says how wide is too wide.
    return metric.range != UNBOUNDED and has_wide_interval(row, metric)


def _make_point(row: Row, column: str, text: str, tooltip: str) -> Point:
    size = row.get("n")
    return {
        "value": row[column],
        "low": row.get(f"{column}_low"),
        "high": row.get(f"{column}_high"),
        "uncertain": size is not None and size < FEW_ROWS,
        "text": text,
        "tooltip": tooltip,
    }


def _make_threshold_point(row: Row, label: str) -> Point:
    value = row["threshold"]
    if value is None:
        return _make_point(row, "threshold", "none qualifies", f"{label}: {format_text(row.get('reason'), 300)}")
    text = f"{value:.4g}" if math.isfinite(value) else "flag nothing"
    return _make_point(row, "threshold", text, f"{label}: threshold {format_threshold(value)}")


def _measure_each(
    result: Result,
    title: str,
    column: str,
    make_point: Callable[[Row, str], Point],
    bounds: tuple[float, float] = UNBOUNDED,
    reference: float | None = None,
) -> list[Measure]:
    """A measure for each metric of a result that has them in rows. `title` has {} for the metric's name."""
    titles = [title.format(format_text(format_metric_name(metric.name))) for metric in result.metrics]
    return [
        Measure(metric, text[:1].upper() + text[1:], column, make_point, bounds, reference, is_in_rows=True)
        for metric, text in zip(result.metrics, titles, strict=True)
    ]


def list_changes(result: Result) -> Measures:
    def make_point(row: Row, label: str) -> Point:
        whole = dict.fromkeys(("baseline", "candidate", "change_low", "change_high")) | dict(row)
        point = make_change_point(whole | {"verdict": row.get("verdict") or "unclear"}, label)
        return point | {"text": f"{point['text']}, fails"} if row.get("gate") == "fail" else point

    items = _measure_each(result, "Change in {}", "change", make_point, reference=0)
    return Measures("Change from the baseline", items)


def list_findings(result: Result) -> Measures:
    def make_point(row: Row, label: str) -> Point:
        value, reference = format_number(row["value"]), format_number(row["reference"])
        tooltip = f"{label}: {value} against {reference}, {format_number(row['excess_errors'], 0)} excess errors"
        return _make_point(row, "value", value, tooltip) | {"mark": row["reference"]}

    items = _measure_each(result, "Weak slices in {}", "value", make_point)
    return Measures("Weak slices", items, ["A tick marks the reference that the slice is worse than."])


def list_backtest_errors(result: Result) -> Measures:
    def make_point(row: Row, label: str) -> Point:
        error, unchanged = format_number(row["error"]), format_number(row["unchanged_error"])
        tooltip = f'{label}: mean error {error}, and {unchanged} for "nothing changed"'
        return _make_point(row, "error", error, tooltip) | {"mark": row["unchanged_error"]}

    items = _measure_each(result, "Error in {}", "error", make_point, NON_NEGATIVE, reference=0)
    return Measures("Error of the estimates", items, ['A tick marks the error of "nothing changed".'])


def list_differences(result: Result) -> Measures:
    """Each group's difference from its reference, or in a summary the largest gap between groups."""
    if result.kind == "summary":
        items = _measure_each(result, "Gap in {}", "gap", _compare_groups("gap"), NON_NEGATIVE, reference=0)
        return Measures("Largest gap between groups", items, _describe_gate(result))
    items = _measure_each(result, "Difference in {}", "difference", _compare_groups("difference"), reference=0)
    return Measures("Difference from the reference", items, _describe_gate(result))


def list_ratios(result: Result) -> Measures:
    items = _measure_each(result, "Ratio of {}", "ratio", _compare_groups("ratio"), NON_NEGATIVE, reference=1)
    subject = "Smallest ratio between groups" if result.kind == "summary" else "Ratio to the reference"
    return Measures(subject, items, _describe_gate(result))


def _describe_gate(result: Result) -> list[str]:
    """A disparity's gate judges all the groups of a slice together, so no one dot is marked."""
    if "gate" not in result.table:
        return []
    failed = set(result.table.filter(pl.col("gate").cast(pl.String) == "fail")["metric"])
    names = [format_text(format_metric_name(metric.name)) for metric in result.metrics if metric.name in failed]
    return [f"The gate fails on {', '.join(names)}."] if names else []


def _compare_groups(column: str) -> Callable[[Row, str], Point]:
    def make_point(row: Row, label: str) -> Point:
        text = format_change(row[column]) if column == "difference" else format_number(row[column])
        tooltip = f"{label}: {column} {format_with_interval(row, column)}"
        if "value" in row and "reference" in row:
            tooltip += f", {format_number(row['value'])} against {format_number(row['reference'])}"
        if row.get("lowest") and row.get("highest"):
            tooltip += f", from {format_text(row['lowest'])} to {format_text(row['highest'])}"
        return _make_point(row, column, text, tooltip)

    return make_point


def explain_hollow_dots(result: Result, points: Sequence[Point]) -> list[str]:
    """A caption, if any of the points is uncertain."""
    if not any(point["uncertain"] and point["value"] is not None for point in points):
        return []
    if result.kind == "compare":
        caption = "A hollow dot is a change that is unclear, allowing for the number of tests."
        return [caption] if "verdict" in result.table else []
    if result.kind in ("find", "disparity", "backtest"):
        return [f"A hollow dot rests on under {FEW_ROWS} rows."]
    marked = [f"is {name}, " for name in (PROVISIONAL, "extrapolated") if _is_ever_true(result.table, name)]
    return [f"A hollow dot {''.join(marked)}rests on under {FEW_ROWS} rows, or has a wide interval."]


def _is_ever_true(table: pl.DataFrame, name: str) -> bool:
    return table.schema.get(name) == pl.Boolean and table[name].any()
