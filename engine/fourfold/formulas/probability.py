"""Metrics that read a score as a probability, computed from sums per calibration bin, and top-k accuracy."""

import math
import sys
from collections.abc import Sequence

from fourfold.formulas.binary import count_log_rows, row_weight
from fourfold.formulas.columns import (
    ACTUAL,
    CALIBRATION_BIN,
    CLASS_ERROR,
    CLASS_LOSS,
    LABEL,
    LOSS_IF_NEGATIVE,
    LOSS_IF_POSITIVE,
    NOT_A_PROBABILITY,
    ROWS,
    SCORE_SQUARES,
    SCORE_SUM,
    SQUARED_WEIGHT,
    TRUE_CLASS_RANK,
)
from fourfold.formulas.intervals import (
    NO_INTERVAL,
    add_share_margins,
    interval_from_margins,
    wilson_interval,
)
from fourfold.formulas.metric import CalibrationBins, Metric, MetricSpec
from fourfold.ir.expressions import DataType, Expr, case, column, greatest, least, to_float32, when
from fourfold.ir.queries import Query

CALIBRATION_BINS = CalibrationBins()


# A score that passes 0 or 1 by no more than 1e-4 is a probability with a rounding error. The rest is for float32.
_ROUNDING_ERROR = 1.001e-4
LOWEST_PROBABILITY, HIGHEST_PROBABILITY = -_ROUNDING_ERROR, 1 + _ROUNDING_ERROR
SMALLEST_LIKELIHOOD = sys.float_info.epsilon


def is_probability(score: Expr) -> Expr:
    return (score >= LOWEST_PROBABILITY) & (score <= HIGHEST_PROBABILITY)


def clip_probability(score: Expr) -> Expr:
    """A float64 score without its rounding error."""
    return case((score > 1, 1.0), (score < 0, 0.0), otherwise=score)


def log_loss_term(probability: Expr) -> Expr:
    """A row's log loss. As in scikit-learn it is capped at about 36, so one confident error leaves a finite mean."""
    return when(probability.is_not_null(), -greatest(probability, SMALLEST_LIKELIHOOD).ln())


def score_terms(score: Expr) -> dict[str, Expr]:
    """What a row adds to the sums behind the probability metrics, whichever class turns out to be positive."""
    probability = when(is_probability(score), clip_probability(score.cast("float64")), 0.0)
    return {
        SCORE_SUM: probability,
        SCORE_SQUARES: probability.squared(),
        LOSS_IF_POSITIVE: log_loss_term(probability),
        LOSS_IF_NEGATIVE: log_loss_term(1 - probability),
    }


def calibration_bin(score: Expr, dtype: DataType, bins: int) -> Expr:
    """The calibration bin of a score. Bins are closed on the right, at edges rounded to the score's own float type."""
    nearest_edge_index = (score.cast("float64") * float(bins) + 0.5).floor()
    nearest_edge = nearest_edge_index / float(bins)
    if dtype == "float32":
        nearest_edge = nearest_edge.cast(dtype)
    bin_index = least(greatest(nearest_edge_index - when(score > nearest_edge, 0.0, 1.0), 0.0), bins - 1.0)
    return case((is_probability(score), bin_index), (score.is_not_null(), float(NOT_A_PROBABILITY))).cast("integer")


def search_calibration_bin(score: Expr, dtype: DataType, bins: int) -> Expr:
    """`calibration_bin` as a search among the edges, which SQL cannot do and the kernel does fastest."""
    edges = (to_float32(index / bins) if dtype == "float32" else index / bins for index in range(1, bins))
    bin_index = score.cast("float64").bin_index(tuple(math.nextafter(edge, math.inf) for edge in edges))
    inside = bin_index.cast("integer") if bins > 1 else 0
    return case((is_probability(score), inside), (score.is_not_null(), NOT_A_PROBABILITY)).cast("integer")


def sum_calibration_bins(binned: Query, keys: Sequence[str]) -> Query:
    """Sum a tally to a row per slice and calibration bin, with those of the `CalibrationBins` that it can give."""
    bins = CALIBRATION_BINS
    actual, score_sum = column(ACTUAL), column(SCORE_SUM)
    weight = row_weight(binned)
    sums = {
        ROWS: count_log_rows(),
        bins.weight.name: weight.sum(),
        bins.positives.name: weight.sum(actual),
        bins.score.name: score_sum.sum(),
    }
    if CLASS_LOSS in binned.names:
        sums[bins.loss.name] = column(CLASS_LOSS).sum()
        sums[bins.squared_error.name] = column(CLASS_ERROR).sum()
    if LOSS_IF_POSITIVE in binned.names:
        sums[bins.loss.name] = when(actual, column(LOSS_IF_POSITIVE), column(LOSS_IF_NEGATIVE)).sum()
        # A negative's squared error is p^2, and a positive's is p^2 + 1 - 2p.
        squared_error = column(SCORE_SQUARES) + when(actual, weight - 2 * score_sum, 0.0)
        sums[bins.squared_error.name] = greatest(squared_error, 0.0).sum()
    scored = binned.where(actual.is_not_null() & column(CALIBRATION_BIN).is_not_null())
    return scored.group([*keys, CALIBRATION_BIN], sums).with_title("calibration_bins")


def compute_probability_metrics(binned: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """Compute a row per slice from a tally by calibration bin. The ends of a metric that has no interval are null."""
    metrics = metric_spec.filter_family("probability")
    values = {metric.name: metric.formula(CALIBRATION_BINS) for metric in metrics}
    intervals: dict[str, Expr] = {}
    for metric in metrics:
        if metric_spec.z is not None and not metric.has_interval:
            intervals |= NO_INTERVAL.to_columns(metric.name)
    return sum_calibration_bins(binned, keys).group(keys, values).with_title("probabilities").add(intervals)


class _TopKSums:
    """The columns behind one top-k accuracy: the weights and squared weights of its hits and of all rows."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._names = [f"ff_{metric.name}_{index}" for index in range(4)]
        self.hits, self.total, self.squared_hits, self.squared_total = map(column, self._names)

    def aggregates(self, ranked: Query) -> dict[str, Expr]:
        # The metric's formula is the weight of the hits over the total weight.
        sums = list(self._metric.formula(row_weight(ranked)).args)
        if SQUARED_WEIGHT in ranked.names:
            sums += self._metric.formula(column(SQUARED_WEIGHT)).args
        return dict(zip(self._names, sums, strict=False))


def compute_top_k_metrics(ranked: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """Compute top-k accuracy for each slice, from a tally by the rank of the true class."""
    metrics, z = metric_spec.filter_family("top"), metric_spec.z
    aggregates: dict[str, Expr] = {}
    for metric in metrics:
        aggregates |= _TopKSums(metric).aggregates(ranked)
    scored = ranked.where(column(LABEL).is_not_null() & column(TRUE_CLASS_RANK).is_not_null())
    query: Query = scored.group(keys, aggregates)

    columns = {}
    for metric in metrics:
        sums = _TopKSums(metric)
        value = sums.hits / sums.total
        columns[metric.name] = value
        if z is None:
            continue
        if SQUARED_WEIGHT in ranked.names:
            squares = (sums.squared_hits, sums.squared_total)
            query = add_share_margins(query, metric.name, (sums.hits, sums.total), squares, z)
            interval = interval_from_margins(value, metric.name, metric.range)
        else:
            interval = wilson_interval(sums.hits, sums.total, z)
        columns |= interval.to_columns(metric.name)
    return query.select(keys, columns).with_title("top_k")
