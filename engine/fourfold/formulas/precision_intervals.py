"""The interval of average precision: Wilson's, for as many rows as its variance by the delta method is worth.

A row's influence is how fast average precision changes with that row's weight. The variance is the sum, over the rows,
of the squared weight times the squared influence.
"""

from collections.abc import Sequence

from fourfold.formulas.columns import SCORE
from fourfold.formulas.intervals import Interval, wilson_interval
from fourfold.formulas.metric import ThresholdCounts
from fourfold.ir.expressions import Column, Expr, clip, column, greatest, sqrt, when
from fourfold.ir.queries import Query

# The influence of a positive, and of a negative, that has this score.
POSITIVE_INFLUENCE = Column("ff_positive_influence")
NEGATIVE_INFLUENCE = Column("ff_negative_influence")
PRECISION_VARIANCE = Column("ff_precision_variance")

_COUNTS = ThresholdCounts()
_PRECISION = _COUNTS.tp / (_COUNTS.tp + _COUNTS.fp)
_NEGATIVE_UNIT = Column("ff_negative_unit")
_EFFECTIVE_POSITIVES = Column("ff_precision_positives")
_UNSEEN_DROP = Column("ff_unseen_drop")
_EFFECTIVE_ROWS = Column("ff_precision_rows")

# Both were chosen by `benchmarks.score_coverage`. The first is in rows, and the second in rows for each z squared.
_PSEUDO_POSITIVES = 0.2
_UNSEEN_NEGATIVES = 0.35


def add_precision_influence(threshold_counts: Query, keys: Sequence[str]) -> Query:
    """Add POSITIVE_INFLUENCE and NEGATIVE_INFLUENCE. A row moves the precision at its own score and all lower ones."""
    counts = _COUNTS
    rise, fall = Column("ff_precision_rise"), Column("ff_precision_fall")
    share_of_flagged = counts.positives / (counts.tp + counts.fp)
    slopes = {
        rise.name: (share_of_flagged * (1 - _PRECISION)).coalesce(0.0),
        fall.name: (share_of_flagged * _PRECISION).coalesce(0.0),
    }

    def sum_from_here_down(slope: Expr) -> Expr:
        return slope.sum_over(keys) - slope.cumsum_over(keys, column(SCORE)) + slope

    average = (counts.positives * _PRECISION).sum_over(keys) / counts.all_positives
    influences = {
        POSITIVE_INFLUENCE.name: (_PRECISION.coalesce(0.0) - average + sum_from_here_down(rise)) / counts.all_positives,
        NEGATIVE_INFLUENCE.name: -sum_from_here_down(fall) / counts.all_positives,
    }
    with_slopes = threshold_counts.add(slopes).with_title("precision_slopes")
    return with_slopes.select(threshold_counts.names, influences).with_title("precision_influence")


def prepare_precision_sums(
    threshold_counts: Query, keys: Sequence[str], positive_squares: Expr, negative_squares: Expr, z: float
) -> tuple[Query, dict[str, Expr]]:
    """Return the threshold counts with more columns, and the sums over them that the interval needs."""
    counts = _COUNTS
    query = add_precision_influence(threshold_counts, keys)
    query = query.add({_NEGATIVE_UNIT.name: negative_squares.sum_over(keys) / counts.all_negatives})
    unseen = _UNSEEN_NEGATIVES * z * z * _NEGATIVE_UNIT
    precision_drop = _PRECISION * unseen / (counts.tp + counts.fp + unseen)
    variance = positive_squares * POSITIVE_INFLUENCE.squared() + negative_squares * NEGATIVE_INFLUENCE.squared()
    sums = {
        PRECISION_VARIANCE.name: variance.sum(),
        _EFFECTIVE_POSITIVES.name: counts.all_positives.max().squared() / positive_squares.sum(),
        _UNSEEN_DROP.name: (counts.positives * precision_drop).sum() / counts.all_positives.max(),
    }
    return query, sums


def add_precision_interval(slices: Query, name: str, z: float) -> Query:
    """Add the ends of the metric `name` to a table that has it, and the sums of `prepare_precision_sums`."""
    value = column(name)
    share = clip(value, 0.0, 1.0)
    # Where the ranking is perfect and has no variance, the pseudo-rows leave the number of positives.
    pseudo = _PSEUDO_POSITIVES / _EFFECTIVE_POSITIVES
    rows = (share * (1 - share) + pseudo) / (PRECISION_VARIANCE + pseudo / _EFFECTIVE_POSITIVES)
    wilson = wilson_interval(share * _EFFECTIVE_ROWS, _EFFECTIVE_ROWS, z)
    # One negative above every positive would cost much, and the variance knows nothing of it until it occurs. That is
    # the likelier the worse the ranking is.
    margin_low = sqrt((value - wilson.low).squared() + sqrt(1 - share) * _UNSEEN_DROP.squared())
    interval = Interval(clip(value - margin_low, 0.0, 1.0), when(value.is_not_null(), greatest(wilson.high, value)))
    return slices.add({_EFFECTIVE_ROWS.name: rows}).add(interval.to_columns(name))
