"""Ranking metrics, computed from the counts at each threshold. Curves and threshold searches use the same table."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

from fourfold.formulas.binary import SQUARED_CELLS, remaining_weight, row_weight
from fourfold.formulas.columns import ACTUAL, CELLS, SCORE, SQUARED_WEIGHT
from fourfold.formulas.intervals import NO_INTERVAL, Interval
from fourfold.formulas.metric import Cells, Metric, MetricSpec, ThresholdCounts
from fourfold.formulas.operating_point_intervals import add_operating_point_interval, prepare_operating_point_sums
from fourfold.formulas.precision_intervals import PRECISION_VARIANCE, add_precision_interval, prepare_precision_sums
from fourfold.ir.expressions import Column, Expr, clip, column, sqrt, when
from fourfold.ir.queries import Query

THRESHOLD_COUNTS = ThresholdCounts()
# The squared weights at a score. These columns exist only with weights, and are used only for intervals.
POSITIVE_SQUARES = "ff_positive_squares"
NEGATIVE_SQUARES = "ff_negative_squares"
# The weight, and the squared weight, of the unlabelled rows at a score. These exist only where they are asked for.
UNLABELLED_WEIGHT = "ff_unlabelled_weight"
UNLABELLED_SQUARES = "ff_unlabelled_squares"
# What a row costs if it is on the wrong side of the threshold, times its weight. Then that of the positives at a score,
# and of the negatives. These exist only where a cost is a column.
ROW_COST = "ff_row_cost"
POSITIVE_COST = "ff_positive_cost"
NEGATIVE_COST = "ff_negative_cost"
# The weight of a slice's positives, by which classes are averaged.
SUPPORT = "ff_support"

_AUC = Column("ff_auc")
_AUC_VARIANCE = Column("ff_variance")


class ThresholdDetail(IntEnum):
    """At which of a slice's scores a calculation needs the threshold counts. An engine may give it more.

    AT_POSITIVES: The highest score, and those that a positive has. Ranking metrics need no others.
    AT_CORNERS: Also the first false positive, and the lowest of each run of scores that only negatives have, whose row
        holds all the run's negatives. These are the corners of the ROC curve, and every row is in them.
    AT_EVERY_SCORE: All.
    """

    AT_POSITIVES = 0
    AT_CORNERS = 1
    AT_EVERY_SCORE = 2

    def estimate_thresholds(self, rows: Any, positives: Any) -> Any:
        """About how many thresholds a slice has at most. It takes numbers or arrays of them."""
        if self is ThresholdDetail.AT_POSITIVES:
            return positives + 1
        if self is ThresholdDetail.AT_CORNERS:
            return 2 * positives + 3
        return rows


def choose_threshold_detail(metric_spec: MetricSpec) -> ThresholdDetail:
    """At which scores `compute_ranking_metrics` needs the counts."""
    return ThresholdDetail.AT_POSITIVES if metric_spec.z is None else ThresholdDetail.AT_CORNERS


def count_at_thresholds(scored: Query, keys: Sequence[str], *, with_unlabelled: bool = False) -> Query:
    """Compute the `ThresholdCounts` of each slice, from a tally by score.

    `with_unlabelled` adds the scores of unlabelled rows, and UNLABELLED_WEIGHT.
    """
    counts = THRESHOLD_COUNTS
    actual, score = column(ACTUAL), column(SCORE)
    weight = row_weight(scored)
    sums = {counts.positives.name: weight.sum(actual), counts.negatives.name: weight.sum(~actual)}
    if SQUARED_WEIGHT in scored.names:
        sums[POSITIVE_SQUARES] = column(SQUARED_WEIGHT).sum(actual)
        sums[NEGATIVE_SQUARES] = column(SQUARED_WEIGHT).sum(~actual)
    if ROW_COST in scored.names:
        sums[POSITIVE_COST] = column(ROW_COST).sum(actual)
        sums[NEGATIVE_COST] = column(ROW_COST).sum(~actual)
    is_counted = actual.is_not_null() & score.is_not_null()
    if with_unlabelled:
        is_counted = score.is_not_null()
        sums[UNLABELLED_WEIGHT] = weight.sum(actual.is_null())
        if SQUARED_WEIGHT in scored.names:
            sums[UNLABELLED_SQUARES] = column(SQUARED_WEIGHT).sum(actual.is_null())
    at_score = scored.where(is_counted).group([*keys, SCORE], sums)
    cumulative = {
        counts.tp.name: counts.positives.cumsum_over(keys, score),
        counts.fp.name: counts.negatives.cumsum_over(keys, score),
        counts.all_positives.name: counts.positives.sum_over(keys),
        counts.all_negatives.name: counts.negatives.sum_over(keys),
    }
    return at_score.with_title("scores").add(cumulative).with_title("threshold_counts")


def cells_at_thresholds(threshold_counts: Query, keys: Sequence[str], *, weighted: bool) -> Query:
    """Compute the four cells with each distinct score as the threshold."""
    counts = THRESHOLD_COUNTS
    query = threshold_counts
    if weighted:
        cells = _cells_from_cumulative_weights(counts.tp, counts.fp, keys)
    else:
        cells = Cells(counts.tp, counts.fp, counts.all_negatives - counts.fp, counts.all_positives - counts.tp)
        cells = Cells(*(cell.cast("integer") for cell in cells))
    columns = dict(zip(CELLS, cells, strict=True))
    if POSITIVE_SQUARES in query.names:
        cumulative_squares = {
            SQUARED_CELLS.tp.name: column(POSITIVE_SQUARES).cumsum_over(keys, column(SCORE)),
            SQUARED_CELLS.fp.name: column(NEGATIVE_SQUARES).cumsum_over(keys, column(SCORE)),
        }
        query = query.add(cumulative_squares)
        squares = _cells_from_cumulative_weights(SQUARED_CELLS.tp, SQUARED_CELLS.fp, keys)
        columns |= {cell.name: square for cell, square in zip(SQUARED_CELLS, squares, strict=True)}
    kept = [
        name for name in (UNLABELLED_WEIGHT, UNLABELLED_SQUARES, POSITIVE_COST, NEGATIVE_COST) if name in query.names
    ]
    return query.select([*keys, SCORE, *kept], columns).with_title("cells")


def _cells_from_cumulative_weights(tp: Expr, fp: Expr, keys: Sequence[str]) -> Cells:
    def weight_below(cumulative: Expr) -> Expr:
        # The total is the cumulative sum's last value. A separate sum would be rounded differently.
        total = cumulative.max_over(keys)
        return remaining_weight(total - cumulative, total)

    return Cells(tp=tp, fp=fp, tn=weight_below(fp), fn=weight_below(tp))


def compute_ranking_metrics(
    threshold_counts: Query, keys: Sequence[str], metric_spec: MetricSpec, *, binned: bool = False
) -> Query:
    """Compute a row per slice that has scores. If the scores are `binned`, add each metric's bounds."""
    metrics = metric_spec.filter_family("ranking")
    values = {metric.name: metric.formula(THRESHOLD_COUNTS) for metric in metrics}
    values[SUPPORT] = THRESHOLD_COUNTS.all_positives.max()
    for metric in metrics:
        if binned and metric.bounds is not None:
            values[f"{metric.name}_min"], values[f"{metric.name}_max"] = metric.bounds(THRESHOLD_COUNTS)
    if metric_spec.z is None:
        return threshold_counts.group(keys, values).with_title("ranking")
    return _compute_with_intervals(threshold_counts, keys, metrics, values, metric_spec.z, binned=binned)


