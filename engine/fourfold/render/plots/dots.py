"""Figures with a row for each slice: dots with their intervals, and the bars of `explain`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import altair as alt
import polars as pl

from fourfold.analysis.report.report_counts import Row
from fourfold.binding.keys import OVERALL
from fourfold.render import chart_designs as designs
from fourfold.render.plots.canvas import MAX_SERIES, PlotCanvas
from fourfold.render.plots.drawn_slices import SLICE_NUMBER, describe_keys, make_distinct, name_first_slices
from fourfold.render.plots.figure import NOTEBOOK_WIDTH, Figure, Panel, count_columns
from fourfold.render.plots.measures import Measure, Measures, explain_hollow_dots
from fourfold.render.plots.options import PlotOptions
from fourfold.render.plots.result import Result, number_groups
from fourfold.render.report.chart_data import (
    Point,
    choose_effect_domain,
    estimate_label_width,
    list_extents,
    make_effect_points,
)
from fourfold.render.report.formatting import format_metric_heading, format_metric_name, format_text

_MAX_ROWS = 50
_MAX_COLUMNS = 4
_FAILS = " (fails)"
# In pixels.
_ROW_HEIGHT = 24
_MIN_PANEL_WIDTH = 116
_MAX_PANEL_WIDTH = 340
# Beside a panel, for its figures and the space up to the next.
_TEXT_WIDTH = 84
_VERDICT_WIDTH = 44


class _Dots(NamedTuple):
    """The contents of a panel."""

    measure: Measure
    labels: Sequence[str]
    points: Sequence[Point]


def draw_dots(result: Result, measures: Measures, options: PlotOptions) -> Figure:
    """A panel for each measure, with a row for each slice. With one slice, the rows are the metrics."""
    result = _put_models_together(result)
    table, names, left_out = name_first_slices(result, options.top or _MAX_ROWS)
    names = _mark_failures(result, table, names)
    models = _list_models(result, table)
    contents = []
    for measure in measures.items:
        rows = measure.select_rows(table).to_dicts()
        points = [_make_dot(measure, row, names[row[SLICE_NUMBER]], models) for row in rows]
        contents.append(_Dots(_refer_to_overall(measure, result, rows), names, points))

    captions = [*measures.captions, *explain_hollow_dots(result, [point for dots in contents for point in dots.points])]
    if len(names) == 1 and len(contents) > 1:
        contents = _put_metrics_in_rows(contents)
        if names[0].endswith(_FAILS):
            captions.append("It fails a requirement.")
        columns = 1
    else:
        columns = _count_columns(result, contents)
        if any(dots.measure is not measure for dots, measure in zip(contents, measures.items, strict=True)):
            captions.append("The dashed line is the overall figure.")

    width = options.width or _choose_width(result, names, columns)
    panels = []
    for index, dots in enumerate(contents):
        canvas = PlotCanvas(rows=dots.labels, series=list(models.values()), shows_row_labels=index % columns == 0)
        panels.append(_build_panel(dots, canvas, width, is_change=result.kind == "compare"))
    return Figure(measures.heading + describe_keys(result), panels, columns, captions, left_out)


def _put_models_together(result: Result) -> Result:
    """Where a result lists one model after another, bring the models of each slice side by side."""
    if "model" not in result.keys or len(result.keys) == 1 or not number_groups(result.table, ["model"]).is_sorted():
        return result
    slices = number_groups(result.table, result.without_key("model").slice_columns)
    keys = (*result.without_key("model").keys, "model")
    return replace(result, table=result.table.sort(pl.lit(slices), maintain_order=True), keys=keys)


def _mark_failures(result: Result, table: pl.DataFrame, names: list[str]) -> list[str]:
    """Say which slices fail `require`. That verdict is of the slice, and not of one metric."""
    if result.kind != "evaluate" or "verdict" not in table or "verdict" in result.keys:
        return names
    failed = set(table.filter(pl.col("verdict").cast(pl.String) == "fail")[SLICE_NUMBER])
    return make_distinct(name + _FAILS if number in failed else name for number, name in enumerate(names))


def _list_models(result: Result, table: pl.DataFrame) -> dict[object, str]:
    """The models' names by their values, where each has several rows and so gets a colour."""
    if "model" not in result.keys or not 1 < table["model"].n_unique() < table[SLICE_NUMBER].n_unique():
        return {}
    models = table["model"].unique(maintain_order=True).to_list()
    if len(models) > MAX_SERIES:
        return {}
    return dict(zip(models, make_distinct(map(format_text, models)), strict=True))


def _make_dot(measure: Measure, row: Row, label: str, models: dict[object, str]) -> Point:
    point = measure.make_point(row, label) | {"row": label}
    if models:
        point["series"] = models[row["model"]]
    return point


