"""The query that turns a tally's tables into metrics. `evaluate` runs it in Polars, and `sql` prints it."""

from dataclasses import replace

from fourfold.analysis.ranking_query import TallyTables, build_ranking_queries
from fourfold.analysis.results import N_SCORED, SLICE_ROWS
from fourfold.binding.labels import ClassMapping
from fourfold.binding.task import Binary, Multiclass, Multilabel, Task, get_averaged_classes, has_one_binary_score
from fourfold.counts.spec import KEPT_CALIBRATION_BINS, CountSpec, RequiredStats
from fourfold.formulas.binary import add_count_metrics, count_log_rows, sum_cells
from fourfold.formulas.columns import ACTUAL, CLASS, FLAGGED, LABEL, PREDICTED, ROWS, SCORED, TRUE_CLASS_RANK
from fourfold.formulas.label_free import (
    N_PREDICTED,
    N_WITH_SCORE,
    average_prediction_metrics,
    compute_prediction_metrics,
    compute_score_metrics,
    counted_rows,
    flag_any_prediction,
    sum_class_predictions,
    sum_predictions,
)
from fourfold.formulas.loss_intervals import compute_probabilities_with_intervals
from fourfold.formulas.metric import Family, MetricSpec
from fourfold.formulas.multiclass import compute_multiclass_metrics, is_of_all_classes
from fourfold.formulas.multilabel import compute_multilabel_metrics
from fourfold.formulas.probability import compute_top_k_metrics
from fourfold.formulas.ranking import SUPPORT
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, column, least
from fourfold.ir.queries import Query
from fourfold.options.settings import Settings

# The families of metrics that need a score.
SCORE_FAMILIES: tuple[Family, ...] = ("ranking", "probability", "top", "score")


def choose_required_stats(metric_spec: MetricSpec, settings: Settings, *, binned: bool) -> RequiredStats:
    """What a tally must keep to give these metrics. With `binned`, ranking metrics come from binned scores."""
    score_metrics = metric_spec.filter_family(*SCORE_FAMILIES, "drift")
    probability_metrics = metric_spec.filter_family("probability")
    has_mean = bool(metric_spec.filter_family("score"))
    needs_spread = (has_mean or bool(metric_spec.mean_losses)) and metric_spec.z is not None
    needs_given_bins = any(metric.needs_calibration_bins for metric in probability_metrics)
    if needs_given_bins:
        calibration_bins = settings.bins
    elif needs_spread:
        calibration_bins = KEPT_CALIBRATION_BINS  # As in a store, so that the interval is the same.
    elif probability_metrics or has_mean:
        calibration_bins = 1  # Scores and losses are summed in the calibration bins, and one is enough.
    else:
        calibration_bins = 0
    return RequiredStats(
        score_needed_for=format_option("metrics", score_metrics[0].name) if score_metrics else None,
        squared_weights=metric_spec.z is not None,
        score_grid=bool(metric_spec.filter_family("drift") or (binned and metric_spec.filter_family("ranking"))),
        calibration_bins=calibration_bins,
        losses=needs_spread or bool(metric_spec.mean_losses),
        true_class_rank=bool(metric_spec.filter_family("top")),
        needs_label=metric_spec.needs_label,
        counts_unlabelled=bool(metric_spec.label_free),
        cluster_sums=True,
        takes_any_classes=bool(metric_spec.metrics) and all(map(is_of_all_classes, metric_spec.metrics)),
        takes_any_bins=needs_spread and not needs_given_bins,
    )


def build_metric_query(
    tables: TallyTables, spec: CountSpec, metric_spec: MetricSpec, label_mapping: ClassMapping | None, *, binned: bool
) -> Query:
    """Build the query for the cells and metrics: a row for each slice, or for each slice and class.

    `label_mapping` says which labels are positive, for the exact ranking of a binary task. No other case reads it.
    """
    task = spec.task
    ids = tables.ids
    metric_spec = replace(metric_spec, classes=get_averaged_classes(task))
    if isinstance(task, Multilabel):
        cells = tables.by_slice("cells")
        query = compute_multilabel_metrics(cells, tables.by_slice("tags"), ids, metric_spec)
    elif isinstance(task, Multiclass):
        cells = tables.by_slice("cells")
        query = compute_multiclass_metrics(cells, ids, metric_spec)
    else:
        cells = tables.binarize("cells")
        query = add_count_metrics(sum_cells(cells, ids), metric_spec)

    if metric_spec.label_free:
        query = _join_label_free_metrics(query, cells, tables, spec, metric_spec)
    if counts_scored_rows(metric_spec):
        query = query.join(cells.group(ids, {N_SCORED: _count_scored_rows(cells, task)}), ids)
    if metric_spec.filter_family("ranking"):
        for ranking in build_ranking_queries(tables, spec, metric_spec, label_mapping, binned=binned):
            ranking = ranking.select([name for name in ranking.names if name != SUPPORT])
            query = query.join(ranking, [*ids, CLASS] if CLASS in ranking.names else ids)
    if metric_spec.filter_family("probability"):
        bins = binarize_calibration_bins(tables, task)
        query = query.join(compute_probabilities_with_intervals(bins, ids, metric_spec), ids)
    if metric_spec.filter_family("top"):
        query = query.join(compute_top_k_metrics(tables.by_slice("top"), ids, metric_spec), ids)
    return query


