"""Each kind of chart as a Vega-Lite specification, with no data and none of the user's text in it.

page.js gives a chart its dataset `rows` and sets its parameters. An axis looks its labels up by index, so the user's
text never reaches an expression. Colours are the stylesheet's variables, so dark mode and print need no redrawing.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import altair as alt

from fourfold.render.html.chart_data import HEAT_SHADES, OVERALL_SERIES, SERIES_DASHES, ChartKind

_INK = "var(--ink)"
_MUTED = "var(--muted)"
_RULE = "var(--rule)"
_PAPER = "var(--paper)"
_ACCENT = "var(--accent)"
_BAD = "var(--bad)"

_CONFIG = {
    "background": "transparent",
    "font": 'system-ui, -apple-system, "Segoe UI", Roboto, "Noto Sans", sans-serif',
    "padding": 3,
    "view": {"stroke": None},
    "legend": {"disable": True},
    "text": {"fontSize": 12, "color": _INK},
    "axis": {
        "domain": False,
        "ticks": False,
        "gridColor": _RULE,
        "labelColor": _MUTED,
        "labelFontSize": 11.5,
        "labelPadding": 6,
        "titleColor": _MUTED,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
}


@cache
def build_vega_spec(kind: ChartKind) -> dict[str, Any]:
    design = _DESIGNS[kind]
    chart = alt.layer(*design.build_layers(), data=alt.NamedData("rows"))
    # Not validated, since the parameters that the layers name are declared by page.js.
    spec: dict[str, Any] = chart.to_dict(validate=False)
    return spec | {"height": design.height, "config": _CONFIG, "autosize": {"type": "fit-x", "contains": "padding"}}


# Encodings and layers that several charts share. `channel` is alt.X or alt.Y.


def _expression(text: str) -> Any:
    """A Vega expression, which is mostly just a parameter's name."""
    return alt.ExprRef(text)


def _layer_with_tooltip() -> Any:
    return alt.Chart().encode(tooltip=alt.Tooltip("tooltip:N"))


def _single_mark_layer(**fields: Any) -> Any:
    """A layer with one mark, which does not come from the chart's rows."""
    return alt.Chart(alt.InlineData([fields]))


def _series_colour() -> Any:
    colours = [_MUTED if series == OVERALL_SERIES else f"var(--series-{series})" for series in SERIES_DASHES]
    return alt.Color("series:N", scale=alt.Scale(domain=list(SERIES_DASHES), range=colours))


def _series_dash() -> Any:
    return alt.StrokeDash("series:N", scale=alt.Scale(domain=list(SERIES_DASHES), range=list(SERIES_DASHES.values())))


def _by_certainty(*, certain: object, uncertain: object) -> Any:
    return alt.when("datum.uncertain").then(alt.value(uncertain)).otherwise(alt.value(certain))


def _value_axis(channel: Any, field: str) -> Any:
    scale = alt.Scale(domain=_expression("domain"), zero=False, nice=False)
    return channel(f"{field}:Q", scale=scale, axis=alt.Axis(title=None, tickCount=4, labelOverlap=True))


def _fraction_axis(channel: Any, field: str, title: str) -> Any:
    axis = alt.Axis(title=title, values=[0, 0.25, 0.5, 0.75, 1], format=".2~f")
    return channel(f"{field}:Q", scale=alt.Scale(domain=[0, 1]), axis=axis)


def _label_axis(channel: Any, field: str, labels: str, **layout: Any) -> Any:
    """An axis of indexes into the parameter `labels`."""
    axis = alt.Axis(labelExpr=f"{labels}[datum.value]", labelFontSize=12.5, labelColor=_INK, title=None, **layout)
    return channel(f"{field}:O", scale=alt.Scale(domain=_expression(f"sequence(length({labels}))")), axis=axis)


def _row_axis() -> Any:
    width = _expression("labelLimit")
    return _label_axis(alt.Y, "row", "labels", labelLimit=width, minExtent=width, labelPadding=9)


def _diagonal_layer(x: Any, y: Any) -> Any:
    ends = alt.Chart(alt.InlineData([{"x": 0, "y": 0}, {"x": 1, "y": 1}]))
    return ends.mark_line(color=_MUTED, strokeWidth=1, strokeDash=[2, 4], aria=False).encode(x=x, y=y)