def _refer_to_overall(measure: Measure, result: Result, rows: Sequence[Row]) -> Measure:
    """Take the overall figure as the reference, where the result has just one."""
    if measure.reference is not None or measure.metric.is_total or not measure.is_on_unit_scale:
        return measure
    overall = [row[measure.column] for row in rows if result.groupings and row["slice"] == OVERALL]
    return replace(measure, reference=overall[0]) if len(overall) == 1 and overall[0] is not None else measure


def _put_metrics_in_rows(contents: Sequence[_Dots]) -> list[_Dots]:
    """One panel for the metrics that can share an axis, and one for each of the others."""
    shared = [dots for dots in contents if dots.measure.is_on_unit_scale]
    groups = [[dots] for dots in contents if not dots.measure.is_on_unit_scale]
    if shared:
        groups.insert(0 if contents[0].measure.is_on_unit_scale else 1, shared)
    panels = []
    for group in groups:
        labels = make_distinct(format_text(format_metric_heading(dots.measure.metric.name)) for dots in group)
        points = [point | {"row": label} for dots, label in zip(group, labels, strict=True) for point in dots.points]
        bounds = [end for dots in group for end in dots.measure.bounds]
        panels.append(_Dots(replace(group[0].measure, title="", bounds=(min(bounds), max(bounds))), labels, points))
    return panels


def _get_margin(result: Result) -> int:
    return _TEXT_WIDTH + _VERDICT_WIDTH if result.kind == "compare" else _TEXT_WIDTH


def _count_columns(result: Result, contents: Sequence[_Dots]) -> int:
    room = NOTEBOOK_WIDTH - estimate_label_width(contents[0].labels)
    return count_columns(len(contents), min(room // (_MIN_PANEL_WIDTH + _get_margin(result)), _MAX_COLUMNS))


def _choose_width(result: Result, labels: Sequence[str], columns: int) -> int:
    room = NOTEBOOK_WIDTH - estimate_label_width(labels)
    return min(room // columns - _get_margin(result), _MAX_PANEL_WIDTH)


def _build_panel(dots: _Dots, canvas: PlotCanvas, width: int, *, is_change: bool) -> Panel:
    measure, labels, points = dots
    marks = [point["mark"] for point in points if "mark" in point]
    domain = measure.choose_domain([*list_extents(points), *marks])
    canvas = replace(canvas, parameters={"domain": domain, "reference": measure.reference, "reasonLimit": width + 36})
    if is_change:
        layers = designs.build_change_plot(canvas)
    else:
        layers = designs.build_dot_plot(canvas, canvas.encode_series_colour() if canvas.series else None)
    if marks:
        layers = [*_build_marks(canvas), *layers]
    return Panel(measure.title, layers, points, width, _ROW_HEIGHT * len(labels))


def _build_marks(canvas: PlotCanvas) -> list[Any]:
    """A tick at the figure that each dot is held against, and a line between the two."""
    rows = alt.Chart().encode(x=designs.encode_value(canvas, alt.X, "mark"), y=canvas.encode_rows())
    muted = canvas.get_colour("muted")
    return [
        rows.mark_rule(color=muted, opacity=0.5, aria=False).encode(x2="value:Q"),
        rows.mark_tick(color=muted, thickness=2, size=14, opacity=1, aria=False),
    ]


def draw_effects(result: Result, options: PlotOptions) -> Figure:
    """A panel for each metric, with two bars for each slice."""
    table, names, left_out = name_first_slices(result, options.top or _MAX_ROWS)
    columns = count_columns(len(result.metrics), _MAX_COLUMNS - 1)
    width = options.width or _choose_width(result, names, columns)
    panels = []
    for index, metric in enumerate(result.metrics):
        points = []
        for row in table.filter(pl.col("metric").cast(pl.String) == metric.name).to_dicts():
            name = names[row[SLICE_NUMBER]]
            points += [point | {"row": name} for point in make_effect_points(row, name)]
        domain = choose_effect_domain(points)
        canvas = PlotCanvas({"domain": domain}, rows=names, shows_row_labels=index % columns == 0)
        title = format_text(format_metric_heading(metric.name))
        panels.append(Panel(title, designs.build_effect_bars(canvas), points, width, _ROW_HEIGHT * len(names)))
    subject = "Parts of the change"
    if len(panels) == 1:
        subject += f" in {format_text(format_metric_name(result.metrics[0].name))}"
    caption = "Model is the part from a change in the slice's rates, and mix the part from a change in its traffic."
    return Figure(subject + describe_keys(result), panels, columns, [caption], left_out)
