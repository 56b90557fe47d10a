"""The ratio of two independent estimates, with its interval by MOVER."""

import math
from typing import NamedTuple

import polars as pl

from fourfold.analysis.comparison.estimates import Estimate
from fourfold.formulas.metric import Metric


class Ratio(NamedTuple):
    value: pl.Expr
    low: pl.Expr
    high: pl.Expr


def has_ratio(metric: Metric) -> bool:
    """A ratio means nothing for a metric that can be negative."""
    return metric.range[0] >= 0


def divide(a: Estimate, b: Estimate) -> Ratio:
    """The ratio a / b, which is null where b is 0. Its upper end is infinite where b's interval reaches 0.

    Each end is the R at which the interval of a - R * b just touches 0, a root of a quadratic.
    """
    product = a.value * b.value
    x = (a.value**2 - a.down**2).clip(lower_bound=0.0)
    y = b.value**2 - b.down**2

    def root(first: pl.Expr, second: pl.Expr) -> pl.Expr:
        return product + (product**2 - first * second).clip(lower_bound=0.0).sqrt()

    low = pl.when(x > 0).then(x / root(x, b.value**2 - b.rise**2)).otherwise(0.0)
    high = pl.when(y > 0).then(root(y, a.value**2 - a.rise**2) / y).otherwise(math.inf)
    has_ends = (b.value > 0) & pl.all_horizontal(figure.is_not_null() for figure in (*a, *b))
    # Polars may divide through a reciprocal, which leaves equal values a ratio just under 1.
    ratio = pl.when(a.value == b.value).then(1.0).otherwise(a.value / b.value)
    return Ratio(pl.when(b.value > 0).then(ratio), pl.when(has_ends).then(low), pl.when(has_ends).then(high))
