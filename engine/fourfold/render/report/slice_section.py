"""The section on slices: a dot plot for each key, a heat map for each pair of keys, and the table of all slices.

The charts follow the picker, so here they get only their slices, and views.js makes their points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from fourfold.analysis.report.key_roles import MAX_PAIRED_KEYS
from fourfold.analysis.report.report_counts import Row, Slice
from fourfold.analysis.report.report_data import ReportData
from fourfold.binding.keys import expand_slicing
from fourfold.render.report.chart_data import Chart, estimate_label_width
from fourfold.render.report.display_limits import (
    DisplayLimits,
    divide_limit,
    find_largest_values,
    keep_largest_and_weakest,
    keep_values,
)
from fourfold.render.report.formatting import MAX_KEY_LENGTH, format_text
from fourfold.render.report.page_slices import PageSlices

# A dot plot chooses the weakest by the picked metric among this many times as many values as it shows.
_CANDIDATES_PER_DOT = 10
# In pixels. A dot plot's is beside its labels.
_DOT_PLOT_WIDTH = 230
_MIN_COLUMN_WIDTH = 72
_MAX_COLUMN_WIDTH = 130


class TableRow(NamedTuple):
    # An index into the table's groupings.
    grouping: int
    slice_number: int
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


def build_slice_section(
    data: ReportData, page_slices: PageSlices, named: Sequence[Slice], limits: DisplayLimits
) -> SliceSection | None:
    """`named` are the slices that the page's sentences name, which the table keeps whatever their size."""
    if data.sorted_slices is None:
        table = _build_table(data, page_slices, named, limits)
    else:
        table = _build_sorted_table(data, page_slices, data.sorted_slices, limits)
    if not table.rows:
        return None
    paired_keys = set(data.roles.slice_keys[:MAX_PAIRED_KEYS])
    pairs = [keys for keys in data.slices if len(keys) == 2 and set(keys) <= paired_keys]
    heat_maps = [_build_heat_map(data, page_slices, keys, limits) for keys in pairs]
    return SliceSection(
        dot_plots=_build_dot_plots(data, page_slices, limits),
        heat_maps=[chart for chart in heat_maps if chart is not None],
        max_paired_keys=MAX_PAIRED_KEYS if len(data.roles.slice_keys) > MAX_PAIRED_KEYS else None,
        table=table,
        min_rows=data.settings.min_rows,
    )


def _build_table(
    data: ReportData, page_slices: PageSlices, named: Sequence[Slice], limits: DisplayLimits
) -> SliceTable:
    """The largest and the weakest slices of every grouping."""
    sizes = [table.height for table in data.slices.values()]
    groupings: list[tuple[str, ...]] = []
    rows = []
    for (keys, table), limit in zip(data.slices.items(), divide_limit(limits.table_rows, sizes), strict=True):
        kept = keep_largest_and_weakest(table, data.metrics, limit, [each for each in named if each.keys == keys])
        if kept.height:
            rows += [
                TableRow(len(groupings), page_slices.add(Slice.from_row(row, keys)), row) for row in kept.to_dicts()
            ]
            groupings.append(keys)
    return SliceTable(groupings, rows, sum(sizes), is_sorted=False)


def _build_sorted_table(
    data: ReportData, page_slices: PageSlices, table: pl.DataFrame, limits: DisplayLimits
) -> SliceTable:
    """The first slices in the user's order."""
    slicing = data.settings.slicing
    by_name = {name: keys for name, keys in expand_slicing(data.roles.slice_keys, slicing).items() if keys}
    names, groupings = list(by_name), list(by_name.values())
    rows = []
    for row in table.head(limits.table_rows).to_dicts():
        index = 0 if slicing == "cross" else names.index(row["slice"])
        rows.append(TableRow(index, page_slices.add(Slice.from_row(row, groupings[index])), row))
    return SliceTable(groupings, rows, table.height, is_sorted=True)


def _build_dot_plots(data: ReportData, page_slices: PageSlices, limits: DisplayLimits) -> list[Chart]:
    tables = {keys[0]: table for keys, table in data.slices.items() if len(keys) == 1 and table.height}
    candidates = {
        key: keep_largest_and_weakest(table, data.metrics, _CANDIDATES_PER_DOT * limits.dots)[key].to_list()
        for key, table in tables.items()
    }
    # All keys share a margin, and in views.js a scale, so that the same gap is equally long in each plot.
    label_width = estimate_label_width(format_text(value) for values in candidates.values() for value in values)
    charts = []
    for key, values in candidates.items():
        recipe = {
            "slices": [page_slices.add(Slice((key,), (value,))) for value in values],
            "labels": [format_text(value) for value in values],
            "labelWidth": label_width,
            "limit": limits.dots,
        }
        count = tables[key].height
        left_out = ""
        if count > limits.dots:
            left_out = f"{count - limits.dots:,} of {count:,} values, all but the largest and the weakest"
        charts.append(Chart("dots", format_text(key), {}, left_out, label_width + _DOT_PLOT_WIDTH, recipe))
    return charts


def _build_heat_map(
    data: ReportData, page_slices: PageSlices, keys: tuple[str, ...], limits: DisplayLimits
) -> Chart | None:
    """The slices of two keys' largest values. The key with more values runs down the page."""
    slices = data.slices
    row_key, column_key = sorted(keys, key=lambda key: -slices[(key,)].height)
    rows = find_largest_values(slices[(row_key,)], row_key, data.metrics, limits.heat_map_rows).to_list()
    columns = find_largest_values(slices[(column_key,)], column_key, data.metrics, limits.heat_map_columns).to_list()
    cells = keep_values(keep_values(slices[keys], row_key, rows), column_key, columns).to_dicts()
    if not cells or len(columns) < 2:
        return None

    row_labels, column_labels = list(map(format_text, rows)), list(map(format_text, columns))
    label_width = estimate_label_width(row_labels)
    recipe = {
        "slices": [page_slices.add(Slice.from_row(cell, keys)) for cell in cells],
        "rows": [rows.index(cell[row_key]) for cell in cells],
        "columns": [columns.index(cell[column_key]) for cell in cells],
        "labels": row_labels,
        "columnLabels": column_labels,
        "labelWidth": label_width,
    }
    title = " \N{MULTIPLICATION SIGN} ".join(format_text(key, MAX_KEY_LENGTH) for key in (row_key, column_key))
    left_out = ""
    if hidden := slices[keys].height - len(cells):
        left_out = f"{hidden:,} of {slices[keys].height:,} cells, those of the smaller values"
    column_width = min(max(estimate_label_width(column_labels), _MIN_COLUMN_WIDTH), _MAX_COLUMN_WIDTH)
    return Chart("heat", title, {}, left_out, label_width + len(columns) * column_width, recipe)
