"""The changes between two models on the same rows. Most of the noise is shared, so the intervals are far narrower.

Count metrics take the cell rule on the eight joint cells, which for accuracy is close to McNemar's test. ROC AUC takes
DeLong's test for correlated curves, average precision its two intervals and their correlation, and a mean score or loss
the variance of the rows' differences. Where none applies, the wider interval of independent samples stands.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from fourfold.analysis.comparison.arms import BASELINE_ARM
from fourfold.analysis.comparison.binarize import (
    BinaryCells,
    express_accuracy_as_recall,
    express_as_recall,
    flag_correct_predictions,
)
from fourfold.analysis.comparison.estimates import (
    CHANGE_MARGIN_HIGH,
    CHANGE_MARGIN_LOW,
    EFFECTIVE_NEGATIVES,
    EFFECTIVE_POSITIVES,
    METRIC,
    check_keys_are_not_reserved,
    compute_estimates,
    list_slice_columns,
    select_label_free_estimates,
    set_auc_margins,
    subtract_estimates,
    unpivot_evaluation,
)
from fourfold.analysis.comparison.pairs import PARTNER_ARM, Pairs
from fourfold.analysis.load_counts import SlicedCounts, stack_groupings
from fourfold.analysis.tally_checks import not_probabilities_error, score_range_error
from fourfold.binding.labels import THRESHOLD_CLASSES
from fourfold.binding.task import Binary
from fourfold.counts.spec import KEPT_CALIBRATION_BINS, CountSpec
from fourfold.engines.pair_join import ARM
from fourfold.errors import FourfoldError
from fourfold.formulas.binary import sum_cells
from fourfold.formulas.columns import (
    CALIBRATION_BIN,
    FLAGGED,
    HAS_PREDICTION,
    NOT_A_PROBABILITY,
    PREDICTED,
    SCORE,
    SCORE_OUT_OF_RANGE,
)
from fourfold.formulas.intervals import NO_INTERVAL, margin_high, margin_low
from fourfold.formulas.label_free import compute_paired_score_metrics, counted_rows
from fourfold.formulas.loss_intervals import compute_probabilities_with_intervals
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.formulas.paired_intervals import (
    BASELINE_FLAGGED,
    BASELINE_HAS_PREDICTION,
    BASELINE_PREDICTED,
    BASELINE_SCORE,
    BROKE,
    FIXED,
    PRECISION_CORRELATION,
    VARIANCE,
    baseline_column,
    compute_paired_margins,
    list_paired_columns,
    name_for_baseline,
)
from fourfold.formulas.paired_losses import compute_paired_loss_margins, select_calibration_bins, sum_paired_losses
from fourfold.front_end import format_option
from fourfold.ir.expressions import column
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, cols, from_frame, join_nulls_equal, to_polars_expr
from fourfold.notes import note
from fourfold.phrases import pluralize

# With fewer rows of either class, the paired variance of a ranking or a loss is too often far too small.
_MIN_CLASS_ROWS = 20

_PAIRED_MARGIN_LOW = "ff_paired_margin_low"
_PAIRED_MARGIN_HIGH = "ff_paired_margin_high"


class _JointCellResults(NamedTuple):
    # A table of paired margins for each metric that has them.
    margins: list[pl.DataFrame]
    # FIXED and BROKE for each slice and candidate.
    fixed_and_broke: pl.DataFrame


def compute_paired_changes(pairs: Pairs, counts: SlicedCounts, metric_spec: MetricSpec) -> pl.DataFrame:
    """Compute a table of changes that also has FIXED and BROKE. `counts` holds `pairs.count_each_model()`."""
    check_keys_are_not_reserved(counts, metric_spec)
    z = metric_spec.z
    assert z is not None
    count_metrics = metric_spec.filter_family("count", "prediction")
    ranking_metrics = metric_spec.filter_family("ranking")

    estimates = []
    if count_metrics:
        estimates.append(compute_estimates(counts, replace(metric_spec, metrics=count_metrics)))
    margins, fixed_and_broke = _apply_cell_rule(replace(counts, tally=pairs.joint), count_metrics, z)
    if ranking_metrics:
        ranking = _rank_pairs(pairs, counts, metric_spec)
        estimates += _estimate_ranking_metrics(ranking, counts, metric_spec, z)
        margins += _compute_ranking_margins(ranking, counts.ids, ranking_metrics, z)

    if losses := metric_spec.mean_losses:
        sums = _sum_losses(pairs, counts, losses)
        estimates.append(_estimate_losses(sums, counts, metric_spec.with_metrics(losses)))
        loss_margins = collect(compute_paired_loss_margins(from_frame(sums), counts.ids, losses, z))
        margins += [_select_own_margins(loss_margins, counts.ids, metric) for metric in losses]

    if metric_spec.filter_family("score"):
        means = _average_pairs(pairs, counts, metric_spec)
        for metric in metric_spec.filter_family("score"):
            margins.append(_select_own_margins(means, counts.ids, metric))
            baseline = means.with_columns(PARTNER_ARM, pl.col(baseline_column(metric)).alias(metric.name))
            estimates.append(select_label_free_estimates(pl.concat([means, baseline]), counts.ids, metric))

    both_arms = pl.concat(estimates)
    baselines = both_arms.filter(pl.col(ARM) <= BASELINE_ARM).with_columns(PARTNER_ARM)
    candidates = both_arms.filter(pl.col(ARM) > BASELINE_ARM)
    changes = subtract_estimates(baselines, candidates, [*list_slice_columns(counts, metric_spec), ARM])
    if margins:
        changes = _use_paired_margins(changes, pl.concat(margins), counts.ids, (*ranking_metrics, *losses))
    return join_nulls_equal(changes, fixed_and_broke, counts.ids)


def _use_paired_margins(
    changes: pl.DataFrame, margins: pl.DataFrame, ids: Sequence[str], score_metrics: Sequence[Metric]
) -> pl.DataFrame:
    """Replace the independent margins by the paired ones, wherever those exist and can be trusted."""
    is_of_scores = pl.col(METRIC).is_in([metric.name for metric in score_metrics])
    rarer_class = pl.min_horizontal(EFFECTIVE_POSITIVES, EFFECTIVE_NEGATIVES).round()
    has_too_few_rows = is_of_scores & (rarer_class < _MIN_CLASS_ROWS)

    def margin(independent: str, paired: str) -> pl.Expr:
        is_kept = has_too_few_rows | pl.col(independent).is_null()
        return pl.when(is_kept).then(independent).otherwise(pl.coalesce(paired, independent))

    return join_nulls_equal(changes, margins, [*ids, METRIC]).with_columns(
        margin(CHANGE_MARGIN_LOW, _PAIRED_MARGIN_LOW), margin(CHANGE_MARGIN_HIGH, _PAIRED_MARGIN_HIGH)
    )


def _select_margins(
    table: pl.DataFrame, ids: Sequence[str], metric: Metric, low: pl.Expr, high: pl.Expr
) -> pl.DataFrame:
    return table.select(
        *cols(ids), pl.lit(metric.name).alias(METRIC), low.alias(_PAIRED_MARGIN_LOW), high.alias(_PAIRED_MARGIN_HIGH)
    )


def _select_own_margins(table: pl.DataFrame, ids: Sequence[str], metric: Metric) -> pl.DataFrame:
    """`_select_margins` of a table that has the metric's `margin_low` and `margin_high`."""
    low, high = (to_polars_expr(margin(metric.name)) for margin in (margin_low, margin_high))
    return _select_margins(table, ids, metric, low, high)