def _build_interval_layers(colour: Any, shape: Any) -> list[Any]:
    """On each row a dot, its interval and its text, around a line at the parameter `reference`."""
    x = _value_axis(alt.X, "value")
    rows = _layer_with_tooltip().encode(y=_row_axis())
    defined = rows.transform_filter("isValid(datum.value)")
    undefined = rows.transform_filter("!isValid(datum.value)")
    dots = defined.encode(x=x, shape=shape, color=colour)

    reference = _single_mark_layer().transform_calculate(value="reference")
    reference = reference.mark_rule(color=_MUTED, strokeDash=[3, 3], aria=False).encode(x=x)
    intervals = defined.mark_rule(strokeWidth=2, clip=True, aria=False).encode(
        x=_value_axis(alt.X, "low"), x2="high:Q", color=colour, opacity=_by_certainty(certain=0.75, uncertain=0.35)
    )
    filled_dots = dots.transform_filter("!datum.uncertain").mark_point(filled=True, size=62, opacity=1)
    hollow_dots = dots.transform_filter("datum.uncertain").mark_point(size=44, fill=_PAPER, strokeWidth=1.4, opacity=1)
    values = defined.mark_text(align="left", x="width", dx=12, aria=False).encode(
        text="text:N", color=_by_certainty(certain=_INK, uncertain=_MUTED)
    )
    reasons = undefined.mark_text(
        align="left", x=0, dx=4, color=_MUTED, fontStyle="italic", limit=_expression("width + 36")
    ).encode(text="text:N")
    return [reference, intervals, filled_dots, hollow_dots, values, reasons]


def _build_curve_layers(x: Any, y: Any) -> list[Any]:
    """A line for each series, and a dot at the slider's threshold."""
    lines = alt.Chart().mark_line(strokeWidth=1.8, aria=False)
    lines = lines.encode(x=x, y=y, order="stop:Q", strokeDash=_series_dash(), color=_series_colour())
    points = _layer_with_tooltip().encode(x=x, y=y)
    hover_targets = points.mark_circle(size=80, opacity=0, aria=False)
    cursor = points.transform_filter("datum.stop == stop && datum.series == series")
    cursor = cursor.mark_circle(size=110, opacity=1, color=_INK, stroke=_PAPER, strokeWidth=2)
    return [lines, hover_targets, cursor]


# The charts.


def _build_trend() -> list[Any]:
    axis = alt.Axis(
        title=None, grid=False, tickCount=5, labelOverlap=True, labelSeparation=14, format=_expression("timeFormat")
    )
    x = alt.X("time:T", scale=alt.Scale(type="utc", domain=_expression("timeDomain"), padding=8), axis=axis)
    y = _value_axis(alt.Y, "value")
    colour = _series_colour()
    dot_size = _expression("dotSize")

    provisional = _single_mark_layer().transform_filter("isValid(provisionalFrom)")
    provisional = provisional.transform_calculate(time="toDate(provisionalFrom)")
    provisional = provisional.mark_rect(color=_RULE, opacity=0.6, x2="width", xOffset=-5, aria=False).encode(x=x)
    intervals = alt.Chart().mark_area(opacity=0.16, clip=True, aria=False)
    intervals = intervals.encode(x=x, y=_value_axis(alt.Y, "low"), y2="high:Q", color=colour)
    lines = alt.Chart().mark_line(strokeWidth=1.8, aria=False).encode(x=x, y=y, strokeDash=_series_dash(), color=colour)
    points = _layer_with_tooltip().encode(x=x, y=y, color=colour)
    filled_dots = points.transform_filter("!datum.uncertain").mark_circle(size=dot_size, opacity=1)
    hollow_dots = points.transform_filter("datum.uncertain").mark_point(size=dot_size, fill=_PAPER, strokeWidth=1.2)
    # Invisible, and larger than the dots, so that the pointer finds a tooltip.
    hover_targets = points.mark_circle(size=180, opacity=0, aria=False)
    return [provisional, intervals, lines, filled_dots, hollow_dots, hover_targets]


def _build_dot_plot() -> list[Any]:
    return _build_interval_layers(alt.value(_ACCENT), alt.value("circle"))


