"""p-values from an interval's reach, and Holm's correction."""

import math
from functools import reduce

import polars as pl

DEFAULT_LEVEL = 0.95

# Hart's rational form of the normal tail (Computer Approximations, 1968), highest power first. Polars has no erfc.
_ABOVE = (
    3.52624965998911e-02,
    0.700383064443688,
    6.37396220353165,
    33.912866078383,
    112.079291497871,
    221.213596169931,
    220.206867912376,
)
_BELOW = (
    8.83883476483184e-02,
    1.75566716318264,
    16.064177579207,
    86.7807322029461,
    296.564248779674,
    637.333633378831,
    793.826512519948,
    440.413735824752,
)


def normal_tail(score: pl.Series) -> pl.Series:
    """The chance that a standard normal exceeds each score, for scores from 0 up."""
    x = pl.col("x").clip(upper_bound=37.0)  # Further out, the tail would round to 0.
    above, below = (reduce(lambda sum_, term: sum_ * x + term, terms, pl.lit(0.0)) for terms in (_ABOVE, _BELOW))
    fraction = reduce(lambda rest, step: x + step / rest, (4, 3, 2, 1), x + 0.65)
    ratio = pl.when(x < 7.07).then(above / below).otherwise(1 / (2.506628274631 * fraction))
    return score.cast(pl.Float64).to_frame("x").select((-x * x / 2).exp() * ratio).to_series()


def standard_score(change: pl.Expr, fall: pl.Expr, climb: pl.Expr, z: float) -> pl.Expr:
    """How many standard errors a change is from 0, by its interval's reach toward 0. It is z where they touch."""
    toward = pl.when(change > 0).then(fall).otherwise(climb)
    # Rounding can leave a change of 1e-16 where there is none.
    score = pl.when(change.abs() < 1e-14).then(0.0).otherwise(z * change.abs() / toward)
    return pl.when(toward.is_not_null()).then(score)


def two_sided(score: pl.Series) -> pl.Series:
    return (2 * normal_tail(score)).clip(upper_bound=1.0)


def holm(p: pl.Series, alpha: float) -> pl.Series:
    """Which of the tests Holm's step-down rejects. A null is no test."""
    tested = p.drop_nulls().sort()
    is_under = tested <= alpha / pl.int_range(len(tested), 0, -1, eager=True)
    rejected = tested.filter((~is_under).cum_sum() == 0)
    return (p <= (rejected[-1] if len(rejected) else -1.0)).fill_null(False)


def alpha_of(z: float) -> float:
    """The share that a two-sided interval of this z leaves out."""
    return math.erfc(z / math.sqrt(2))
