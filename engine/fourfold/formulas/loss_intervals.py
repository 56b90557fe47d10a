"""Intervals of log loss and the Brier score. Each is the mean of a loss that is small on most rows and large on few.

The interval follows that skew as Wilson's does, from the losses' second and third moments. A tally keeps neither, so
they are worked out from what it sums in each calibration bin. Most of the spread lies between the bins, and is exact.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fourfold.formulas.binary import row_squared_weight, row_weight
from fourfold.formulas.columns import (
    ACTUAL,
    CALIBRATION_BIN,
    CLASS_ERROR,
    CLASS_LOSS,
    LABEL,
    LOSS_IF_NEGATIVE,
    LOSS_IF_POSITIVE,
    SCORE_SQUARES,
    SCORE_SUM,
    SQUARED_WEIGHT,
    TRUE_CLASS_RANK,
    WEIGHT,
)
from fourfold.formulas.intervals import interval_from_margins, margin_high, margin_low
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.formulas.probability import CALIBRATION_BINS, SMALLEST_LIKELIHOOD, compute_probability_metrics
from fourfold.ir.expressions import Column, Expr, clip, column, greatest, least, literal, sqrt, when
from fourfold.ir.queries import Query

# The sum that each metric is the mean of.
LOG_LOSS, SQUARED_ERROR = CALIBRATION_BINS.loss.name, CALIBRATION_BINS.squared_error.name

_LARGEST_LOSS = -math.log(SMALLEST_LIKELIHOOD)
_ZERO = literal(0.0).cast("float64")
# `benchmarks.score_coverage` chose these two. The upper end allows for so many confident errors that have yet to occur.
_UNSEEN_ROWS = 0.5
# The lower end takes only this much of the skew, which often rests on one large loss.
_LOWER_SKEW = 0.75

# Of a group of rows, as shares of its slice's weight: its own weight, and that of a typical row of it.
_SHARE = Column("ff_group_share")
_UNIT = Column("ff_group_unit")
# How many unseen rows the group stands for, and what one would weigh.
_UNSEEN_COUNT = Column("ff_unseen_count")
_UNSEEN_UNIT = Column("ff_unseen_unit")


class _Moments(NamedTuple):
    """The mean of the losses in a group of rows, and their second and third central moments."""

    mean: Expr
    variance: Expr = _ZERO
    third: Expr = _ZERO

    def second_about(self, centre: Expr) -> Expr:
        return (self.mean - centre).squared() + self.variance

    def third_about(self, centre: Expr) -> Expr:
        distance = self.mean - centre
        return distance * (distance.squared() + 3 * self.variance) + self.third


class _GroupLosses(NamedTuple):
    """The losses that a group's rows have, and those that they would have with another label."""

    seen: _Moments
    unseen: _Moments


def get_loss_name(metric: Metric) -> str:
    """LOG_LOSS or SQUARED_ERROR."""
    (name,) = metric.formula(CALIBRATION_BINS).columns() - {CALIBRATION_BINS.weight.name}
    return name


def skewed_margin(variance: Expr, skew: Expr, z: float) -> Expr:
    """The margin m that is z standard errors, where the variance at that end is `variance + skew * m`."""
    shift = z * z / 2 * skew
    return shift + sqrt(z * z * variance + shift.squared())


