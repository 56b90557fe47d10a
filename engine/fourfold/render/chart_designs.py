"""The designs of the charts, as layers of Altair marks. The report and `ff.plot` both draw with these.

A design holds no data and none of the user's text. It reads fixed fields of its points, such as `value`, `low`, `high`
and `tooltip`, and asks its `Canvas` for all that differs between a page and a chart that stands alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import altair as alt


class Canvas(ABC):
    """Where a design is drawn."""

    @abstractmethod
    def get_colour(self, name: str) -> str:
        """A colour, by the name of its variable in page.css."""

    @abstractmethod
    def get_parameter(self, name: str) -> Any:
        """A value that depends on the data or the layout, such as `domain`, as a property of a mark or a scale."""

    @abstractmethod
    def get_expression(self, name: str) -> str:
        """A parameter that is a number or null, as a Vega expression."""

    @abstractmethod
    def encode_rows(self) -> Any:
        """The y channel of the field `row`, with the rows' labels."""

    @abstractmethod
    def encode_columns(self) -> Any:
        """The x channel of the field `column`, with the columns' labels."""

    @abstractmethod
    def encode_series_colour(self) -> Any: ...

    @abstractmethod
    def encode_series_dash(self) -> Any: ...

    def make_legend(self) -> Any:
        """The legend of a design's own colours. A page has none, since it explains them in its text."""
        return None

    def make_axis(self, **properties: Any) -> Any:
        muted = self.get_colour("muted")
        defaults: dict[str, Any] = {
            "title": None,
            "domain": False,
            "ticks": False,
            "gridColor": self.get_colour("rule"),
            "labelColor": muted,
            "labelFontSize": 11.5,
            "labelPadding": 6,
            "titleColor": muted,
            "titleFontSize": 12,
            "titleFontWeight": "normal",
            "titlePadding": 8,
        }
        return alt.Axis(**(defaults | properties))

    def make_label_axis(self, **properties: Any) -> Any:
        return self.make_axis(labelFontSize=12.5, labelColor=self.get_colour("ink"), **properties)


# Encodings and layers that several designs share. `channel` is alt.X or alt.Y.


def layer_with_tooltip() -> Any:
    """A screen reader says the same words."""
    return alt.Chart().encode(tooltip=alt.Tooltip("tooltip:N"), description="tooltip:N")


def single_mark_layer(**fields: Any) -> Any:
    """A layer with one mark, which does not come from the chart's points."""
    return alt.Chart(alt.InlineData([fields]))


def _by_certainty(*, certain: object, uncertain: object) -> Any:
    return alt.when("datum.uncertain").then(alt.value(uncertain)).otherwise(alt.value(certain))


def encode_value(canvas: Canvas, channel: Any, field: str) -> Any:
    scale = alt.Scale(domain=canvas.get_parameter("domain"), zero=False, nice=False)
    return channel(f"{field}:Q", scale=scale, axis=canvas.make_axis(tickCount=4, labelOverlap=True))


def encode_fraction(canvas: Canvas, channel: Any, field: str, title: str) -> Any:
    axis = canvas.make_axis(title=title, values=[0, 0.25, 0.5, 0.75, 1], format=".2~f")
    return channel(f"{field}:Q", scale=alt.Scale(domain=[0, 1]), axis=axis)


def encode_time(canvas: Canvas) -> Any:
    ticks, time_format = canvas.get_parameter("timeTicks"), canvas.get_parameter("timeFormat")
    axis = canvas.make_axis(grid=False, values=ticks, labelOverlap=True, labelSeparation=14, format=time_format)
    return alt.X("time:T", scale=alt.Scale(type="utc", domain=canvas.get_parameter("timeDomain"), padding=8), axis=axis)


def build_reference_line(canvas: Canvas, channel: Any) -> Any:
    """A dashed line at the parameter `reference`."""
    line = single_mark_layer().transform_calculate(value=canvas.get_expression("reference"))
    line = line.mark_rule(color=canvas.get_colour("muted"), strokeDash=[3, 3], aria=False)
    return line.encode(encode_value(canvas, channel, "value"))


