"""Paired comparison of two models on the same rows: the cell rule on their joint cells, and paired rankings."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from fourfold.formulas.binary import SQUARED_CELLS, cells_with_variance, count_log_rows, row_squared_weight, row_weight
from fourfold.formulas.columns import ACTUAL, CELLS, FLAGGED, SCORE, SQUARED_WEIGHT
from fourfold.formulas.intervals import CellFormula, Interval, WeightedCell, add_margins
from fourfold.formulas.metric import Cells, Metric, MetricSpec
from fourfold.formulas.precision_intervals import (
    NEGATIVE_INFLUENCE,
    POSITIVE_INFLUENCE,
    PRECISION_VARIANCE,
    add_precision_influence,
)
from fourfold.formulas.ranking import THRESHOLD_COUNTS, compute_ranking_metrics, count_at_thresholds, variance_of_mean
from fourfold.ir.expressions import Column, Expr, all_of, clip, column, least, sqrt, sum_of, when
from fourfold.ir.queries import Query

# The baseline's columns. The candidate's are PREDICTED, FLAGGED, HAS_PREDICTION and SCORE.
BASELINE_PREDICTED = "ff_old_predicted"
BASELINE_FLAGGED = "ff_old_flagged"
BASELINE_HAS_PREDICTION = "ff_old_has_prediction"
BASELINE_SCORE = "ff_old_score"
# The number of rows that only the candidate predicts correctly, and that only the baseline does.
FIXED = "ff_fixed"
BROKE = "ff_broke"
# The variance of the difference between the two ROC AUCs.
VARIANCE = "ff_paired_variance"
# The variance of the difference between the two average precisions, and their correlation.
PRECISION_CHANGE_VARIANCE = "ff_precision_change_variance"
PRECISION_CORRELATION = "ff_precision_correlation"

_PLACEMENT_DIFFERENCE = Column("ff_placement_difference")


class PlacementMoments(NamedTuple):
    """Sums over the rows of one class, of the difference d between a row's placement values under the two scores."""

    weight: Column
    squared_weight: Column
    weighted_difference: Column  # The sum of weight * d.
    first_moment: Column  # The sum of weight^2 * d.
    second_moment: Column  # The sum of weight^2 * d^2.


POSITIVE_MOMENTS = PlacementMoments(*(Column(f"ff_positive_{name}") for name in PlacementMoments._fields))
NEGATIVE_MOMENTS = PlacementMoments(*(Column(f"ff_negative_{name}") for name in PlacementMoments._fields))


class _JointCell(NamedTuple):
    """A cell of the 2 x 2 x 2 table of the label and the two predictions."""

    actual: bool
    candidate: bool
    baseline: bool

    def condition(self) -> Expr:
        actual, candidate, baseline = column(ACTUAL), column(FLAGGED), column(BASELINE_FLAGGED)
        return actual.eq(self.actual) & candidate.eq(self.candidate) & baseline.eq(self.baseline)


_JOINT_CELLS = [_JointCell(*values) for values in product((True, False), repeat=3)]
_JOINT_WEIGHTS = [Column(f"ff_joint_weight_{index}") for index in range(len(_JOINT_CELLS))]
_JOINT_SQUARES = [Column(f"ff_joint_squares_{index}") for index in range(len(_JOINT_CELLS))]
# Whether each arm flags the rows of each joint cell.
_CANDIDATE_FLAGS = [cell.candidate for cell in _JOINT_CELLS]
_BASELINE_FLAGS = [cell.baseline for cell in _JOINT_CELLS]


def compute_paired_margins(pairs: Query, keys: Sequence[str], metrics: Sequence[Metric], z: float) -> Query:
    """Compute a row per slice: FIXED, BROKE, the candidate's cells, and the margins of each count metric's change."""
    table = _sum_joint_cells(pairs, keys)
    tp, fp, _, _ = cells_with_variance(table, Cells.named())
    weighted_cells = [
        WeightedCell(weight, squares, tp.unit if cell.actual else fp.unit)
        for cell, weight, squares in zip(_JOINT_CELLS, _JOINT_WEIGHTS, _JOINT_SQUARES, strict=True)
    ]
    return add_margins(table, weighted_cells, {metric.name: _metric_change(metric) for metric in metrics}, z)


