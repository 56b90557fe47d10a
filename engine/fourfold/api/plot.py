"""`ff.plot`."""

from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from fourfold.errors import FourfoldError, import_extra
from fourfold.inputs.dataframes import get_library
from fourfold.options.checks import integer_check, parse_names, parse_text
from fourfold.options.table import Names
from fourfold.phrases import summarize_error
from fourfold.render.plots.options import PlotOptions
from fourfold.render.plots.result import read_result

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

_Kind = Literal[
    "dots", "trend", "curves", "roc", "pr", "threshold", "difference", "ratio", "calibration", "matrix", "bars"
]
# In pixels.
_MIN_WIDTH = 40


def plot(
    result: "pl.DataFrame | pl.LazyFrame | pd.DataFrame",
    *,
    metrics: Names | None = None,
    kind: _Kind | None = None,
    title: str | None = None,
    top: int | None = None,
    width: int | None = None,
) -> "alt.LayerChart | alt.ConcatChart":
    """Draw a result as a chart: slices with their intervals, metrics over time, curves, a matrix or a comparison.

    What to draw is read from the table's columns, so it may have been filtered, sorted, saved as CSV or converted to
    pandas. Slices keep the table's order. It needs the extra fourfold[report].

    Args:
        result: What `evaluate`, `curve`, `calibration`, `matrix`, `compare`, `explain`, `find`, `threshold`,
            `disparity` or `estimate` returned.
        metrics: The metrics to draw, or counts such as "n", each in a panel. Those of a curve are drawn against the
            threshold. Default: all the result's metrics.
        kind: "dots" or "trend" for slices; "curves", "roc", "pr" or "threshold" for a curve; "difference" or "ratio"
            for a disparity. Default: a trend where a key is a time, and else the first that suits the result.
        title: The chart's title. Default: what is drawn, and by which keys.
        top: How many slices to draw, from the top of the table. The chart and a note say if any are left out.
            Default: 50 rows, 12 lines or 12 matrices.
        width: The width of each panel, in pixels.

    Returns:
        An Altair chart that holds its own data. A notebook shows it, and `.save()` writes it as PNG, SVG, PDF or HTML.

    Example:
        >>> ff.plot(ff.evaluate("logs/", by="country", ci=0.95), metrics="recall").save("recall.png")
    """
    import_extra("altair", "report", "A plot")
    from fourfold.render.plots.figure import compose_chart
    from fourfold.render.plots.kinds import draw_figure

    options = PlotOptions(
        metrics=() if metrics is None else parse_names("metrics", metrics),
        kind=None if kind is None else parse_text("kind", kind),
        title=None if title is None else parse_text("title", title),
        top=None if top is None else integer_check(1)("top", top),
        width=None if width is None else integer_check(_MIN_WIDTH)("width", width),
    )
    figure = draw_figure(read_result(_to_polars(result), options.metrics), options)
    return compose_chart(figure, options.title)


def _to_polars(result: Any) -> pl.DataFrame:
    if isinstance(result, pl.DataFrame | pl.LazyFrame):
        return result.lazy().collect()
    if get_library(result) not in ("pandas", "pyarrow") or not hasattr(result, "columns"):
        raise FourfoldError(
            f"ff.plot takes a result, as a Polars, pandas or Arrow table, not a {type(result).__name__}. For a log or "
            "a tally, make a result first: ff.plot(ff.evaluate(log)). Read a saved one with polars.read_csv.",
            option="result",
        )
    if get_library(result) == "pandas":
        result = result.reset_index(drop=not any(result.index.names)).rename(columns=str)
    try:
        return pl.DataFrame(result)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise FourfoldError(f"Cannot read the result: {summarize_error(error)}.", option="result") from error