def _check_has_one_score(spec: CountSpec, metric: Metric) -> None:
    if not isinstance(spec.task, Binary):
        raise FourfoldError(
            f"On the same rows, {metric.name} takes one score of each model, and no {format_option('average')}. Name "
            f"just one with {format_option('score')}, or leave out {format_option('pair_by')}.",
            option="score",
        )


# Count metrics


def _apply_cell_rule(joint: SlicedCounts, metrics: Sequence[Metric], z: float) -> _JointCellResults:
    task = joint.tally.spec.task
    coverages = [metric for metric in metrics if not metric.reads_flags]
    metrics = [metric for metric in metrics if metric.reads_flags]
    shares = []
    if isinstance(task, Binary):
        cells = joint.binarize("cells").add({BASELINE_FLAGGED: THRESHOLD_CLASSES.binarize(column(BASELINE_PREDICTED))})
        shares = [express_as_recall(cells, metric) for metric in metrics if not metric.needs_label]
        metrics = [metric for metric in metrics if metric.needs_label]
    else:
        predictions = {FLAGGED: PREDICTED, BASELINE_FLAGGED: BASELINE_PREDICTED}
        cells = flag_correct_predictions(joint.by_slice("cells"), predictions)
        as_recall = express_accuracy_as_recall(metrics, task)
        if len(as_recall) < len(metrics):
            note("Over classes or tags, only accuracy has a paired interval. The others are wider than needed.")
        metrics = as_recall

    has_predictions = {FLAGGED: column(HAS_PREDICTION), BASELINE_FLAGGED: column(BASELINE_HAS_PREDICTION)}
    shares += [express_as_recall(cells.add(has_predictions), metric) for metric in coverages]

    groups = [BinaryCells(cells, tuple(metrics)), *shares]
    tables = [collect(compute_paired_margins(group.rows, joint.ids, group.metrics, z)) for group in groups]
    margins = []
    for group, table in zip(groups, tables, strict=True):
        margins += [_select_own_margins(table, joint.ids, metric) for metric in group.metrics]
    return _JointCellResults(margins, tables[0].select(cols([*joint.ids, FIXED, BROKE])))


