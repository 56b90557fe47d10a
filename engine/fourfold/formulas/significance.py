"""Significance tests: p-values from the margins of an interval, and Holm's correction for multiple tests."""

import math

import polars as pl

DEFAULT_LEVEL = 0.95
# Further out than this many standard deviations, the normal tail would underflow to 0.
_MAX_Z = 37.0


def normal_tail(z: pl.Series) -> pl.Series:
    """The probability that a standard normal variable exceeds each value. It is always above 0."""
    clipped = z.cast(pl.Float64).clip(upper_bound=_MAX_Z)
    return (clipped / math.sqrt(2)).erfc() / 2


def z_score(change: pl.Expr, margin_low: pl.Expr, margin_high: pl.Expr, z: float) -> pl.Expr:
    """How many standard errors a change is from 0, judged by its interval's margin toward 0.

    `z` is the interval's normal quantile, so the result equals `z` where the interval just touches 0.
    """
    margin = pl.when(change > 0).then(margin_low).otherwise(margin_high)
    # Rounding can leave a change of 1e-16 where there is none.
    standardized = pl.when(change.abs() < 1e-14).then(0.0).otherwise(z * change.abs() / margin)
    return pl.when(margin.is_not_null()).then(standardized)


def two_sided_p_value(z: pl.Series) -> pl.Series:
    return (2 * normal_tail(z)).clip(upper_bound=1.0)


def ks_p_value(z: pl.Series) -> pl.Series:
    """The Kolmogorov-Smirnov p-value of a distance of so many standard errors, by the first term of its series.

    That is an upper bound, and ties only make it safer. It is always above 0.
    """
    clipped = z.cast(pl.Float64).clip(0.0, _MAX_Z)
    return (2 * (-clipped * clipped / 2).exp()).clip(upper_bound=1.0)


def ks_critical_z(alpha: float) -> float:
    """The inverse of `ks_p_value`: 2.72 for 0.05."""
    return math.sqrt(2 * math.log(2 / alpha))


def holm_rejections(p_values: pl.Series, alpha: float) -> pl.Series:
    """Whether Holm's step-down procedure rejects each hypothesis. A null p-value does not count as a test."""
    ascending = p_values.drop_nulls().sort()
    limits = alpha / pl.int_range(len(ascending), 0, -1, eager=True)
    is_before_first_failure = (ascending > limits).cum_sum() == 0
    rejected = ascending.filter(is_before_first_failure)
    largest_rejected = rejected[-1] if len(rejected) else -1.0
    return (p_values <= largest_rejected).fill_null(False)


def significance_level(z: float) -> float:
    """The probability that a two-sided interval with this normal quantile leaves out: 0.05 for 1.96."""
    return math.erfc(z / math.sqrt(2))


def normal_quantile(level: float) -> float:
    """The z of a two-sided interval: 1.96 for 0.95."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - level) / 2)
