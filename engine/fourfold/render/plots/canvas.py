"""The canvas of a chart that stands alone: it holds its colours, labels and parameters as plain values.

The user's text is then only ever a value of a field, of a scale's domain or of a title. None of those is evaluated.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from itertools import cycle, islice
from typing import Any

import altair as alt

from fourfold.render.chart_designs import Canvas
from fourfold.render.report.chart_data import OVERALL_SERIES, SERIES_DASHES

_PAGE_SERIES = [series for series in SERIES_DASHES if series != OVERALL_SERIES]
# For the series beyond those that a report can have.
_MORE_SERIES_COLOURS = ("#7a52c7", "#b3261e", "#7d8a00", "#8c5a3c", "#00a7b5", "#8b929b")
MAX_SERIES = len(_PAGE_SERIES) + len(_MORE_SERIES_COLOURS)
# In pixels.
_MAX_LABEL_WIDTH = 300


@cache
def read_palette() -> dict[str, str]:
    """The report's light colours, by name. They are the first in its stylesheet."""
    stylesheet = files("fourfold.render.report").joinpath("templates", "page.css").read_text("utf-8")
    return dict(re.findall(r"--([\w-]+): (#\w+);", stylesheet.partition("}")[0]))


def protect_text(text: str) -> str:
    """Put an unseen word joiner into "</" and "<!". Altair writes a chart into a script, which those could end."""
    return re.sub("<(?=[/!])", "<\N{WORD JOINER}", text)


@dataclass(frozen=True)
class PlotCanvas(Canvas):
    """The points' fields `row`, `column` and `series` hold the labels themselves."""

    parameters: Mapping[str, Any] = field(default_factory=dict)
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    series: Sequence[str] = ()
    # Panels side by side share the labels of the first.
    shows_row_labels: bool = True
    row_title: str | None = None
    column_title: str | None = None

    def get_colour(self, name: str) -> str:
        return read_palette()[name]

    def get_parameter(self, name: str) -> Any:
        return self.parameters[name]

    def get_expression(self, name: str) -> str:
        return json.dumps(self.parameters.get(name))

    def make_axis(self, **properties: Any) -> Any:
        # Panels can be narrower than the report's charts.
        return super().make_axis(**({"labelSeparation": 6, "labelFlush": False} | properties))

    def encode_rows(self) -> Any:
        axis = self.make_label_axis(
            title=self.row_title,
            labels=self.shows_row_labels,
            labelLimit=_MAX_LABEL_WIDTH,
            labelPadding=9,
            # Lines lead the eye from a label across the panels, unless cells do.
            grid=not self.columns,
            gridDash=[1, 3],
            gridWidth=1.5,
        )
        return alt.Y("row:N", scale=_scale_labels(self.rows), axis=axis)

    def encode_columns(self) -> Any:
        axis = self.make_label_axis(title=self.column_title, orient="top", **self.parameters["columnLayout"])
        return alt.X("column:N", scale=_scale_labels(self.columns), axis=axis)

    def encode_series_colour(self) -> Any:
        colours = [*(self.get_colour(f"series-{series}") for series in _PAGE_SERIES), *_MORE_SERIES_COLOURS]
        return alt.Color("series:N", **self._scale_series(colours))

    def encode_series_dash(self) -> Any:
        return alt.StrokeDash("series:N", **self._scale_series([SERIES_DASHES[series] for series in _PAGE_SERIES]))

    def _scale_series(self, styles: Sequence[object]) -> dict[str, Any]:
        scale = _scale_labels(self.series, range=list(islice(cycle(styles), len(self.series))))
        return {"scale": scale, "legend": self.make_legend() if len(self.series) > 1 else None}

    def make_legend(self) -> Any:
        line_samples: dict[str, Any] = {"symbolType": "stroke", "symbolSize": 500, "symbolStrokeWidth": 2}
        return alt.Legend(
            title=None,
            labelColor=self.get_colour("ink"),
            labelFontSize=12,
            labelLimit=_MAX_LABEL_WIDTH,
            symbolLimit=0,
            symbolOpacity=1,
            **({} if self.rows else line_samples),
        )


def _scale_labels(labels: Sequence[str], **properties: Any) -> Any:
    return alt.Scale(domain=[protect_text(label) for label in labels], **properties)