# Means of scores


def _average_pairs(pairs: Pairs, counts: SlicedCounts, metric_spec: MetricSpec) -> pl.DataFrame:
    """Read both scores of every pair, for `compute_paired_score_metrics` of each slice."""
    metric, spec = metric_spec.filter_family("score")[0], counts.tally.spec
    _check_has_one_score(spec, metric)
    tables = {
        name: pairs.join.run(partial(compute_paired_score_metrics, keys=keys, metric_spec=metric_spec), scores=True)
        for name, keys in counts.groupings.items()
    }
    first = next(iter(tables.values()))
    if first[SCORE_OUT_OF_RANGE].sum():
        raise score_range_error(metric, [*spec.scores, *filter(None, [pairs.join.against])])
    if left_out := pairs.joint.rows - int(first[counted_rows(metric).name].sum()):
        note(f"Of {pluralize(pairs.joint.rows, 'pair')}, {metric.name} leaves out the {left_out:,} that lack a score.")
    return stack_groupings(tables)


# Ranking metrics


def _rank_pairs(pairs: Pairs, counts: SlicedCounts, metric_spec: MetricSpec) -> pl.DataFrame:
    """Rank both scores exactly. Each slice gets the metrics of both, and the VARIANCE of the difference in AUC."""
    rankings = {name: pairs.join.rank(pairs.joint, keys, metric_spec) for name, keys in counts.groupings.items()}
    return stack_groupings(rankings)


def _estimate_ranking_metrics(
    ranking: pl.DataFrame, counts: SlicedCounts, metric_spec: MetricSpec, z: float
) -> list[pl.DataFrame]:
    """Estimate each model's ranking metrics. The paired ranking has no variance for one AUC, so that has Wilson's."""
    metrics = metric_spec.filter_family("ranking")
    ids = counts.ids
    names = [name for metric in metrics for name in list_paired_columns(metric)]
    candidates = ranking.select(*cols(ids), *names)
    baselines = ranking.select(*cols(ids), *(pl.col(name_for_baseline(name)).alias(name) for name in names))
    evaluation = _join_models_to_cells(candidates, baselines, counts)

    estimates = []
    for metric in metrics:
        ends = {} if metric.has_interval_from_corners else NO_INTERVAL.to_columns(metric.name)
        estimate = unpivot_evaluation(evaluation.add(ends), ids, replace(metric_spec, metrics=(metric,)))
        if metric.has_delong_interval:
            estimate = set_auc_margins(estimate, metric, z, delong_margin=pl.lit(None, pl.Float64))
        estimates.append(estimate)
    return estimates


