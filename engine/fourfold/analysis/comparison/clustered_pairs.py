"""The margins of a paired change where rows cluster. Every unit is on both sides, so its joint cells are summed."""

from functools import partial

import polars as pl

from fourfold.analysis.clusters.margins import select_least_margins, widen_margins
from fourfold.analysis.comparison.estimates import CHANGE_MARGIN_HIGH, CHANGE_MARGIN_LOW, METRIC
from fourfold.analysis.comparison.pairs import Pairs
from fourfold.analysis.load_counts import SlicedCounts, stack_groupings
from fourfold.binding.resolver import TypedExpr
from fourfold.engines.pair_join import pair_label
from fourfold.engines.unit_rows import add_up_passes, bind_cell_columns, report_rows_without_unit
from fourfold.formulas.cluster_intervals import add_clustered_margins, choose_cell_set, list_clustered_metrics
from fourfold.formulas.cluster_sums import sum_clusters
from fourfold.formulas.columns import FLAGGED, HAS_PREDICTION, PREDICTED
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.paired_intervals import BASELINE_FLAGGED, BASELINE_HAS_PREDICTION, BASELINE_PREDICTED
from fourfold.ir.expressions import Expr, column, literal
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, from_frame


def widen_paired_changes(
    changes: pl.DataFrame, pairs: Pairs, counts: SlicedCounts, metric_spec: MetricSpec
) -> pl.DataFrame:
    """Give a table of changes the margins of clustered rows, which are null for a metric that has none."""
    query: Query = from_frame(changes)
    if list_clustered_metrics(metric_spec):
        query = query.join(from_frame(_compute_least_margins(pairs, counts, metric_spec)), counts.ids)
    margins = widen_margins(column(METRIC), (CHANGE_MARGIN_LOW, CHANGE_MARGIN_HIGH), metric_spec)
    return collect(query.select(changes.columns, margins))


def _compute_least_margins(pairs: Pairs, counts: SlicedCounts, metric_spec: MetricSpec) -> pl.DataFrame:
    """A row for each slice and candidate, with the `least_margins` of each change that has them."""
    assert metric_spec.z is not None
    metrics = list_clustered_metrics(metric_spec)
    cell_sets = list(dict.fromkeys(choose_cell_set(metric, is_paired=True) for metric in metrics))

    def sum_pairs(keys: tuple[str, ...], rows: Query) -> Query:
        return sum_clusters(rows.add(_bind_both_models(pairs, rows)), keys, cell_sets)

    tables = {
        name: add_up_passes(pairs.join.run_by_unit(partial(sum_pairs, keys)), keys)
        for name, keys in counts.groupings.items()
    }
    report_rows_without_unit(pairs.join.plan, next(iter(tables.values())))
    sums = from_frame(stack_groupings(tables))
    query = add_clustered_margins(sums, metrics, metric_spec.average, metric_spec.z, is_paired=True)
    columns: dict[str, Expr] = {}
    for metric in metrics:
        columns |= select_least_margins(metric, literal(True))
    return collect(query.select(counts.ids, columns))


def _bind_both_models(pairs: Pairs, rows: Query) -> dict[str, Expr]:
    label = pair_label(rows)
    candidate, baseline = (
        bind_cell_columns(TypedExpr(label, "text"), TypedExpr(column(name), "text"), rule)
        for name, rule in zip((PREDICTED, BASELINE_PREDICTED), pairs.label_rules, strict=True)
    )
    return candidate | {BASELINE_FLAGGED: baseline[FLAGGED], BASELINE_HAS_PREDICTION: baseline[HAS_PREDICTION]}