def _sum_joint_cells(pairs: Query, keys: Sequence[str]) -> Query:
    sums = {}
    for cell, weight, squares in zip(_JOINT_CELLS, _JOINT_WEIGHTS, _JOINT_SQUARES, strict=True):
        sums[weight.name] = row_weight(pairs).sum(cell.condition())
        sums[squares.name] = row_squared_weight(pairs).sum(cell.condition())
    actual, candidate, baseline = column(ACTUAL), column(FLAGGED), column(BASELINE_FLAGGED)
    sums[FIXED] = count_log_rows(candidate.eq(actual) & baseline.ne(actual))
    sums[BROKE] = count_log_rows(candidate.ne(actual) & baseline.eq(actual))

    candidate_cells = dict(zip(CELLS, _arm_cells(_JOINT_WEIGHTS, _CANDIDATE_FLAGS), strict=True))
    if SQUARED_WEIGHT in pairs.names:
        candidate_squares = _arm_cells(_JOINT_SQUARES, _CANDIDATE_FLAGS)
        candidate_cells |= {cell.name: total for cell, total in zip(SQUARED_CELLS, candidate_squares, strict=True)}
    return pairs.group(keys, sums).add(candidate_cells).with_title("joint_cells")


def _arm_cells(joint_amounts: Sequence[Expr], flags: Sequence[bool]) -> Cells:
    """One arm's four cells. Each is the sum of two joint cells."""

    def total(actual: bool, flagged: bool) -> Expr:
        return sum_of(
            amount
            for amount, cell, flag in zip(joint_amounts, _JOINT_CELLS, flags, strict=True)
            if cell.actual == actual and flag == flagged
        )

    return Cells(tp=total(True, True), fp=total(False, True), tn=total(False, False), fn=total(True, False))


def _metric_change(metric: Metric) -> CellFormula:
    def change(joint_weights: Sequence[Expr]) -> Expr:
        candidate = metric.compute_value(_arm_cells(joint_weights, _CANDIDATE_FLAGS))
        baseline = metric.compute_value(_arm_cells(joint_weights, _BASELINE_FLAGS))
        return candidate - baseline

    return change


def baseline_column(metric: Metric) -> str:
    """The name of the column in which a paired calculation leaves the baseline's value."""
    return name_for_baseline(metric.name)


def name_for_baseline(name: str) -> str:
    return f"ff_old_{name}"


def compute_paired_ranking(pairs: Query, keys: Sequence[str], metric_spec: MetricSpec) -> Query:
    """Compute a row per slice: each ranking metric of both scores, on the rows that have both, and VARIANCE.

    Average precision also has each model's interval, and PRECISION_CORRELATION.
    """
    actual = column(ACTUAL)
    scored = keep_scored_pairs(pairs)
    candidate_counts = count_at_thresholds(scored, keys)
    baseline_counts = count_at_thresholds(scored.add({SCORE: column(BASELINE_SCORE)}), keys)
    with_influence = needs_precision_influence(metric_spec)

    placed = _join_placements(scored, candidate_counts, keys, SCORE, with_influence=with_influence)
    placed = _join_placements(placed, baseline_counts, keys, BASELINE_SCORE, with_influence=with_influence)
    differences = placed.add({_PLACEMENT_DIFFERENCE.name: _subtract_models("placement")})
    sums = _sum_moments(scored, actual, POSITIVE_MOMENTS) | _sum_moments(scored, ~actual, NEGATIVE_MOMENTS)
    if with_influence:
        sums[PRECISION_CHANGE_VARIANCE] = (row_squared_weight(scored) * _subtract_models("influence").squared()).sum()
    moments = differences.with_title("placement_differences").group(keys, sums)
    return reduce_paired_ranking(metric_spec, candidate_counts, baseline_counts, moments, keys)


def keep_scored_pairs(pairs: Query) -> Query:
    """Keep the pairs that have a label and both scores."""
    return pairs.where(all_of(column(name).is_not_null() for name in (ACTUAL, SCORE, BASELINE_SCORE)))


def needs_precision_influence(metric_spec: MetricSpec) -> bool:
    return any(metric.has_precision_interval for metric in metric_spec.metrics)


def needs_corners(metric_spec: MetricSpec) -> bool:
    """Whether a paired ranking needs each model's counts AT_CORNERS, for that model's own intervals."""
    return any(metric.has_interval_from_corners for metric in metric_spec.metrics)


