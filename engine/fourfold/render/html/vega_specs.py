"""Each kind of chart as a Vega-Lite specification, with no data and none of a user's text in it.

The page gives a chart its `rows` and sets its parameters. Axes look their labels up by number, so text never reaches
an expression. Colours are the stylesheet's variables, so dark mode and print need no redrawing.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import altair as alt

INK, MUTED, RULE, PAPER, ACCENT = (f"var(--{name})" for name in ("ink", "muted", "rule", "paper", "accent"))
# Series -1 is the whole log. Dashes tell the rest apart without colour.
SERIES = [-1, 0, 1, 2, 3, 4, 5]
DASHES = [[1, 0], [1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [12, 4], [2, 5]]
HEAT_STEPS = 6
_FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Noto Sans", sans-serif'
_CONFIG = {
    "background": "transparent",
    "font": _FONT,
    "padding": 3,
    "view": {"stroke": None},
    "legend": {"disable": True},
    "text": {"fontSize": 12, "color": INK},
    "axis": {
        "domain": False,
        "ticks": False,
        "gridColor": RULE,
        "labelColor": MUTED,
        "labelFontSize": 11.5,
        "labelPadding": 6,
        "titleColor": MUTED,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
}

# A chart's layers and its height, which is None where it follows the number of labels.
_Layers = tuple[list[Any], int | None]


def _parameter(name: str) -> Any:
    return alt.ExprRef(name)


def _base() -> Any:
    return alt.Chart().encode(tooltip=alt.Tooltip("tip:N"))


def _series() -> dict[str, Any]:
    colours = [MUTED, *(f"var(--series-{number})" for number in SERIES[1:])]
    return {"color": alt.Color("series:N", scale=alt.Scale(domain=SERIES, range=colours))}


def _dashes() -> Any:
    return alt.StrokeDash("series:N", scale=alt.Scale(domain=SERIES, range=DASHES))


def _measured(channel: Any, field: str) -> Any:
    scale = alt.Scale(domain=_parameter("domain"), zero=False, nice=False)
    return channel(f"{field}:Q", scale=scale, axis=alt.Axis(title=None, tickCount=4, labelOverlap=True))


def _named(channel: Any, field: str, labels: str, **placing: Any) -> Any:
    room = placing or {"labelLimit": _parameter("labelRoom"), "minExtent": _parameter("labelRoom"), "labelPadding": 9}
    axis = alt.Axis(labelExpr=f"{labels}[datum.value]", labelFontSize=12.5, labelColor=INK, title=None, **room)
    places = alt.Scale(domain=_parameter(f"sequence(length({labels}))"))
    return channel(f"{field}:O", scale=places, axis=axis)


def _share(channel: Any, field: str, title: str) -> Any:
    axis = alt.Axis(title=title, values=[0, 0.25, 0.5, 0.75, 1], format=".2~f")
    return channel(f"{field}:Q", scale=alt.Scale(domain=[0, 1]), axis=axis)


def _diagonal(x: Any, y: Any) -> Any:
    ends = alt.Chart(alt.InlineData([{x.shorthand[:-2]: end, y.shorthand[:-2]: end} for end in (0, 1)]))
    return ends.mark_line(color=MUTED, strokeWidth=1, strokeDash=[2, 4], aria=False).encode(x=x, y=y)


def _trend() -> _Layers:
    axis = alt.Axis(
        title=None, grid=False, tickCount=5, labelOverlap=True, labelSeparation=14, format=_parameter("timeFormat")
    )
    x = alt.X("time:T", scale=alt.Scale(type="utc", domain=_parameter("times"), padding=8), axis=axis)
    base, y = _base().encode(x=x, **_series()), _measured(alt.Y, "value")
    young = alt.Chart(alt.InlineData([{}])).transform_filter("isValid(young)").transform_calculate(time="toDate(young)")
    points = base.encode(y=y)
    return [
        young.mark_rect(color=RULE, opacity=0.6, x2="width", xOffset=-5, aria=False).encode(x=x),
        alt.Chart()
        .mark_area(opacity=0.16, clip=True, aria=False)
        .encode(x=x, y=_measured(alt.Y, "low"), y2="high:Q", **_series()),
        alt.Chart().mark_line(strokeWidth=1.8, aria=False).encode(x=x, y=y, strokeDash=_dashes(), **_series()),
        points.transform_filter("!datum.faint").mark_circle(size=_parameter("dotSize"), opacity=1),
        points.transform_filter("datum.faint").mark_point(size=_parameter("dotSize"), fill=PAPER, strokeWidth=1.2),
        # A wider, unseen mark gives the pointer something to find.
        points.mark_circle(size=180, opacity=0, aria=False),
    ], 190


def _ranked(colour: Any, shape: Any) -> list[Any]:
    """A dot, its interval and its figure on each line, about a reference."""
    rows = _base().encode(y=_named(alt.Y, "place", "labels"))
    known = rows.transform_filter("isValid(datum.value)")
    dots = known.encode(x=_measured(alt.X, "value"), shape=shape)
    reference = alt.Chart(alt.InlineData([{}])).transform_calculate(value="reference")
    figures = rows.encode(text="text:N")
    return [
        reference.mark_rule(color=MUTED, strokeDash=[3, 3], aria=False).encode(x=_measured(alt.X, "value")),
        known.mark_rule(strokeWidth=2, clip=True, aria=False).encode(
            x=_measured(alt.X, "low"),
            x2="high:Q",
            color=colour,
            opacity=alt.when("datum.faint").then(alt.value(0.35)).otherwise(alt.value(0.75)),
        ),
        dots.transform_filter("!datum.faint").mark_point(filled=True, size=62, opacity=1).encode(color=colour),
        dots.transform_filter("datum.faint")
        .mark_point(size=44, fill=PAPER, strokeWidth=1.4, opacity=1)
        .encode(color=colour),
        figures.transform_filter("isValid(datum.value)")
        .mark_text(align="left", x="width", dx=12, aria=False)
        .encode(color=alt.when("datum.faint").then(alt.value(MUTED)).otherwise(alt.value(INK))),
        figures.transform_filter("!isValid(datum.value)").mark_text(
            align="left", x=0, dx=4, color=MUTED, fontStyle="italic", limit=_parameter("width + 36")
        ),
    ]


def _dots() -> _Layers:
    return _ranked(alt.value(ACCENT), alt.value("circle")), None


def _changes() -> _Layers:
    verdicts = ["worse", "better", "unclear", "lower", "higher"]
    colour = alt.Color("verdict:N", scale=alt.Scale(domain=verdicts, range=["var(--bad)", ACCENT, MUTED, INK, INK]))
    shapes = alt.Scale(domain=verdicts, range=["triangle-down", "triangle-up", "circle", "square", "square"])
    return _ranked(colour, alt.Shape("verdict:N", scale=shapes)), None


def _split() -> _Layers:
    parts = ["model", "mix"]
    bars = _base().mark_bar(height=7)
    return [
        bars.encode(
            x=_measured(alt.X, "value"),
            y=_named(alt.Y, "place", "labels"),
            yOffset=alt.YOffset("part:N", scale=alt.Scale(domain=parts, paddingOuter=0.4)),
            color=alt.Color("part:N", scale=alt.Scale(domain=parts, range=[INK, "var(--series-1)"])),
        ),
        alt.Chart(alt.InlineData([{"value": 0}]))
        .mark_rule(color=MUTED, aria=False)
        .encode(x=_measured(alt.X, "value")),
    ], None


def _heat() -> _Layers:
    across = _named(alt.X, "across", "columns", orient="top", labelAngle=0, labelLimit=_parameter("columnRoom"))
    cells = _base().encode(x=across, y=_named(alt.Y, "place", "labels"))
    steps = alt.Scale(domain=list(range(HEAT_STEPS)), range=[f"var(--heat-{step})" for step in range(HEAT_STEPS)])
    return [
        cells.transform_filter("isValid(datum.step)")
        .mark_rect(stroke=PAPER, strokeWidth=3, cornerRadius=4)
        .encode(
            color=alt.Color("step:O", scale=steps),
            fillOpacity=alt.when("datum.faint").then(alt.value(0.25)).otherwise(alt.value(1)),
        ),
        cells.transform_filter("!datum.faint").mark_text(fontSize=_parameter("cellFont")).encode(text="text:N"),
        cells.transform_filter("datum.faint")
        .mark_text(fontSize=_parameter("cellFont"), color=MUTED, fontStyle="italic")
        .encode(text="text:N"),
    ], None


def _curve(x: Any, y: Any) -> list[Any]:
    cursor = _base().transform_filter("datum.step == step && datum.series == series")
    return [
        alt.Chart()
        .mark_line(strokeWidth=1.8, aria=False)
        .encode(x=x, y=y, order="step:Q", strokeDash=_dashes(), **_series()),
        _base().mark_circle(size=80, opacity=0, aria=False).encode(x=x, y=y),
        cursor.mark_circle(size=110, opacity=1, color=INK, stroke=PAPER, strokeWidth=2).encode(x=x, y=y),
    ]


def _precision_recall() -> _Layers:
    return _curve(_share(alt.X, "x", "Recall"), _share(alt.Y, "y", "Precision")), 230


def _roc() -> _Layers:
    x, y = _share(alt.X, "x", "False positive rate"), _share(alt.Y, "y", "Recall")
    return [_diagonal(x, y), *_curve(x, y)], 230


def _calibration() -> _Layers:
    x, y = _share(alt.X, "x", "Mean score"), _share(alt.Y, "y", "Observed rate")
    points = _base().encode(x=x, y=y)
    return [
        _diagonal(x, y),
        alt.Chart()
        .mark_rule(color=ACCENT, strokeWidth=2, opacity=0.5, aria=False)
        .encode(x=x, y=_share(alt.Y, "low", "Observed rate"), y2="high:Q"),
        points.transform_filter("!datum.faint").mark_circle(size=50, color=ACCENT, opacity=1),
        points.transform_filter("datum.faint").mark_point(size=40, color=ACCENT, fill=PAPER, opacity=1),
    ], 230


_KINDS: dict[str, Callable[[], _Layers]] = {
    "trend": _trend,
    "dots": _dots,
    "heat": _heat,
    "precision_recall": _precision_recall,
    "roc": _roc,
    "calibration": _calibration,
    "changes": _changes,
    "split": _split,
}


@cache
def specification(kind: str) -> dict[str, Any]:
    layers, height = _KINDS[kind]()
    chart = alt.layer(*layers, data=alt.NamedData("rows"))
    # The page declares the parameters that the layers name.
    spec: dict[str, Any] = chart.to_dict(validate=False)
    return spec | {"height": height, "config": _CONFIG, "autosize": {"type": "fit-x", "contains": "padding"}}
