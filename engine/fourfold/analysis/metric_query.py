"""The query that turns a tally's tables into metrics. `evaluate` runs it in Polars, and `sql` prints it."""

from dataclasses import replace
from typing import Protocol

from fourfold.binding.labels import ClassMapping
from fourfold.binding.task import Multiclass, Task
from fourfold.counts.spec import CountSpec, RequiredStats, TableKind
from fourfold.engines.exact_ranking import RankingSpec
from fourfold.formulas.binary import add_count_metrics, sum_cells
from fourfold.formulas.columns import ACTUAL, CLASS, LABEL, PREDICTED, ROWS, SCORED, TRUE_CLASS_RANK
from fourfold.formulas.metric import Family, MetricSpec
from fourfold.formulas.multiclass import compute_multiclass_metrics
from fourfold.formulas.probability import compute_probability_metrics, compute_top_k_metrics
from fourfold.formulas.ranking import SUPPORT, ThresholdDetail, compute_ranking_metrics, count_at_thresholds
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, column, literal, null, when
from fourfold.ir.queries import Query, union
from fourfold.options.settings import Settings

# The families of metrics that need a score.
SCORE_FAMILIES: tuple[Family, ...] = ("ranking", "probability", "top")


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
    if any(metric.needs_calibration_bins for metric in probability_metrics):
        calibration_bins = settings.bins
    elif probability_metrics:
        calibration_bins = 1  # Losses are summed in the calibration bins, and one is enough.
    else:
        calibration_bins = 0
    return RequiredStats(
        score_needed_for=format_option("metrics", score_metrics[0].name) if score_metrics else None,
        squared_weights=metric_spec.z is not None,
        score_grid=bool(metric_spec.filter_family("drift") or (binned and metric_spec.filter_family("ranking"))),
        calibration_bins=calibration_bins,
        losses=any(not metric.needs_calibration_bins for metric in probability_metrics),
        true_class_rank=bool(metric_spec.filter_family("top")),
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

    if metric_spec.filter_family(*SCORE_FAMILIES):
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
        query = query.join(compute_probability_metrics(binarize_calibration_bins(tables, task), ids, metric_spec), ids)
    if metric_spec.filter_family("top"):
        query = query.join(compute_top_k_metrics(tables.by_slice("top"), ids, metric_spec), ids)
    return query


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
        ThresholdDetail.AT_POSITIVES if metric_spec.z is None else ThresholdDetail.AT_CORNERS,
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
