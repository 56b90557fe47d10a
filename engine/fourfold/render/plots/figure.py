"""A figure's panels, and how they become one Altair chart with a title and captions."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt

from fourfold.notes import note
from fourfold.render.plots.canvas import protect_text, read_palette
from fourfold.render.report.chart_data import Point

# In pixels. The first is about the room in a notebook's cell.
NOTEBOOK_WIDTH = 900
_PANEL_SPACING = {"row": 24, "column": 36}
_CAPTION_CHARACTER_WIDTH = 6
_EMPTY_WIDTH = 300
# In characters.
_MIN_CAPTION_LENGTH = 80


@dataclass(frozen=True)
class Panel:
    title: str
    layers: Sequence[Any]
    points: Sequence[Point]
    # In pixels, without the axes.
    width: int
    height: int


@dataclass(frozen=True)
class Figure:
    heading: str
    panels: Sequence[Panel]
    # How many panels stand side by side.
    columns: int
    # Sentences on how to read it.
    captions: Sequence[str] = ()
    # Sentences on what there was no room for. They are notes as well as captions.
    left_out: Sequence[str] = ()


def make_empty_figure() -> Figure:
    """A result with no rows is no mistake: `find` gives one on a good day."""
    return Figure("The result has no rows", [Panel("", [alt.Chart().mark_point()], [], _EMPTY_WIDTH, 1)], 1)


def count_columns(panel_count: int, most: int) -> int:
    """How many panels to put side by side, so that the rows are about equally full."""
    return math.ceil(panel_count / math.ceil(panel_count / max(most, 1)))


def compose_chart(figure: Figure, title: str | None) -> "alt.LayerChart | alt.ConcatChart":
    """A chart with no `config`, which would keep Altair from joining it to another."""
    for sentence in figure.left_out:
        note(sentence)
    palette = read_palette()
    # The user's title takes the heading's place, and the heading still says what is drawn.
    sentences = [*figure.captions, *figure.left_out]
    if title:
        sentences.insert(0, f"{figure.heading}.")
    length = max(_MIN_CAPTION_LENGTH, figure.columns * figure.panels[0].width // _CAPTION_CHARACTER_WIDTH)
    heading = alt.Title(
        protect_text(title or figure.heading),
        subtitle=textwrap.wrap(protect_text(" ".join(sentences)), length) or alt.Undefined,
        anchor="start",
        offset=14,
        color=palette["ink"],
        fontSize=15,
        fontWeight=600,
        subtitleColor=palette["muted"],
        subtitleFontSize=12,
        subtitlePadding=6,
    )
    if len(figure.panels) == 1:
        return _layer_panel(figure.panels[0], heading)
    charts = [_layer_panel(panel, _make_panel_title(panel)) for panel in figure.panels]
    return alt.ConcatChart(concat=charts, columns=figure.columns, spacing=_PANEL_SPACING, title=heading)


def _make_panel_title(panel: Panel) -> alt.Title:
    return alt.Title(
        protect_text(panel.title),
        anchor="start",
        frame="group",
        limit=panel.width + 60,
        color=read_palette()["ink"],
        fontSize=13,
        fontWeight=600,
    )


def _layer_panel(panel: Panel, title: alt.Title) -> alt.LayerChart:
    # As plain values the points are part of the chart, and Altair's limit on a dataframe's rows does not apply.
    values = [{field: _to_json_value(value) for field, value in point.items()} for point in panel.points]
    return alt.LayerChart(
        data={"values": values},
        layer=list(panel.layers),
        title=title,
        width=panel.width,
        height=panel.height,
        view=alt.ViewBackground(stroke=None),
    )


def _to_json_value(value: object) -> object:
    if isinstance(value, str):
        return protect_text(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