def counts_scored_rows(metric_spec: MetricSpec) -> bool:
    """Whether a result has `n_scored`: some metric counts the rows that have both a label and a score."""
    return any(metric.needs_label for metric in metric_spec.filter_family(*SCORE_FAMILIES))


def _join_label_free_metrics(
    query: Query, cells: Query, tables: TallyTables, spec: CountSpec, metric_spec: MetricSpec
) -> Query:
    """Add the metrics that count every row, each with its `counted_rows`, and the sizes that a result shows."""
    ids = tables.ids
    prediction = FLAGGED if isinstance(spec.task, Binary) else PREDICTED
    if metric_spec.filter_family("prediction"):
        query = query.join(cells.group(ids, {N_PREDICTED: count_log_rows(column(prediction).is_not_null())}), ids)
    for metric in metric_spec.filter_family("prediction"):
        own_spec = metric_spec.with_metrics([metric])
        if not metric.reads_flags:
            predictions = sum_predictions(flag_any_prediction(cells, prediction), ids)
            query = query.join(compute_prediction_metrics(predictions, ids, own_spec), ids)
        elif metric_spec.average is None:
            query = query.join(compute_prediction_metrics(sum_predictions(cells, ids), ids, own_spec), ids)
        elif metric_spec.average == "none":
            predictions = sum_class_predictions(cells, ids, query.select([*ids, CLASS]))
            query = query.join(compute_prediction_metrics(predictions, [*ids, CLASS], own_spec), [*ids, CLASS])
        else:
            query = query.join(average_prediction_metrics(cells, ids, own_spec), ids)
    if score_metrics := metric_spec.filter_family("score"):
        bins = tables.by_slice("bands")
        query = query.join(compute_score_metrics(bins, ids, metric_spec, spec.calibration_bins), ids)
        query = query.add({N_WITH_SCORE: counted_rows(score_metrics[0]).coalesce(0)})
    return query.add({SLICE_ROWS: count_rows_of(metric_spec)})


def count_rows_of(metric_spec: MetricSpec) -> Expr:
    """A slice's size in `build_metric_query`'s table: the fewest rows that any of these metrics counts."""
    sizes = [counted_rows(metric).coalesce(0) for metric in metric_spec.label_free]
    if metric_spec.needs_label:
        sizes.append(column("n"))
    return least(*sizes) if len(sizes) > 1 else sizes[0]


def binarize_calibration_bins(tables: TallyTables, task: Task) -> Query:
    """The calibration bins with ACTUAL. A multiclass score is a confidence, so there ACTUAL means "is correct"."""
    if has_one_binary_score(task):
        return tables.binarize("bands")
    bins = tables.by_slice("bands")
    if TRUE_CLASS_RANK in bins.names:
        return bins.add({ACTUAL: column(TRUE_CLASS_RANK).eq(1)})
    return bins.add({ACTUAL: column(LABEL).eq(column(PREDICTED))})


def _count_scored_rows(cells: Query, task: Task) -> Expr:
    """The number of rows that have both a label and a score."""
    is_labelled = column(ACTUAL if isinstance(task, Binary) else LABEL).is_not_null()
    is_predicted = column(PREDICTED).is_not_null()
    is_scored = column(SCORED) if SCORED in cells.names else is_predicted
    if isinstance(task, Multiclass) and not task.score_classes and not task.is_from_binary:
        is_scored &= is_predicted  # A confidence says nothing without its predicted class.
    return column(ROWS).sum(is_labelled & is_scored).cast("integer")
