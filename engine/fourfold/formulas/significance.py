"""Significance tests: p-values from the margins of an interval, and Holm's correction for multiple tests."""

import math
from collections.abc import Sequence

import polars as pl

from fourfold.ir.expressions import Expr, literal, sqrt, when

DEFAULT_LEVEL = 0.95
# Further out than this many standard deviations, the normal tail would underflow to 0.
_MAX_Z = 37.0

# The coefficients of Wichura's algorithm AS 241 (1988), highest power first: a numerator and a denominator.
# fmt: off
_CENTRAL_QUANTILE = (
    (2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
     13731.69376550946, 1971.5909503065514, 133.14166789178438, 3.3871328727963665),
    (5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
     5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0),
)
_TAIL_QUANTILE = (
    (0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
     3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835),
    (1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
     0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0),
)
# fmt: on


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


def build_normal_quantile(level: Expr) -> Expr:
    """`normal_quantile` of a float64 in SQL, which has no such function. It is as exact up to a level of 1 - 1e-10."""

    def divide(polynomials: Sequence[Sequence[float]], x: Expr) -> Expr:
        numerator, denominator = (_build_polynomial(coefficients, x) for coefficients in polynomials)
        return numerator / denominator

    half = level / 2
    central = half * divide(_CENTRAL_QUANTILE, (0.180625 - half * half).shared())
    tail = divide(_TAIL_QUANTILE, (sqrt(-((1 - level) / 2).ln()) - 1.6).shared())
    return when(half <= 0.425, central, tail)


def _build_polynomial(coefficients: Sequence[float], x: Expr) -> Expr:
    value = literal(coefficients[0])
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value
