"""The kinds of chart that each result can be drawn as, and which it gets by default."""

from collections.abc import Callable
from functools import partial

from fourfold.errors import FourfoldError, OptionValueError
from fourfold.render.plots import measures
from fourfold.render.plots.dots import draw_dots, draw_effects
from fourfold.render.plots.figure import Figure, make_empty_figure
from fourfold.render.plots.lines import draw_against_threshold, draw_trends, find_time_key
from fourfold.render.plots.matrices import draw_matrices
from fourfold.render.plots.measures import Measures
from fourfold.render.plots.options import PlotOptions
from fourfold.render.plots.result import Result
from fourfold.render.plots.score_curves import PRECISION_RECALL, ROC, draw_calibration, draw_curves

_Drawing = Callable[[], Figure]


def draw_figure(result: Result, options: PlotOptions) -> Figure:
    if result.table.is_empty():
        return make_empty_figure()
    drawings = _list_drawings(result, options)
    kind = options.kind or next(iter(drawings))
    if kind not in drawings:
        raise OptionValueError("kind", f"{' or '.join(map(repr, drawings))} for this result", kind)
    return drawings[kind]()


def _list_drawings(result: Result, options: PlotOptions) -> dict[str, _Drawing]:
    """The default comes first."""
    match result.kind:
        case "matrix":
            return {"matrix": partial(draw_matrices, result, options)}
        case "calibration":
            return {"calibration": partial(draw_calibration, result, options)}
        case "explain":
            return {"bars": partial(draw_effects, result, options)}
        case "curve":
            return _list_curve_drawings(result, options)
        case "disparity" | "summary":
            return _list_disparity_drawings(result, options)
        case "find":
            return {"dots": partial(draw_dots, result, measures.list_findings(result), options)}
        case "backtest":
            return _list_dots_and_trend(result, measures.list_backtest_errors(result), options)
        case "compare":
            return _list_dots_and_trend(result, measures.list_changes(result), options)
    return _list_dots_and_trend(result, _list_metrics(result), options)


def _list_metrics(result: Result) -> Measures:
    metrics = measures.list_metrics(result)
    if not metrics.items:
        raise FourfoldError("The result has no column of a metric to plot.", option="result")
    return metrics


def _list_dots_and_trend(result: Result, items: Measures, options: PlotOptions) -> dict[str, _Drawing]:
    dots: dict[str, _Drawing] = {"dots": partial(draw_dots, result, items, options)}
    trend: dict[str, _Drawing] = {"trend": partial(draw_trends, result, items, options)}
    return trend | dots if find_time_key(result) else dots | trend


def _list_curve_drawings(result: Result, options: PlotOptions) -> dict[str, _Drawing]:
    by_threshold: dict[str, _Drawing] = {
        "threshold": lambda: draw_against_threshold(result, _list_metrics(result), options)
    }
    if options.metrics:  # The axes of the other kinds are fixed.
        if options.kind in ("curves", "roc", "pr"):
            raise FourfoldError(f"kind={options.kind!r} has its own axes, so it takes no metrics.", option="metrics")
        return by_threshold
    named = {metric.name for metric in result.metrics}
    present = [curve for curve in (ROC, PRECISION_RECALL) if {curve.x, curve.y} <= named]
    # Asked for by name, "curves" draws both, from the cells if the result lacks their metrics.
    drawn = present if present and not options.kind else [ROC, PRECISION_RECALL]
    curves: dict[str, _Drawing] = {
        "curves": partial(draw_curves, result, drawn, options),
        "roc": partial(draw_curves, result, [ROC], options),
        "pr": partial(draw_curves, result, [PRECISION_RECALL], options),
    }
    return curves | by_threshold if present or not named else by_threshold | curves


def _list_disparity_drawings(result: Result, options: PlotOptions) -> dict[str, _Drawing]:
    """The ratio is the default where it was gated."""
    draw = draw_trends if find_time_key(result) else draw_dots
    differences: dict[str, _Drawing] = {}
    ratios: dict[str, _Drawing] = {}
    if "difference" in result.table or "gap" in result.table:
        differences["difference"] = partial(draw, result, measures.list_differences(result), options)
    if "ratio" in result.table:
        ratios["ratio"] = partial(draw, result, measures.list_ratios(result), options)
    return ratios | differences if "gate" in result.table else differences | ratios