def _compute_with_intervals(
    threshold_counts: Query,
    keys: Sequence[str],
    metrics: Sequence[Metric],
    values: Mapping[str, Expr],
    z: float,
    *,
    binned: bool,
) -> Query:
    """Compute the aggregates `values` for each slice, and beside them each metric's interval, by its own method."""
    query, sums = threshold_counts, dict(values)
    if any(metric.has_delong_interval for metric in metrics):
        query = _add_auc(query, keys)
        sums[_AUC_VARIANCE.name] = _delong_variance(query)
    if any(metric.has_precision_interval for metric in metrics):
        query, precision_sums = prepare_precision_sums(query, keys, *_get_squares(query), z)
        sums |= precision_sums
    if points := [metric for metric in metrics if metric.operating_point]:
        query, point_sums = prepare_operating_point_sums(query, keys, points, _get_squares(query), z, binned=binned)
        sums |= point_sums

    slices: Query = query.group(keys, sums)
    for metric in metrics:
        if metric.has_precision_interval:
            slices = add_precision_interval(slices, metric.name, z)
        elif metric.operating_point:
            slices = add_operating_point_interval(slices, metric, z)
        else:
            slices = slices.add(_delong_interval(metric, z).to_columns(metric.name))
    kept = [*values, *(name for metric in metrics for name in Interval.column_names(metric.name))]
    if PRECISION_VARIANCE.name in sums:
        kept.append(PRECISION_VARIANCE.name)  # A paired comparison reads it.
    return slices.select([*keys, *kept]).with_title("ranking")


def _get_squares(threshold_counts: Query) -> tuple[Expr, Expr]:
    """The squared weights of the positives at a score, and of the negatives."""
    if POSITIVE_SQUARES in threshold_counts.names:
        return column(POSITIVE_SQUARES), column(NEGATIVE_SQUARES)
    return THRESHOLD_COUNTS.positives, THRESHOLD_COUNTS.negatives


def _add_auc(threshold_counts: Query, keys: Sequence[str]) -> Query:
    """Add the slice's ROC AUC to each of its rows. It is the mean placement value."""
    counts = THRESHOLD_COUNTS
    auc = (counts.positives * counts.positive_placement).sum_over(keys) / counts.all_positives
    return threshold_counts.add({_AUC.name: auc}).with_title("with_auc")


def _delong_variance(with_auc: Query) -> Expr:
    """DeLong's variance of ROC AUC: the variance of the mean placement value, summed over the two classes."""
    counts = THRESHOLD_COUNTS

    def class_variance(placement: Expr, squares: Expr, class_weight: Expr) -> Expr:
        squared_deviations = (squares * (placement - _AUC).squared()).sum()
        return variance_of_mean(squared_deviations, class_weight.max(), squares.sum())

    positive_squares, negative_squares = _get_squares(with_auc)
    of_positives = class_variance(counts.positive_placement, positive_squares, counts.all_positives)
    of_negatives = class_variance(counts.negative_placement, negative_squares, counts.all_negatives)
    return of_positives + of_negatives


def variance_of_mean(squared_deviations: Expr, weight: Expr, squared_weight: Expr) -> Expr:
    """The variance of a weighted mean, or null for a single row. The arguments are sums over the rows.

    Each squared deviation is multiplied by its row's squared weight. With no weights, the divisor is n (n - 1).
    """
    divisor = weight.squared() - squared_weight
    return when(divisor > 1e-9 * squared_weight, squared_deviations / divisor)


def _delong_interval(metric: Metric, z: float) -> Interval:
    if not metric.has_delong_interval:
        return NO_INTERVAL
    # With no variance at all, as under a perfect ranking, DeLong's interval would claim certainty.
    auc_margin = when(_AUC_VARIANCE > 1e-24, z * sqrt(_AUC_VARIANCE))
    low, high = metric.range
    margin = (high - low) * auc_margin
    value = column(metric.name)
    return Interval(clip(value - margin, low, high), clip(value + margin, low, high))