def reduce_paired_ranking(
    metric_spec: MetricSpec, candidate_counts: Query, baseline_counts: Query, moments: Query, keys: Sequence[str]
) -> Query:
    """The last step of `compute_paired_ranking`, which needs no rows.

    `moments` has each slice's `PlacementMoments`. For average precision it has PRECISION_CHANGE_VARIANCE too.
    `needs_corners` says how detailed the counts must be.
    """
    metrics = metric_spec.filter_family("ranking")
    with_influence = needs_precision_influence(metric_spec)
    own_spec = MetricSpec(metrics, metric_spec.z if needs_corners(metric_spec) else None)
    candidate = compute_ranking_metrics(candidate_counts, keys, own_spec)
    baseline = compute_ranking_metrics(baseline_counts, keys, own_spec)

    names = [name for metric in metrics for name in list_paired_columns(metric)]
    baseline_columns = {name_for_baseline(name): column(name) for name in names}
    variances = {VARIANCE: _class_variance(POSITIVE_MOMENTS) + _class_variance(NEGATIVE_MOMENTS)}
    if with_influence:
        baseline_variance = Column(name_for_baseline(PRECISION_VARIANCE.name))
        baseline_columns[baseline_variance.name] = PRECISION_VARIANCE
        covariance = (PRECISION_VARIANCE + baseline_variance - column(PRECISION_CHANGE_VARIANCE)) / 2
        has_variances = least(PRECISION_VARIANCE, baseline_variance) > 1e-24
        correlation = when(has_variances, covariance / sqrt(PRECISION_VARIANCE * baseline_variance))
        variances[PRECISION_CORRELATION] = clip(correlation, -1.0, 1.0)
    both = moments.join(candidate, keys).join(baseline.select(keys, baseline_columns), keys)
    return both.select([*keys, *names, *map(name_for_baseline, names)], variances)


def list_paired_columns(metric: Metric) -> list[str]:
    """The columns that a paired ranking has for each model."""
    return [metric.name, *Interval.column_names(metric.name)] if metric.has_interval_from_corners else [metric.name]


def _join_placements(
    rows: Query, threshold_counts: Query, keys: Sequence[str], score: str, *, with_influence: bool
) -> Query:
    """Give each row the placement values, and any influence, that its `score` has for a positive and for a negative."""
    figures = {
        score: column(SCORE),
        f"{score}_placement_if_positive": THRESHOLD_COUNTS.positive_placement,
        f"{score}_placement_if_negative": THRESHOLD_COUNTS.negative_placement,
    }
    if with_influence:
        threshold_counts = add_precision_influence(threshold_counts, keys)
        figures[f"{score}_influence_if_positive"] = POSITIVE_INFLUENCE
        figures[f"{score}_influence_if_negative"] = NEGATIVE_INFLUENCE
    return rows.join(threshold_counts.select(keys, figures).with_title("placements"), [*keys, score], "inner")


def _subtract_models(figure: str) -> Expr:
    """A row's "placement" or "influence" under the candidate, less that under the baseline."""
    candidate, baseline = (
        when(column(ACTUAL), column(f"{score}_{figure}_if_positive"), column(f"{score}_{figure}_if_negative"))
        for score in (SCORE, BASELINE_SCORE)
    )
    return candidate - baseline


def _sum_moments(scored: Query, is_in_class: Expr, moments: PlacementMoments) -> dict[str, Expr]:
    difference = _PLACEMENT_DIFFERENCE
    weight, squares = row_weight(scored), row_squared_weight(scored)
    terms = (weight, squares, weight * difference, squares * difference, squares * difference.squared())
    return {moment.name: term.sum(is_in_class) for moment, term in zip(moments, terms, strict=True)}


def _class_variance(moments: PlacementMoments) -> Expr:
    """The variance of the mean difference in placement values, over the rows of one class."""
    weight, squared_weight, weighted_difference, first_moment, second_moment = moments
    mean = weighted_difference / weight
    squared_deviations = second_moment - 2 * mean * first_moment + mean.squared() * squared_weight
    # For a constant difference, the subtraction leaves only rounding error.
    squared_deviations = when(squared_deviations > 1e-12 * second_moment, squared_deviations, 0.0)
    return variance_of_mean(squared_deviations, weight, squared_weight)
