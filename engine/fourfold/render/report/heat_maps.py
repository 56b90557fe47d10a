"""A heat map for each pair of keys. A cell is shaded by how far it falls short of the overall figure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.report.key_roles import MAX_PAIRED_KEYS
from fourfold.analysis.report.report_counts import Row
from fourfold.analysis.report.report_data import ReportData
from fourfold.formulas.metric import Metric
from fourfold.render.report.chart_data import (
    HEAT_SHADES,
    Chart,
    ChartView,
    Point,
    estimate_label_width,
    make_metric_point,
)
from fourfold.render.report.display_limits import DisplayLimits, find_largest_values, keep_values
from fourfold.render.report.emphasis import is_uncertain
from fourfold.render.report.formatting import MAX_KEY_LENGTH, format_number, format_slice_name, format_text

# The deepest shade stands for at least this shortfall, so that noise does not look like a fault.
_MIN_DEEPEST_SHORTFALL = 0.15
# In pixels.
_MIN_COLUMN_WIDTH = 72
_MAX_COLUMN_WIDTH = 130


@dataclass(frozen=True)
class _Grid:
    """The slices of two keys' largest values."""

    row_key: str
    column_key: str
    row_values: pl.Series
    column_values: pl.Series
    cells: Sequence[Row]
    # The number of slices, with those of the smaller values.
    slice_count: int


def build_heat_maps(data: ReportData, limits: DisplayLimits) -> list[Chart]:
    paired_keys = data.roles.slice_keys[:MAX_PAIRED_KEYS]
    pairs = [keys for keys in data.slices if len(keys) == 2 and keys[1] in paired_keys]
    grids = [_make_grid(data, keys, limits) for keys in pairs]
    grids = [grid for grid in grids if grid.cells and len(grid.column_values) > 1]
    # All the maps share their shades, so that a colour means the same in each.
    all_cells = [cell for grid in grids for cell in grid.cells]
    deepest = {metric.name: _choose_deepest_shortfall(all_cells, metric, data.overall) for metric in data.metrics}
    return [_build_heat_map(grid, data, deepest) for grid in grids]


def _make_grid(data: ReportData, keys: tuple[str, ...], limits: DisplayLimits) -> _Grid:
    """The key with more values runs down the page."""
    slices = data.slices
    row_key, column_key = sorted(keys, key=lambda key: -slices[(key,)].height)
    row_values = find_largest_values(slices[(row_key,)], row_key, data.metrics, limits.heat_map_rows)
    column_values = find_largest_values(slices[(column_key,)], column_key, data.metrics, limits.heat_map_columns)
    cells = keep_values(keep_values(slices[keys], row_key, row_values), column_key, column_values)
    return _Grid(row_key, column_key, row_values, column_values, cells.to_dicts(), slices[keys].height)


def _get_shortfall(cell: Row, metric: Metric, overall: Row) -> float | None:
    """How far a cell is below the overall figure, or above it unless higher is better."""
    value: float | None = cell[metric.name]
    overall_value: float | None = overall[metric.name]
    if value is None or overall_value is None:
        return None
    if metric.depends_on_size:  # A slice's total is part of the whole's, and no shortfall from it.
        return None
    return overall_value - value if metric.best == "high" else value - overall_value


def _choose_deepest_shortfall(cells: Sequence[Row], metric: Metric, overall: Row) -> float:
    """The shortfall that gets the deepest shade. Uncertain cells are ignored, since they hold the extremes."""
    shortfalls = [_get_shortfall(cell, metric, overall) or 0.0 for cell in cells if not is_uncertain(cell, metric)]
    return max([_MIN_DEEPEST_SHORTFALL, *shortfalls])


def _build_heat_map(grid: _Grid, data: ReportData, deepest: Mapping[str, float]) -> Chart:
    row_labels = [format_text(value) for value in grid.row_values]
    column_labels = [format_text(value) for value in grid.column_values]
    label_width = estimate_label_width(row_labels)
    views = {
        metric.name: ChartView.from_points(
            _make_points(grid, metric, data.overall, deepest[metric.name]),
            labels=row_labels,
            columnLabels=column_labels,
            labelWidth=label_width,
        )
        for metric in data.metrics
    }
    title = " \N{MULTIPLICATION SIGN} ".join(
        format_text(key, MAX_KEY_LENGTH) for key in (grid.row_key, grid.column_key)
    )
    left_out = ""
    if hidden := grid.slice_count - len(grid.cells):
        left_out = f"{hidden:,} of {grid.slice_count:,} cells, those of the smaller values"
    column_width = min(max(estimate_label_width(column_labels), _MIN_COLUMN_WIDTH), _MAX_COLUMN_WIDTH)
    return Chart("heat", title, views, left_out, label_width + len(column_labels) * column_width)


def _make_points(grid: _Grid, metric: Metric, overall: Row, deepest: float) -> list[Point]:
    row_indexes = {value: index for index, value in enumerate(grid.row_values)}
    column_indexes = {value: index for index, value in enumerate(grid.column_values)}
    points = []
    for cell in grid.cells:
        point = make_metric_point(cell, metric, format_slice_name(cell, (grid.row_key, grid.column_key)))
        points.append(
            {
                "value": point["value"],
                "shade": _choose_shade(_get_shortfall(cell, metric, overall), deepest),
                "text": _format_cell(point),
                "uncertain": point["uncertain"] or point["value"] is None,
                "tooltip": point["tooltip"],
                "row": row_indexes[cell[grid.row_key]],
                "column": column_indexes[cell[grid.column_key]],
            }
        )
    return points


def _choose_shade(shortfall: float | None, deepest: float) -> int | None:
    if shortfall is None:
        return None
    last = HEAT_SHADES - 1
    return min(max(round(shortfall / deepest * last), 0), last)


def _format_cell(point: Point) -> str:
    if point["value"] is None:
        return "n/a"
    text = format_number(point["value"])
    return f"{text}?" if point["uncertain"] else text
