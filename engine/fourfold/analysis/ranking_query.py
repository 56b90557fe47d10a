"""The query for the ranking metrics of each task: of one score, of each class's score, or of each tag's."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Protocol

from fourfold.binding.labels import THRESHOLD_CLASSES, ClassMapping
from fourfold.binding.task import Multiclass, Multilabel
from fourfold.counts.spec import CountSpec, TableKind
from fourfold.engines.exact_ranking import RankingSpec
from fourfold.formulas.columns import ACTUAL, CLASS, LABEL
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.ranking import (
    SUPPORT,
    THRESHOLD_COUNTS,
    choose_threshold_detail,
    compute_ranking_metrics,
    count_at_thresholds,
)
from fourfold.ir.expressions import Expr, column, literal, null, when
from fourfold.ir.queries import Query, union

_PAIR_WEIGHT = "ff_pair_weight"


class TallyTables(Protocol):
    """A tally's tables as queries: over counts in memory (`SlicedCounts` describes each member), or as SQL."""

    @property
    def ids(self) -> tuple[str, ...]: ...

    def by_slice(self, kind: TableKind, /) -> Query: ...

    def binarize(self, kind: TableKind, /) -> Query: ...

    def rank_exactly(self, ranking: RankingSpec, /) -> Query: ...


def build_ranking_queries(
    tables: TallyTables, spec: CountSpec, metric_spec: MetricSpec, label_mapping: ClassMapping | None, *, binned: bool
) -> list[Query]:
    """Tables that have the ranking metrics between them, each by slice, or by slice and CLASS."""
    task = spec.task
    metrics = metric_spec.filter_family("ranking")
    if isinstance(task, Multilabel):
        return [_rank_tags(tables, task, metric_spec, binned=binned)]
    if isinstance(task, Multiclass) and task.score_classes:
        scores = dict(zip(task.score_classes, spec.scores, strict=True))
        queries = []
        if against_rest := [metric for metric in metrics if not metric.is_one_vs_one]:
            queries.append(_rank_each_class(tables, scores, metric_spec.with_metrics(against_rest)))
        if against_each := [metric for metric in metrics if metric.is_one_vs_one]:
            queries.append(_rank_each_pair(tables, scores, metric_spec.with_metrics(against_each)))
        return queries

    own_spec = _drop_intervals_of_averages(metric_spec)
    if binned:
        threshold_counts = count_at_thresholds(tables.binarize("scores"), tables.ids)
        ranking = compute_ranking_metrics(threshold_counts, tables.ids, own_spec, binned=True)
    else:
        assert label_mapping is not None
        ranking = tables.rank_exactly(_specify_ranking(spec.scores[0], label_mapping, own_spec))
    return [_add_null_intervals(ranking, metric_spec)]


def _specify_ranking(score: str, label_mapping: ClassMapping, metric_spec: MetricSpec) -> RankingSpec:
    return RankingSpec(
        score,
        label_mapping,
        lambda threshold_counts, ids: compute_ranking_metrics(threshold_counts, ids, metric_spec),
        choose_threshold_detail(metric_spec),
    )


def _drop_intervals_of_averages(metric_spec: MetricSpec) -> MetricSpec:
    return replace(metric_spec, z=None) if metric_spec.is_averaged else metric_spec


def _add_null_intervals(ranking: Query, metric_spec: MetricSpec) -> Query:
    names = [name for metric in metric_spec.filter_family("ranking") for name in metric_spec.columns(metric)]
    return ranking.add({name: null("float64") for name in names if name not in ranking.names})


def _name_class(ranking: Query, name: str) -> Query:
    return ranking.add({CLASS: literal(name).cast("text")})


def _rank_each_class(tables: TallyTables, scores: dict[str, str], metric_spec: MetricSpec) -> Query:
    """Each class against the rest."""
    class_spec = _drop_intervals_of_averages(metric_spec)
    rankings = []
    for name in metric_spec.classes or scores:
        one_vs_rest = ClassMapping((name,), tuple(other for other in scores if other != name))
        rankings.append(_name_class(tables.rank_exactly(_specify_ranking(scores[name], one_vs_rest, class_spec)), name))
    if metric_spec.average == "none":
        return union(rankings)
    return _average(union(rankings), tables.ids, metric_spec, column(SUPPORT))


def _rank_each_pair(tables: TallyTables, scores: dict[str, str], metric_spec: MetricSpec) -> Query:
    """Each class against each other one, on the rows of those two alone, as Hand and Till define it."""
    pair_spec = replace(metric_spec, z=None)

    def rank_pair(threshold_counts: Query, ids: Sequence[str]) -> Query:
        pair_weight = (THRESHOLD_COUNTS.all_positives + THRESHOLD_COUNTS.all_negatives).max()
        sums = {metric.name: metric.formula(THRESHOLD_COUNTS) for metric in pair_spec.metrics}
        return threshold_counts.group(ids, {**sums, _PAIR_WEIGHT: pair_weight})

    rankings = []
    for name, other in permutations(metric_spec.classes or scores, 2):
        ranking = _specify_ranking(scores[name], ClassMapping((name,), (other,)), pair_spec)
        rankings.append(_name_class(tables.rank_exactly(replace(ranking, reducer=rank_pair)), name))
    ids = [*tables.ids, CLASS] if metric_spec.average == "none" else tables.ids
    return _average(union(rankings), ids, metric_spec, column(_PAIR_WEIGHT))


def _rank_tags(tables: TallyTables, task: Multilabel, metric_spec: MetricSpec, *, binned: bool) -> Query:
    """Each tag by itself or, for the micro average, all the tags' scores together."""
    own_spec = _drop_intervals_of_averages(metric_spec)
    is_micro = metric_spec.average == "micro"
    ranking: Query
    if binned:
        ids = tables.ids if is_micro else (*tables.ids, CLASS)
        scores = tables.by_slice("tag_scores").add({ACTUAL: THRESHOLD_CLASSES.binarize(column(LABEL))})
        ranking = compute_ranking_metrics(count_at_thresholds(scores, ids), ids, own_spec, binned=True)
    else:
        together = replace(_specify_ranking("", THRESHOLD_CLASSES, own_spec), tags=task.tags)
        if is_micro:
            ranking = tables.rank_exactly(together)
        else:
            ranking = union(
                [_name_class(tables.rank_exactly(replace(together, tags=(tag,))), tag) for tag in task.tags]
            )
    if is_micro or metric_spec.average == "none":
        return _add_null_intervals(ranking, metric_spec)
    return _average(ranking, tables.ids, metric_spec, column(SUPPORT))


def _average(by_class: Query, ids: Sequence[str], metric_spec: MetricSpec, support: Expr) -> Query:
    """Average over the classes that can be ranked in each slice. An average has no interval, so its ends are null."""
    class_weight = support if metric_spec.average == "weighted" else literal(1.0).cast("float64")
    means: dict[str, Expr] = {}
    for metric in metric_spec.filter_family("ranking"):
        total_weight = when(column(metric.name).is_not_null(), class_weight).sum()
        # The bounds of binned scores average as their metric does.
        names = [name for name in (metric.name, f"{metric.name}_min", f"{metric.name}_max") if name in by_class.names]
        means |= {name: (class_weight * column(name)).sum() / total_weight for name in names}
    return _add_null_intervals(by_class.group(ids, means), metric_spec)