def _compute_loss_margins(binned: Query, keys: Sequence[str], metrics: Sequence[Metric], z: float) -> Query:
    """Compute `margin_low(name)` and `margin_high(name)` for each slice, from a tally by calibration bin."""
    describe_groups = _describe_class_groups if CLASS_LOSS in binned.names else _describe_binary_groups
    groups, losses = describe_groups(binned, keys)
    means, margins = {}, {}
    sums = {_UNIT.name: (_SHARE * _UNIT).sum()}
    for metric in metrics:
        seen, unseen = losses[get_loss_name(metric)]
        mean = Column(f"ff_mean_{metric.name}")
        means[mean.name] = (_SHARE * seen.mean).sum_over(keys)
        terms = {
            "variance": _SHARE * _UNIT * seen.second_about(mean),
            "third": _SHARE * _UNIT.squared() * seen.third_about(mean),
            "unseen_variance": _UNSEEN_COUNT * _UNSEEN_UNIT.squared() * unseen.second_about(mean),
            "unseen_third": _UNSEEN_COUNT * _UNSEEN_UNIT * _UNSEEN_UNIT.squared() * unseen.third_about(mean),
        }
        totals = {f"ff_{name}_{metric.name}": term.sum() for name, term in terms.items()}
        sums |= totals | {mean.name: mean.max()}
        variance, third, unseen_variance, unseen_third = map(column, totals)

        low = skewed_margin(variance, -_LOWER_SKEW * (third / variance).coalesce(0.0), z)
        # Rows with no loss may have yet to occur, too. With no variance this is Wilson's margin for a share of 1.
        low_if_lossless = mean * z * z * _UNIT / (1 + z * z * _UNIT)
        margins[margin_low(metric.name).name] = sqrt(low.squared() + low_if_lossless.squared())
        variance += unseen_variance
        skew = greatest((third + unseen_third) / variance, 0.0)
        margins[margin_high(metric.name).name] = skewed_margin(variance, skew, z)
    slices = groups.add(means).group(keys, sums).with_title("loss_moments")
    return slices.select(keys, margins).with_title("loss_margins")


