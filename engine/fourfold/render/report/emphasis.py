"""Which metric the page leads with, which figures it marks as uncertain, and how far a slice is behind."""

import math
from collections.abc import Sequence

import polars as pl

from fourfold.analysis.report.report_counts import Row
from fourfold.formulas.label_free import list_size_columns
from fourfold.formulas.metric import Metric

# A figure is uncertain when it rests on fewer rows than this, or its interval spans over this fraction of its scale.
FEW_ROWS = 30
WIDE_INTERVAL = 0.2


def choose_lead_metric(metrics: Sequence[Metric]) -> Metric:
    """F1, or else the first metric that has a direction. Accuracy flatters a model, so it is the last resort."""
    f1 = [metric for metric in metrics if metric.name == "f1"]
    with_direction = [metric for metric in metrics if metric.best and metric.name != "accuracy"]
    return (f1 or with_direction or metrics)[0]


def choose_sizing_metric(metrics: Sequence[Metric]) -> Metric:
    """The metric whose rows the page gives as a slice's size: one that needs a label, if any does."""
    return next((metric for metric in metrics if metric.needs_label), metrics[0])


def count_rows(row: Row, metric: Metric) -> int:
    """How many rows a metric counts in a row of `evaluate`."""
    return sum(row[name] for name in list_size_columns(metric))


def is_uncertain(row: Row, metric: Metric) -> bool:
    return row.get(metric.name) is not None and (count_rows(row, metric) < FEW_ROWS or has_wide_interval(row, metric))


def has_wide_interval(row: Row, metric: Metric) -> bool:
    value, low, high = (row.get(metric.name + end) for end in ("", "_low", "_high"))
    if value is None or low is None or high is None:
        return False
    scale = metric.range[1] - metric.range[0]
    if math.isinf(scale):
        scale = 2 * abs(value)
    return bool(high - low > WIDE_INTERVAL * scale)


def get_best_case_column(metric: Metric) -> str:
    """The column of the better end of a metric's interval. Ranked by it, a small slice is not weakest by bad luck."""
    return f"{metric.name}_low" if metric.best == "low" else f"{metric.name}_high"


def measure_shortfall(metric: Metric, overall: Row) -> pl.Expr:
    """How much worse than the overall figure a slice is, even at the better end of its interval."""
    if metric.best is None or metric.depends_on_size:
        return pl.lit(None, pl.Float64)
    gap = pl.col(get_best_case_column(metric)) - pl.lit(overall[metric.name], pl.Float64)
    return gap if metric.best == "low" else -gap