def _build_change_plot() -> list[Any]:
    verdicts = ["worse", "better", "unclear", "lower", "higher"]
    colours = alt.Scale(domain=verdicts, range=[_BAD, _ACCENT, _MUTED, _INK, _INK])
    shapes = alt.Scale(domain=verdicts, range=["triangle-down", "triangle-up", "circle", "square", "square"])
    return _build_interval_layers(alt.Color("verdict:N", scale=colours), alt.Shape("verdict:N", scale=shapes))


def _build_effect_bars() -> list[Any]:
    effects = ["model", "mix"]
    x = _value_axis(alt.X, "value")
    offset = alt.YOffset("effect:N", scale=alt.Scale(domain=effects, paddingOuter=0.4))
    colour = alt.Color("effect:N", scale=alt.Scale(domain=effects, range=[_INK, "var(--series-1)"]))
    bars = _layer_with_tooltip().mark_bar(height=7).encode(x=x, y=_row_axis(), yOffset=offset, color=colour)
    zero = _single_mark_layer(value=0).mark_rule(color=_MUTED, aria=False).encode(x=x)
    return [bars, zero]


def _build_heat_map() -> list[Any]:
    x = _label_axis(alt.X, "column", "columnLabels", orient="top", labelAngle=0, labelLimit=_expression("columnWidth"))
    cells = _layer_with_tooltip().encode(x=x, y=_row_axis())
    shades = alt.Scale(domain=list(range(HEAT_SHADES)), range=[f"var(--heat-{shade})" for shade in range(HEAT_SHADES)])
    font_size = _expression("cellFontSize")

    fills = cells.transform_filter("isValid(datum.shade)").mark_rect(stroke=_PAPER, strokeWidth=3, cornerRadius=4)
    fills = fills.encode(color=alt.Color("shade:O", scale=shades), fillOpacity=_by_certainty(certain=1, uncertain=0.25))
    texts = cells.encode(text="text:N")
    certain = texts.transform_filter("!datum.uncertain").mark_text(fontSize=font_size)
    uncertain = texts.transform_filter("datum.uncertain").mark_text(
        fontSize=font_size, color=_MUTED, fontStyle="italic"
    )
    return [fills, certain, uncertain]


def _build_precision_recall() -> list[Any]:
    return _build_curve_layers(_fraction_axis(alt.X, "x", "Recall"), _fraction_axis(alt.Y, "y", "Precision"))


def _build_roc() -> list[Any]:
    x = _fraction_axis(alt.X, "x", "False positive rate")
    y = _fraction_axis(alt.Y, "y", "Recall")
    return [_diagonal_layer(x, y), *_build_curve_layers(x, y)]


def _build_calibration() -> list[Any]:
    x = _fraction_axis(alt.X, "x", "Mean score")
    y = _fraction_axis(alt.Y, "y", "Observed rate")
    intervals = alt.Chart().mark_rule(color=_ACCENT, strokeWidth=2, opacity=0.5, aria=False)
    intervals = intervals.encode(x=x, y=_fraction_axis(alt.Y, "low", "Observed rate"), y2="high:Q")
    points = _layer_with_tooltip().encode(x=x, y=y)
    filled_dots = points.transform_filter("!datum.uncertain").mark_circle(size=50, color=_ACCENT, opacity=1)
    hollow_dots = points.transform_filter("datum.uncertain").mark_point(size=40, color=_ACCENT, fill=_PAPER, opacity=1)
    return [_diagonal_layer(x, y), intervals, filled_dots, hollow_dots]


class _Design(NamedTuple):
    build_layers: Callable[[], list[Any]]
    # In pixels. Where it is None, page.js sets it from the number of labels.
    height: int | None = None


_DESIGNS: dict[ChartKind, _Design] = {
    "trend": _Design(_build_trend, height=190),
    "dots": _Design(_build_dot_plot),
    "heat": _Design(_build_heat_map),
    "precision_recall": _Design(_build_precision_recall, height=230),
    "roc": _Design(_build_roc, height=230),
    "calibration": _Design(_build_calibration, height=230),
    "changes": _Design(_build_change_plot),
    "effects": _Design(_build_effect_bars),
}
