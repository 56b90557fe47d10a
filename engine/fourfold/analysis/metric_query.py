"""The query that turns a tally's tables into metrics. `evaluate` runs it in Polars, and `sql` prints it."""

from dataclasses import replace
from typing import Protocol

from fourfold.analysis.results import SLICE_ROWS
from fourfold.binding.labels import ClassMapping
from fourfold.binding.task import Multiclass, Task
from fourfold.counts.spec import KEPT_CALIBRATION_BINS, CountSpec, RequiredStats, TableKind
from fourfold.engines.exact_ranking import RankingSpec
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
from fourfold.formulas.multiclass import compute_multiclass_metrics
from fourfold.formulas.probability import compute_top_k_metrics
from fourfold.formulas.ranking import SUPPORT, choose_threshold_detail, compute_ranking_metrics, count_at_thresholds
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, column, least, literal, null, when
from fourfold.ir.queries import Query, union
from fourfold.options.settings import Settings

# The families of metrics that need a score.
SCORE_FAMILIES: tuple[Family, ...] = ("ranking", "probability", "top", "score")


class TallyTables(Protocol):
    """A tally's tables as queries: over counts in memory (`SlicedCounts` describes each member), or as SQL."""

    @property
    def ids(self) -> tuple[str, ...]: ...

    def by_slice(self, kind: TableKind, /) -> Query: ...

    def binarize(self, kind: TableKind, /) -> Query: ...

    def rank_exactly(self, ranking: RankingSpec, /) -> Query: ...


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
    if isinstance(task, Multiclass):
        cells = tables.by_slice("cells")
        query = compute_multiclass_metrics(cells, ids, metric_spec)
    else:
        cells = tables.binarize("cells")
        query = add_count_metrics(sum_cells(cells, ids), metric_spec)

    if metric_spec.label_free:
        query = _join_label_free_metrics(query, cells, tables, spec, metric_spec)
    if counts_scored_rows(metric_spec):
        query = query.join(cells.group(ids, {"n_scored": _count_scored_rows(cells, task)}), ids)
    if metric_spec.filter_family("ranking"):
        if isinstance(task, Multiclass):
            ranking = _rank_each_class(tables, task.score_classes, spec.scores, metric_spec)
        elif binned:
            threshold_counts = count_at_thresholds(tables.binarize("scores"), ids)
            ranking = compute_ranking_metrics(threshold_counts, ids, metric_spec, binned=True)
        else:
            assert label_mapping is not None
            ranking = _rank_exactly(tables, spec.scores[0], label_mapping, metric_spec)
        query = query.join(ranking, [*ids, CLASS] if metric_spec.average == "none" else ids)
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
    prediction = PREDICTED if isinstance(spec.task, Multiclass) else FLAGGED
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
    if not isinstance(task, Multiclass):
        return tables.binarize("bands")
    bins = tables.by_slice("bands")
    if TRUE_CLASS_RANK in bins.names:
        return bins.add({ACTUAL: column(TRUE_CLASS_RANK).eq(1)})
    return bins.add({ACTUAL: column(LABEL).eq(column(PREDICTED))})


def _count_scored_rows(cells: Query, task: Task) -> Expr:
    """The number of rows that have both a label and a score."""
    is_labelled = column(LABEL if isinstance(task, Multiclass) else ACTUAL).is_not_null()
    is_predicted = column(PREDICTED).is_not_null()
    is_scored = column(SCORED) if SCORED in cells.names else is_predicted
    if isinstance(task, Multiclass) and not task.score_classes:
        is_scored &= is_predicted  # A confidence says nothing without its predicted class.
    return column(ROWS).sum(is_labelled & is_scored).cast("integer")


def _rank_exactly(tables: TallyTables, score: str, label_mapping: ClassMapping, metric_spec: MetricSpec) -> Query:
    ranking = RankingSpec(
        score,
        label_mapping,
        lambda threshold_counts, ids: compute_ranking_metrics(threshold_counts, ids, metric_spec),
        choose_threshold_detail(metric_spec),
    )
    return tables.rank_exactly(ranking)


def _rank_each_class(
    tables: TallyTables, classes: tuple[str, ...], scores: tuple[str, ...], metric_spec: MetricSpec
) -> Query:
    """Ranking metrics of each class against the rest, averaged unless the average is "none"."""
    is_averaged = metric_spec.average != "none"
    class_metrics = replace(metric_spec, z=None) if is_averaged else metric_spec
    rankings = []
    for name, score in zip(classes, scores, strict=True):
        one_vs_rest = ClassMapping((name,), tuple(other for other in classes if other != name))
        ranking = _rank_exactly(tables, score, one_vs_rest, class_metrics)
        rankings.append(ranking.add({CLASS: literal(name).cast("text")}))
    if is_averaged:
        return _average_ranking_metrics(union(rankings), tables.ids, metric_spec)
    return union(rankings)


def _average_ranking_metrics(by_class: Query, ids: tuple[str, ...], metric_spec: MetricSpec) -> Query:
    """Average over the classes that can be ranked in each slice. An average has no interval, so its ends are null."""
    class_weight = column(SUPPORT) if metric_spec.average == "weighted" else literal(1.0).cast("float64")
    means: dict[str, Expr] = {}
    interval_ends: dict[str, Expr] = {}
    for metric in metric_spec.filter_family("ranking"):
        value = column(metric.name)
        means[metric.name] = (class_weight * value).sum() / when(value.is_not_null(), class_weight).sum()
        interval_ends |= {name: null("float64") for name in metric_spec.columns(metric) if name != metric.name}
    return by_class.group(ids, means).add(interval_ends)