def _join_models_to_cells(candidates: pl.DataFrame, baselines: pl.DataFrame, counts: SlicedCounts) -> Query:
    """Give each model's cells its own figures. Both tables have the candidates' ARM."""
    values = pl.concat([candidates, baselines.with_columns(PARTNER_ARM)])
    return sum_cells(counts.binarize("cells"), counts.ids).join(from_frame(values), counts.ids)


def _compute_ranking_margins(
    ranking: pl.DataFrame, ids: Sequence[str], metrics: Sequence[Metric], z: float
) -> list[pl.DataFrame]:
    # A variance of 0 would claim certainty, so it gives no margin.
    standard_error = pl.when(pl.col(VARIANCE) > 0).then(VARIANCE).sqrt()
    margins = []
    for metric in metrics:
        if metric.has_delong_interval:
            low, high = metric.range
            margin = z * (high - low) * standard_error
            margins.append(_select_margins(ranking, ids, metric, margin, margin))
        elif metric.has_precision_interval:
            margins.append(_select_margins(ranking, ids, metric, *_combine_correlated_margins(metric)))
        elif metric.operating_point:
            note(f"{metric.name} has no paired interval, so that of its change is wider than needed.")
    return margins


def _combine_correlated_margins(metric: Metric) -> tuple[pl.Expr, pl.Expr]:
    """Newcombe's method for pairs: as for independent samples, less what the two estimates' correlation explains."""
    value, low, high = map(pl.col, list_paired_columns(metric))
    old_value, old_low, old_high = (pl.col(name_for_baseline(name)) for name in list_paired_columns(metric))

    def combine(first: pl.Expr, second: pl.Expr) -> pl.Expr:
        return ((first - second) ** 2 + 2 * (1 - pl.col(PRECISION_CORRELATION)) * first * second).sqrt()

    return combine(value - low, old_high - old_value), combine(high - value, old_value - old_low)


# Log loss and the Brier score


def _sum_losses(pairs: Pairs, counts: SlicedCounts, metrics: Sequence[Metric]) -> pl.DataFrame:
    """Read the label and both scores of every pair, for `sum_paired_losses` of each slice."""
    spec = counts.tally.spec
    _check_has_one_score(spec, metrics[0])
    tables = {}
    for name, keys in counts.groupings.items():
        build_query = partial(sum_paired_losses, keys=keys, metrics=metrics, bin_count=KEPT_CALIBRATION_BINS)
        tables[name] = pairs.join.run_on_labels(build_query, pairs.joint.label_rule.labels)
    first = next(iter(tables.values()))
    for score, source in ((SCORE, spec.scores[0]), (BASELINE_SCORE, pairs.join.against or spec.scores[0])):
        bins = collect(select_calibration_bins(from_frame(first), (), score))[CALIBRATION_BIN]
        if NOT_A_PROBABILITY in bins:
            raise not_probabilities_error(format_option("metrics", metrics[0].name), [source])
    return stack_groupings(tables)


def _estimate_losses(sums: pl.DataFrame, counts: SlicedCounts, metric_spec: MetricSpec) -> pl.DataFrame:
    """Estimate each model's mean losses, with the intervals that `evaluate` would give them."""
    ids = counts.ids
    bins = (select_calibration_bins(from_frame(sums), ids, score) for score in (SCORE, BASELINE_SCORE))
    candidates, baselines = (collect(compute_probabilities_with_intervals(each, ids, metric_spec)) for each in bins)
    return unpivot_evaluation(_join_models_to_cells(candidates, baselines, counts), ids, metric_spec)
