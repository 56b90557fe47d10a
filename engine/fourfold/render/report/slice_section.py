"""The section on slices: a dot plot for each key, a heat map for each pair of keys, and the table of all slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from fourfold.analysis.report.key_roles import MAX_PAIRED_KEYS
from fourfold.analysis.report.report_counts import Row
from fourfold.analysis.report.report_data import ReportData
from fourfold.binding.keys import expand_slicing
from fourfold.formulas.metric import Metric
from fourfold.render.report.chart_data import (
    Chart,
    ChartView,
    Point,
    choose_domain,
    estimate_label_width,
    list_extents,
    make_metric_point,
)
from fourfold.render.report.display_limits import DisplayLimits, divide_limit, keep_largest_and_weakest
from fourfold.render.report.formatting import format_number, format_text
from fourfold.render.report.heat_maps import build_heat_maps

# In pixels, beside the labels.
_DOT_PLOT_WIDTH = 230


class TableRow(NamedTuple):
    # An index into the table's groupings.
    grouping: int
    values: Row


@dataclass(frozen=True)
class SliceTable:
    groupings: Sequence[tuple[str, ...]]
    rows: Sequence[TableRow]
    # The number of slices, with those that were left out.
    slice_count: int
    # Whether the user chose the rows' order, with `sort` or `top`.
    is_sorted: bool


@dataclass(frozen=True)
class SliceSection:
    dot_plots: Sequence[Chart]
    heat_maps: Sequence[Chart]
    # How many keys have heat maps, where some have none.
    max_paired_keys: int | None
    table: SliceTable
    min_rows: int


def build_slice_section(data: ReportData, limits: DisplayLimits) -> SliceSection | None:
    if data.sorted_slices is None:
        table = _build_table(data, limits)
    else:
        table = _build_sorted_table(data, data.sorted_slices, limits)
    if not table.rows:
        return None
    return SliceSection(
        dot_plots=_build_dot_plots(data, limits),
        heat_maps=build_heat_maps(data, limits),
        max_paired_keys=MAX_PAIRED_KEYS if len(data.roles.slice_keys) > MAX_PAIRED_KEYS else None,
        table=table,
        min_rows=data.settings.min_rows,
    )


def _build_table(data: ReportData, limits: DisplayLimits) -> SliceTable:
    """The largest and the weakest slices of every grouping."""
    sizes = [table.height for table in data.slices.values()]
    groupings: list[tuple[str, ...]] = []
    rows = []
    for (keys, table), limit in zip(data.slices.items(), divide_limit(limits.table_rows, sizes), strict=True):
        if limit:
            kept = keep_largest_and_weakest(table, data.metrics, limit)
            rows += [TableRow(len(groupings), row) for row in kept.to_dicts()]
            groupings.append(keys)
    return SliceTable(groupings, rows, sum(sizes), is_sorted=False)


def _build_sorted_table(data: ReportData, table: pl.DataFrame, limits: DisplayLimits) -> SliceTable:
    """The first slices in the user's order."""
    slicing = data.settings.slicing
    groupings = {name: keys for name, keys in expand_slicing(data.roles.slice_keys, slicing).items() if keys}
    indexes = {name: index for index, name in enumerate(groupings)}
    rows = [
        TableRow(0 if slicing == "cross" else indexes[row["slice"]], row)
        for row in table.head(limits.table_rows).to_dicts()
    ]
    return SliceTable(list(groupings.values()), rows, table.height, is_sorted=True)


def _build_dot_plots(data: ReportData, limits: DisplayLimits) -> list[Chart]:
    tables = {keys[0]: table for keys, table in data.slices.items() if len(keys) == 1 and table.height}
    views: dict[str, dict[str, ChartView]] = {key: {} for key in tables}
    label_width = 0
    for metric in data.metrics:
        dots = {key: _make_dots(table, key, metric, limits.dots) for key, table in tables.items()}
        # All keys share a scale and a margin, so that the same gap is equally long in each plot.
        overall = None if metric.depends_on_size else data.overall[metric.name]
        all_points = [point for points, _ in dots.values() for point in points]
        domain = choose_domain([overall, *list_extents(all_points)], metric.range)
        all_labels = [label for _, labels in dots.values() for label in labels]
        label_width = max(label_width, estimate_label_width(all_labels))
        for key, (points, labels) in dots.items():
            views[key][metric.name] = ChartView.from_points(
                points, domain=domain, reference=overall, labels=labels, labelWidth=label_width
            )

    charts = []
    for key, table in tables.items():
        left_out = ""
        if table.height > limits.dots:
            left_out = f"{table.height - limits.dots:,} of {table.height:,} values, all but the largest and the weakest"
        charts.append(Chart("dots", format_text(key), views[key], left_out, label_width + _DOT_PLOT_WIDTH))
    return charts


class _Dots(NamedTuple):
    points: list[Point]
    labels: list[str]


def _make_dots(table: pl.DataFrame, key: str, metric: Metric, limit: int) -> _Dots:
    """A dot for each value of a key, the weakest first and the undefined last."""
    kept = keep_largest_and_weakest(table, [metric], limit)
    rows = kept.sort(metric.name, descending=metric.best == "low", nulls_last=True, maintain_order=True).to_dicts()
    labels = [format_text(row[key]) for row in rows]
    points = []
    for index, row in enumerate(rows):
        value = row[metric.name]
        text = f"undefined: {metric.undefined}" if value is None else format_number(value)
        points.append(make_metric_point(row, metric, labels[index]) | {"row": index, "text": text})
    return _Dots(points, labels)