def _build_diagonal(canvas: Canvas, x: Any, y: Any) -> Any:
    ends = alt.Chart(alt.InlineData([{"x": 0, "y": 0}, {"x": 1, "y": 1}]))
    line = ends.mark_line(color=canvas.get_colour("muted"), strokeWidth=1, strokeDash=[2, 4], aria=False)
    return line.encode(x=x, y=y)


def build_series_lines(canvas: Canvas, x: Any, y: Any) -> Any:
    lines = alt.Chart().mark_line(strokeWidth=1.8, aria=False)
    return lines.encode(x=x, y=y, strokeDash=canvas.encode_series_dash(), color=canvas.encode_series_colour())


def _build_interval_layers(canvas: Canvas, colour: Any, shape: Any) -> list[Any]:
    """On each row a dot, its interval and its text, around a line at the parameter `reference`."""
    ink, muted, paper = map(canvas.get_colour, ("ink", "muted", "paper"))
    x = encode_value(canvas, alt.X, "value")
    rows = layer_with_tooltip().encode(y=canvas.encode_rows())
    defined = rows.transform_filter("isValid(datum.value)")
    undefined = rows.transform_filter("!isValid(datum.value)")
    dots = defined.encode(x=x, shape=shape, color=colour)

    intervals = defined.mark_rule(strokeWidth=2, clip=True, aria=False).encode(
        x=encode_value(canvas, alt.X, "low"),
        x2="high:Q",
        color=colour,
        opacity=_by_certainty(certain=0.75, uncertain=0.35),
    )
    filled_dots = dots.transform_filter("!datum.uncertain").mark_point(filled=True, size=62, opacity=1)
    hollow_dots = dots.transform_filter("datum.uncertain").mark_point(size=44, fill=paper, strokeWidth=1.4, opacity=1)
    values = defined.mark_text(align="left", x="width", dx=12, fontSize=12, aria=False).encode(
        text="text:N", color=_by_certainty(certain=ink, uncertain=muted)
    )
    reasons = undefined.mark_text(
        align="left", x=0, dx=4, color=muted, fontSize=12, fontStyle="italic", limit=canvas.get_parameter("reasonLimit")
    ).encode(text="text:N")
    return [build_reference_line(canvas, alt.X), intervals, filled_dots, hollow_dots, values, reasons]


# The designs.


def build_trend(canvas: Canvas, x: Any) -> list[Any]:
    """A line and a band for each series, along the field `time`. Provisional periods are shaded."""
    y = encode_value(canvas, alt.Y, "value")
    colour = canvas.encode_series_colour()
    dot_size = canvas.get_parameter("dotSize")

    since = canvas.get_expression("provisionalFrom")
    provisional = single_mark_layer().transform_filter(f"isValid({since})")
    provisional = provisional.transform_calculate(time=f"toDate({since})").encode(x=x)
    provisional = provisional.mark_rect(
        color=canvas.get_colour("rule"), opacity=0.6, x2="width", xOffset=-5, aria=False
    )
    intervals = alt.Chart().mark_area(opacity=0.16, clip=True, aria=False)
    intervals = intervals.encode(x=x, y=encode_value(canvas, alt.Y, "low"), y2="high:Q", color=colour)
    points = layer_with_tooltip().encode(x=x, y=y, color=colour)
    filled_dots = points.transform_filter("!datum.uncertain").mark_circle(size=dot_size, opacity=1)
    hollow_dots = points.transform_filter("datum.uncertain").mark_point(
        size=dot_size, fill=canvas.get_colour("paper"), strokeWidth=1.2
    )
    # Invisible, and larger than the dots, so that the pointer finds a tooltip.
    hover_targets = points.mark_circle(size=180, opacity=0, aria=False)
    return [provisional, intervals, build_series_lines(canvas, x, y), filled_dots, hollow_dots, hover_targets]


def build_dot_plot(canvas: Canvas, colour: Any = None) -> list[Any]:
    return _build_interval_layers(canvas, colour or alt.value(canvas.get_colour("accent")), alt.value("circle"))


def build_change_plot(canvas: Canvas) -> list[Any]:
    verdicts = ["worse", "better", "unclear", "lower", "higher"]
    colours = alt.Scale(domain=verdicts, range=list(map(canvas.get_colour, ("bad", "accent", "muted", "ink", "ink"))))
    shapes = alt.Scale(domain=verdicts, range=["triangle-down", "triangle-up", "circle", "square", "square"])
    # The text beside each dot gives its verdict, so there is no legend.
    return _build_interval_layers(
        canvas, alt.Color("verdict:N", scale=colours, legend=None), alt.Shape("verdict:N", scale=shapes, legend=None)
    )


