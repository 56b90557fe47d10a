"""Figures on two axes from 0 to 1, with a series for each slice: ROC, precision-recall and calibration."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Cells
from fourfold.ir.to_polars import collect, from_frame
from fourfold.render import chart_designs as designs
from fourfold.render.plots.canvas import MAX_SERIES, PlotCanvas
from fourfold.render.plots.drawn_slices import SLICE_NUMBER, describe_keys, name_first_slices
from fourfold.render.plots.figure import Figure, Panel
from fourfold.render.plots.options import PlotOptions
from fourfold.render.plots.result import Result
from fourfold.render.plots.thinning import thin_lines
from fourfold.render.report.chart_data import Point, make_calibration_point, make_curve_point, make_roc_origin
from fourfold.render.report.emphasis import FEW_ROWS

# In pixels.
_SIDE = 300
# A curve of so few points shows them, since the lines between them are no measurements.
_MAX_POINTS_WITH_DOTS = 20


class Curve(NamedTuple):
    title: str
    # The metrics on its axes.
    x: str
    y: str
    build_layers: Callable[[designs.Canvas], list[Any]]


ROC = Curve("ROC", "fpr", "recall", designs.build_roc)
PRECISION_RECALL = Curve("Precision-recall", "recall", "precision", designs.build_precision_recall)


def draw_curves(result: Result, curves: Sequence[Curve], options: PlotOptions) -> Figure:
    table, names, left_out = name_first_slices(result, options.top or MAX_SERIES)
    rates = list(dict.fromkeys(name for curve in curves for name in (curve.x, curve.y)))
    table, captions = thin_lines(_add_rates(table, rates), rates)
    rows = table.to_dicts()
    canvas = PlotCanvas(series=names)
    side = options.width or _SIDE
    panels = []
    for curve in curves:
        points: list[Point] = [
            make_curve_point(row, curve.x, curve.y, names[row[SLICE_NUMBER]])
            | {"series": names[row[SLICE_NUMBER]], "stop": stop}
            for stop, row in enumerate(rows)
            if row[curve.x] is not None and row[curve.y] is not None
        ]
        drawn = dict.fromkeys(point["series"] for point in points)
        if len(drawn) < len(names):
            where = f" in {len(names) - len(drawn)} of the {len(names)} slices" if len(names) > 1 else ""
            captions.append(f"{curve.title} is undefined{where}, for lack of positives or negatives.")
        layers = curve.build_layers(canvas)
        if len(points) <= _MAX_POINTS_WITH_DOTS * len(drawn):
            dots = layers[-1].transform_filter(f"datum.stop < {len(rows)}").mark_circle(size=30, opacity=1)
            layers.append(dots.encode(color=canvas.encode_series_colour()))
        if curve is ROC:
            points += [make_roc_origin() | {"series": name, "stop": len(rows)} for name in drawn]
        panels.append(Panel(curve.title, layers, points, side, side))
    subject = f"{curves[0].title} curve" if len(curves) == 1 else "Curves"
    return Figure(subject + describe_keys(result), panels, len(panels), captions, left_out)


def _add_rates(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Work out from the cells any of these metrics that the curve was made without."""
    missing = [name for name in names if name not in table.columns]
    if not missing:
        return table
    if not set(CELLS) <= set(table.columns):
        raise FourfoldError(f"The curve needs the column {missing[0]!r}, or else tp, fp, tn and fn.", option="result")
    formulas = {name: CATALOGUE[name].formula(Cells.named()) for name in missing}
    return table.hstack(collect(from_frame(table.select(CELLS)).select((), formulas)))


def draw_calibration(result: Result, options: PlotOptions) -> Figure:
    table, names, left_out = name_first_slices(result, options.top or MAX_SERIES)
    points = []
    for row in table.to_dicts():
        point, name = make_calibration_point(row), names[row[SLICE_NUMBER]]
        tooltip = f"{name} · {point['tooltip']}" if len(names) > 1 else point["tooltip"]
        points.append(point | {"series": name, "tooltip": tooltip})
    captions = ["The diagonal is perfect calibration."]
    if any(point["uncertain"] for point in points):
        captions.append(f"A hollow dot is a bin of under {FEW_ROWS} rows.")
    layers = designs.build_calibration(PlotCanvas(series=names), has_series=len(names) > 1)
    side = options.width or _SIDE
    return Figure(f"Calibration{describe_keys(result)}", [Panel("", layers, points, side, side)], 1, captions, left_out)