def compute_probabilities_with_intervals(binned: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """`compute_probability_metrics`, with the intervals of the mean losses if intervals are asked for."""
    values = compute_probability_metrics(binned, keys, metric_spec)
    metrics, z = metric_spec.mean_losses, metric_spec.z
    if not metrics or z is None:
        return values
    ends: dict[str, Expr] = {}
    for metric in metrics:
        ends |= interval_from_margins(column(metric.name), metric.name, metric.range).to_columns(metric.name)
    return values.join(_compute_loss_margins(binned, keys, metrics, z), keys).select(values.names, ends)


def _average_groups(binned: Query, keys: Sequence[str], dimensions: Sequence[str], amounts: Sequence[str]) -> Query:
    """A row for each slice and group, with _SHARE, _UNIT, and the mean of each amount under its own name.

    Within a group, a row's weight is taken not to depend on its score.
    """
    weight, squares = column(WEIGHT), column(SQUARED_WEIGHT)
    sums = {WEIGHT: row_weight(binned).sum(), SQUARED_WEIGHT: row_squared_weight(binned).sum()}
    sums |= {name: column(name).sum() for name in amounts}
    scored = binned.where(column(ACTUAL).is_not_null() & column(CALIBRATION_BIN).is_not_null())
    groups = scored.group([*keys, *dimensions], sums).where(weight > 0)
    # Means are kept off 0, since PostgreSQL raises on underflow.
    means = {name: greatest(column(name) / weight, 1e-30) for name in amounts}
    shares = {_SHARE.name: weight / weight.sum_over(keys), _UNIT.name: squares / weight / weight.sum_over(keys)}
    return groups.select([*keys, *dimensions], means | shares).with_title("loss_groups")


def _name_moments(groups: Query, losses: Mapping[str, _GroupLosses]) -> tuple[Query, dict[str, _GroupLosses]]:
    """Compute the moments as columns, so that the expressions which read them stay small."""
    columns: dict[str, Expr] = {}

    def to_columns(prefix: str, moments: _Moments) -> _Moments:
        named = {f"{prefix}_{field}": moment for field, moment in moments._asdict().items()}
        columns.update(named)
        return _Moments(*map(column, named))

    named_losses = {
        name: _GroupLosses(to_columns(f"{name}_seen", seen), to_columns(f"{name}_unseen", unseen))
        for name, (seen, unseen) in losses.items()
    }
    return groups.add(columns).with_title("group_moments"), named_losses


# One score


def _describe_binary_groups(binned: Query, keys: Sequence[str]) -> tuple[Query, dict[str, _GroupLosses]]:
    """The groups are the bins of each label. An unseen row has the score of a row of one label, and the other label."""
    amounts = (SCORE_SUM, SCORE_SQUARES, LOSS_IF_POSITIVE, LOSS_IF_NEGATIVE)
    score, score_square, loss_if_positive, loss_if_negative = map(column, amounts)
    actual, likelihood, variance = column(ACTUAL), Column("ff_likelihood"), Column("ff_score_variance")

    def find_unit(is_in_label: Expr) -> Expr:
        share = when(is_in_label, _SHARE, 0.0)
        return ((share * _UNIT).sum_over(keys) / share.sum_over(keys)).coalesce(_UNIT)

    columns = {
        likelihood.name: clip(when(actual, score, 1 - score), 0.0, 1.0),
        variance.name: greatest(score_square - score.squared(), 0.0),
        _UNSEEN_COUNT.name: _UNSEEN_ROWS / 2 * _SHARE / _SHARE.sum_over([*keys, ACTUAL]),
        _UNSEEN_UNIT.name: when(actual, find_unit(~actual), find_unit(actual)),
    }
    losses = {
        LOG_LOSS: _GroupLosses(
            _find_log_loss_moments(when(actual, loss_if_positive, loss_if_negative), likelihood, variance),
            _find_log_loss_moments(when(actual, loss_if_negative, loss_if_positive), 1 - likelihood, variance),
        ),
        SQUARED_ERROR: _GroupLosses(
            _find_squared_error_moments(1 - likelihood, variance), _find_squared_error_moments(likelihood, variance)
        ),
    }
    return _name_moments(_average_groups(binned, keys, (ACTUAL, CALIBRATION_BIN), amounts).add(columns), losses)


def _find_log_loss_moments(mean_loss: Expr, likelihood: Expr, variance: Expr) -> _Moments:
    """From the mean loss, and the mean and the variance of the probability that was given to the label.

    The mean loss exceeds the loss of the mean probability by a gap that grows with their spread. As much of it as the
    variance can explain is read as a gamma distribution's. The rest must come from probabilities of about 0.
    """
    likelihood = greatest(likelihood, SMALLEST_LIKELIHOOD)
    gap = greatest(mean_loss + likelihood.ln(), 0.0)
    smooth_gap = least(gap, variance / likelihood.squared())
    to_largest = greatest(_LARGEST_LOSS - mean_loss, 0.0)
    from_zeros = (gap - smooth_gap) * to_largest
    return _Moments(mean_loss, smooth_gap * (2 + smooth_gap) + from_zeros, from_zeros * to_largest)


def _find_squared_error_moments(error: Expr, variance: Expr) -> _Moments:
    """From the mean and the variance of the absolute error, which is taken to have a beta distribution."""
    mean_square = error.squared() + variance
    spread = least((variance / (error * (1 - error))).coalesce(0.0), 1.0)
    mean_fourth = mean_square
    for power in (2, 3):
        mean_fourth *= (error * (1 - spread) + power * spread) / (1 + (power - 1) * spread)
    return _Moments(mean_square, greatest(mean_fourth - mean_square.squared(), 0.0))


# A score for each class


def _describe_class_groups(binned: Query, keys: Sequence[str]) -> tuple[Query, dict[str, _GroupLosses]]:
    """The groups are by label, its rank, and the highest score's bin. An unseen row has the wrong class on top."""
    amounts = (SCORE_SUM, CLASS_LOSS, CLASS_ERROR)
    highest, loss, error = map(column, amounts)
    rank = column(TRUE_CLASS_RANK).cast("float64")
    remainder = greatest(1 - highest, SMALLEST_LIKELIHOOD)
    # The most that the true class can have had at its rank. Losses above that one's are taken to be exponential.
    ceiling = when(rank > 1, least(highest, remainder / (rank - 1)), highest)
    gap = greatest(loss + ceiling.ln(), 0.0)
    loss_variance = gap * least(gap, greatest(_LARGEST_LOSS - loss, 0.0))
    # Twice the true class's score comes off the squared error, and it lies anywhere from 0 to that ceiling.
    error_variance = when(rank > 1, ceiling.squared() / 3, 0.0)
    losses = {
        LOG_LOSS: _GroupLosses(_Moments(loss, loss_variance), _Moments(-remainder.ln())),
        SQUARED_ERROR: _GroupLosses(_Moments(error, error_variance), _Moments(1 + highest.squared())),
    }
    groups = _average_groups(binned, keys, (LABEL, TRUE_CLASS_RANK, CALIBRATION_BIN), amounts)
    unseen = {_UNSEEN_COUNT.name: _UNSEEN_ROWS * _SHARE, _UNSEEN_UNIT.name: _UNIT}
    return _name_moments(groups.add(unseen), losses)
