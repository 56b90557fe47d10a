"""Each kind of chart in a report as a Vega-Lite specification, with no data and none of the user's text in it.

charts.js gives a chart its dataset `rows` and sets its parameters. An axis looks its labels up by index, so the user's
text never reaches an expression. Colours are the stylesheet's variables, so dark mode and print need no redrawing.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import altair as alt

from fourfold.render import chart_designs as designs
from fourfold.render.chart_designs import Canvas
from fourfold.render.report.chart_data import HEAT_SHADES, OVERALL_SERIES, SERIES_DASHES, ChartKind

_CONFIG = {
    "background": "transparent",
    "font": 'system-ui, -apple-system, "Segoe UI", Roboto, "Noto Sans", sans-serif',
    "padding": 3,
    "view": {"stroke": None},
    "legend": {"disable": True},
}
# The parameters that charts.js does not set, since Vega can work them out.
_DERIVED_PARAMETERS = {"reasonLimit": "width + 36"}


@cache
def build_vega_spec(kind: ChartKind) -> dict[str, Any]:
    design = _DESIGNS[kind]
    chart = alt.layer(*design.build_layers(_PageCanvas()), data=alt.NamedData("rows"))
    # Not validated, since the parameters that the layers name are declared by charts.js.
    spec: dict[str, Any] = chart.to_dict(validate=False)
    return spec | {"height": design.height, "config": _CONFIG, "autosize": {"type": "fit-x", "contains": "padding"}}


class _PageCanvas(Canvas):
    """It names its colours and parameters, and leaves their values to page.css and charts.js."""

    def get_colour(self, name: str) -> str:
        return f"var(--{name})"

    def get_parameter(self, name: str) -> Any:
        return alt.ExprRef(self.get_expression(name))

    def get_expression(self, name: str) -> str:
        return _DERIVED_PARAMETERS.get(name, name)

    def encode_rows(self) -> Any:
        width = self.get_parameter("labelLimit")
        return self._encode_labels(alt.Y, "row", "labels", labelLimit=width, minExtent=width, labelPadding=9)

    def encode_columns(self) -> Any:
        width = self.get_parameter("columnWidth")
        return self._encode_labels(alt.X, "column", "columnLabels", orient="top", labelAngle=0, labelLimit=width)

    def _encode_labels(self, channel: Any, field: str, labels: str, **layout: Any) -> Any:
        """An axis of indexes into the parameter `labels`."""
        axis = self.make_label_axis(labelExpr=f"{labels}[datum.value]", **layout)
        return channel(f"{field}:O", scale=alt.Scale(domain=alt.ExprRef(f"sequence(length({labels}))")), axis=axis)

    def encode_series_colour(self) -> Any:
        names = ["muted" if series == OVERALL_SERIES else f"series-{series}" for series in SERIES_DASHES]
        colours = [self.get_colour(name) for name in names]
        return alt.Color("series:N", scale=alt.Scale(domain=list(SERIES_DASHES), range=colours))

    def encode_series_dash(self) -> Any:
        scale = alt.Scale(domain=list(SERIES_DASHES), range=list(SERIES_DASHES.values()))
        return alt.StrokeDash("series:N", scale=scale)


def _add_cursor(canvas: Canvas, curve_layers: list[Any]) -> list[Any]:
    """Add a dot at the parameters `cursorX` and `cursorY`, which follow the slider."""
    cursor = designs.single_mark_layer().transform_calculate(x="cursorX", y="cursorY")
    cursor = cursor.transform_filter("isValid(datum.x) && isValid(datum.y)").encode(x="x:Q", y="y:Q")
    ink, paper = canvas.get_colour("ink"), canvas.get_colour("paper")
    return [*curve_layers, cursor.mark_circle(size=110, opacity=1, color=ink, stroke=paper, strokeWidth=2, aria=False)]


def _add_row_targets(canvas: Canvas, layers: list[Any]) -> list[Any]:
    """Put an unseen band under each row and its label, so that a click anywhere on it chooses its slice."""
    start = alt.ExprRef("-labelLimit")
    bands = alt.Chart().mark_bar(opacity=0, x=start, x2="width", aria=False).encode(y=canvas.encode_rows())
    return [bands, *layers]


def _build_trend(canvas: Canvas) -> list[Any]:
    """With a level line at each of the parameter `limits`, and an upright one at `turnedAt`."""
    x, bad = designs.encode_time(canvas), canvas.get_colour("bad")
    limits = designs.single_mark_layer().transform_calculate(value="limits").transform_flatten(["value"])
    limits = limits.encode(y=designs.encode_value(canvas, alt.Y, "value"))
    turn = designs.single_mark_layer().transform_filter("isValid(turnedAt)")
    turn = turn.transform_calculate(time="toDate(turnedAt)").encode(x=x)
    text = {"color": bad, "fontSize": 11.5, "aria": False}
    return [
        limits.mark_rule(color=bad, strokeDash=[5, 3], strokeWidth=1.4, aria=False),
        limits.mark_text(text="limit", x=2, dy=-7, align="left", **text),
        turn.mark_rule(color=bad, opacity=0.6, aria=False),
        turn.mark_text(text="turned", y=-7, **text),
        *designs.build_trend(canvas, x),
    ]


def _build_heat_map(canvas: Canvas) -> list[Any]:
    return designs.build_heat_map(canvas, [canvas.get_colour(f"heat-{shade}") for shade in range(HEAT_SHADES)])


class _Design(NamedTuple):
    build_layers: Callable[[Canvas], list[Any]]
    # In pixels. Where it is None, charts.js sets it from the number of labels.
    height: int | None = None


_DESIGNS: dict[ChartKind, _Design] = {
    "trend": _Design(_build_trend, height=190),
    "dots": _Design(lambda canvas: _add_row_targets(canvas, designs.build_dot_plot(canvas))),
    "heat": _Design(_build_heat_map),
    "precision_recall": _Design(lambda canvas: _add_cursor(canvas, designs.build_precision_recall(canvas)), height=230),
    "roc": _Design(lambda canvas: _add_cursor(canvas, designs.build_roc(canvas)), height=230),
    "calibration": _Design(designs.build_calibration, height=230),
    "changes": _Design(lambda canvas: _add_row_targets(canvas, designs.build_change_plot(canvas))),
    "effects": _Design(lambda canvas: _add_row_targets(canvas, designs.build_effect_bars(canvas))),
}
