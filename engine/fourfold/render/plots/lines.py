"""Figures with a line for each slice: measures over time, along a numbered key, or against the threshold."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

import altair as alt
import polars as pl

from fourfold.errors import FourfoldError
from fourfold.phrases import pluralize
from fourfold.render import chart_designs as designs
from fourfold.render.plots.canvas import MAX_SERIES, PlotCanvas, protect_text
from fourfold.render.plots.drawn_slices import SLICE_NUMBER, NamedSlices, describe_keys, name_first_slices, name_key
from fourfold.render.plots.figure import Figure, Panel, count_columns
from fourfold.render.plots.measures import Measure, Measures, explain_hollow_dots
from fourfold.render.plots.options import PlotOptions
from fourfold.render.plots.result import Result
from fourfold.render.plots.thinning import thin_lines
from fourfold.render.report.chart_data import Point, list_trend_extents
from fourfold.render.report.formatting import format_text, format_threshold
from fourfold.render.report.trend_chart import TimeAxis, break_lines_at_gaps, to_milliseconds

# In each panel, over all its lines.
_MAX_POINTS = 5000
# More bands than this would hide each other.
_MAX_SERIES_WITH_BANDS = 4
# In pixels.
_HEIGHT = 190
_WIDTHS = {1: 620, 2: 360}
_SMALL_DOT = 5


class _Lines(NamedTuple):
    """The contents of a panel."""

    measure: Measure
    series: Sequence[str]
    points: Sequence[Point]


def find_time_key(result: Result) -> str | None:
    """The first key with several dates or times."""
    times = [key for key in result.keys if result.table[key].dtype in (pl.Date, pl.Datetime)]
    return next((key for key in times if result.table[key].drop_nulls().n_unique() > 1), None)


def draw_trends(result: Result, measures: Measures, options: PlotOptions) -> Figure:
    """A panel for each measure, along the time or else the first key that holds numbers."""
    key = find_time_key(result) or _find_number_key(result)
    name = name_key(key)
    has_key = result.table[key].is_not_null()
    series_result = replace(result, table=result.table.filter(has_key)).without_key(key)
    slices = name_first_slices(series_result, options.top or MAX_SERIES)
    left_out = list(slices.left_out)
    if not has_key.all():
        left_out.append(f"Left out: the result's {pluralize(int((~has_key).sum()), 'row')} with no {name}.")

    periods = slices.table[key].alias("period").unique().sort()
    shown = periods.tail(max(_MAX_POINTS // len(slices.names), 2))
    if len(shown) < len(periods):
        left_out.append(f"Only the last {len(shown):,} of {len(periods):,} values of {name} are drawn.")
    slices = slices._replace(table=slices.table.filter(slices.table[key] >= shown[0]))

    contents = [_make_lines(measure, slices, key) for measure in measures.items]
    is_time = shown.dtype.is_temporal()
    parameters = {"dotSize": 20}
    if is_time:
        axis = TimeAxis(shown)
        parameters = axis.parameters
        contents = [lines._replace(points=break_lines_at_gaps(lines.points, axis)) for lines in contents]
    heading = f"{measures.heading} over {'time' if is_time else name}{describe_keys(series_result)}"
    figure = _draw_lines(result, contents, None if is_time else name, parameters, options)
    return replace(figure, heading=heading, captions=[*measures.captions, *figure.captions], left_out=left_out)


def _find_number_key(result: Result) -> str:
    for key in result.keys:
        if result.table[key].dtype.is_numeric() and result.table[key].count():
            return key
    raise FourfoldError(
        "A trend needs a key that holds several dates or times, or numbers, and the result has none. Make it with one, "
        'as in by="ts:day".',
        option="kind",
        value="trend",
    )


def draw_against_threshold(result: Result, measures: Measures, options: PlotOptions) -> Figure:
    """A panel for each metric of a curve. With one slice, the metrics that can share an axis share a panel."""
    slices = name_first_slices(result, options.top or MAX_SERIES)
    finite = slices.table.filter(pl.col("threshold").is_finite())
    table, thinned = thin_lines(finite, ["threshold", *(measure.column for measure in measures.items)])
    contents = [_make_lines(measure, slices._replace(table=table), "threshold") for measure in measures.items]
    if len(slices.names) == 1 and all(measure.is_on_unit_scale for measure in measures.items):
        titles = [measure.title for measure in measures.items]
        points = [point | {"series": lines.measure.title} for lines in contents for point in lines.points]
        contents = [_Lines(replace(measures.items[0], bounds=(0, 1)), titles, points)]
    figure = _draw_lines(result, contents, "Threshold", {"dotSize": _SMALL_DOT}, options)
    heading = f"{measures.heading} at each threshold{describe_keys(result)}"
    return replace(figure, heading=heading, captions=[*figure.captions, *thinned], left_out=slices.left_out)


def _make_lines(measure: Measure, slices: NamedSlices, key: str) -> _Lines:
    points = []
    for row in measure.select_rows(slices.table).to_dicts():
        series, position = slices.names[row[SLICE_NUMBER]], row[key]
        place = format_threshold(position) if isinstance(position, float) else format_text(position)
        point = measure.make_point(row, f"{place} · {series}" if len(slices.names) > 1 else place)
        time = to_milliseconds(position) if isinstance(position, date) else float(position)
        points.append(point | {"time": time, "series": series})
    return _Lines(measure, slices.names, points)


def _draw_lines(
    result: Result, contents: Sequence[_Lines], x_title: str | None, parameters: dict[str, Any], options: PlotOptions
) -> Figure:
    """A figure with no heading yet. With no `x_title`, the axis is of times."""
    all_points = [point for lines in contents for point in lines.points]
    captions = explain_hollow_dots(result, all_points)
    if len(contents[0].series) > _MAX_SERIES_WITH_BANDS and any(point["low"] is not None for point in all_points):
        captions.append("With so many lines, the intervals are only in the tooltips.")
        for point in all_points:
            point.update(low=None, high=None)

    columns = count_columns(len(contents), max(_WIDTHS))
    panels = []
    for measure, series, points in contents:
        provisional_times = [point["time"] for point in points if point.get("provisional") and not x_title]
        own_parameters = {
            "domain": measure.choose_domain(list_trend_extents(points)),
            "reference": measure.reference,
            "provisionalFrom": min(provisional_times, default=None),
        }
        canvas = PlotCanvas(parameters | own_parameters, series=series)
        layers = designs.build_trend(
            canvas, _encode_number(canvas, x_title) if x_title else designs.encode_time(canvas)
        )
        if measure.reference is not None:
            layers.insert(0, designs.build_reference_line(canvas, alt.Y))
        panels.append(Panel(measure.title, layers, points, options.width or _WIDTHS[columns], _HEIGHT))
    return Figure("", panels, columns, captions)


def _encode_number(canvas: PlotCanvas, title: str) -> Any:
    axis = canvas.make_axis(title=protect_text(title), grid=False, tickCount=5, labelOverlap=True)
    return alt.X("time:Q", scale=alt.Scale(zero=False, nice=False, padding=8), axis=axis)