def build_effect_bars(canvas: Canvas) -> list[Any]:
    effects = ["model", "mix"]
    x = encode_value(canvas, alt.X, "value")
    offset = alt.YOffset("effect:N", scale=alt.Scale(domain=effects, paddingOuter=0.4))
    colours = alt.Scale(domain=effects, range=[canvas.get_colour("ink"), canvas.get_colour("series-1")])
    colour = alt.Color("effect:N", scale=colours, legend=canvas.make_legend())
    bars = layer_with_tooltip().mark_bar(height=7).encode(x=x, y=canvas.encode_rows(), yOffset=offset, color=colour)
    zero = single_mark_layer(value=0).mark_rule(color=canvas.get_colour("muted"), aria=False).encode(x=x)
    return [bars, zero]


def build_heat_map(canvas: Canvas, shades: Sequence[str]) -> list[Any]:
    """A cell with a text for each row and column. Its field `shade` is an index into the colours `shades`."""
    ink, muted, paper = map(canvas.get_colour, ("ink", "muted", "paper"))
    cells = layer_with_tooltip().encode(x=canvas.encode_columns(), y=canvas.encode_rows())
    colour = alt.Color("shade:O", scale=alt.Scale(domain=list(range(len(shades))), range=list(shades)), legend=None)
    font_size = canvas.get_parameter("cellFontSize")

    fills = cells.transform_filter("isValid(datum.shade)").mark_rect(stroke=paper, strokeWidth=3, cornerRadius=4)
    fills = fills.encode(color=colour, fillOpacity=_by_certainty(certain=1, uncertain=0.25))
    texts = cells.encode(text="text:N")
    certain = texts.transform_filter("!datum.uncertain").mark_text(fontSize=font_size, color=ink)
    uncertain = texts.transform_filter("datum.uncertain").mark_text(fontSize=font_size, color=muted, fontStyle="italic")
    return [fills, certain, uncertain]


def _build_curves(canvas: Canvas, x: Any, y: Any) -> list[Any]:
    """A line for each series, in the order of the field `stop`. The last layer has an unseen mark at each point."""
    hover_targets = layer_with_tooltip().encode(x=x, y=y).mark_circle(size=80, opacity=0, aria=False)
    return [build_series_lines(canvas, x, y).encode(order="stop:Q"), hover_targets]


def build_precision_recall(canvas: Canvas) -> list[Any]:
    x = encode_fraction(canvas, alt.X, "x", "Recall")
    y = encode_fraction(canvas, alt.Y, "y", "Precision")
    return _build_curves(canvas, x, y)


def build_roc(canvas: Canvas) -> list[Any]:
    x = encode_fraction(canvas, alt.X, "x", "False positive rate")
    y = encode_fraction(canvas, alt.Y, "y", "Recall")
    return [_build_diagonal(canvas, x, y), *_build_curves(canvas, x, y)]


def build_calibration(canvas: Canvas, *, has_series: bool = False) -> list[Any]:
    """A dot and its interval for each bin. Where there are several series, a line joins the dots of each."""
    x = encode_fraction(canvas, alt.X, "x", "Mean score")
    y = encode_fraction(canvas, alt.Y, "y", "Observed rate")
    colour = canvas.encode_series_colour() if has_series else alt.value(canvas.get_colour("accent"))
    lines = [build_series_lines(canvas, x, y)] if has_series else []
    intervals = alt.Chart().mark_rule(strokeWidth=2, opacity=0.5, aria=False)
    intervals = intervals.encode(
        x=x, y=encode_fraction(canvas, alt.Y, "low", "Observed rate"), y2="high:Q", color=colour
    )
    points = layer_with_tooltip().encode(x=x, y=y, color=colour)
    filled_dots = points.transform_filter("!datum.uncertain").mark_circle(size=50, opacity=1)
    hollow_dots = points.transform_filter("datum.uncertain").mark_point(
        size=40, fill=canvas.get_colour("paper"), opacity=1
    )
    return [_build_diagonal(canvas, x, y), *lines, intervals, filled_dots, hollow_dots]
