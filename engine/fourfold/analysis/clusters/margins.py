"""Widening the intervals of independent rows to those of clustered ones, and taking away those that have none.

No interval is made narrower, and where no unit has two rows it stays as it is.
"""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from fourfold.analysis.clusters.sums import choose_counted_cells, has_usable_sums, list_cell_sets, load_cluster_sums
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.formulas.cluster_intervals import (
    add_clustered_margins,
    choose_cell_set,
    count_effective_units,
    has_clusters,
    list_cells_read,
    list_clustered_metrics,
)
from fourfold.formulas.cluster_sums import N_CLUSTERS, CellSet
from fourfold.formulas.intervals import NO_INTERVAL, Interval, margin_high, margin_low
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.ir.expressions import Column, Expr, case, clip, column, greatest, least, null, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, from_frame

# Kish's effective number of units of each label.
POSITIVE_UNITS = Column("ff_positive_units")
NEGATIVE_UNITS = Column("ff_negative_units")


class Margins(NamedTuple):
    low: Column
    high: Column


def least_margins(metric: Metric) -> Margins:
    """The columns with the margins that a metric's clusters call for: 0 where there are none, and null if unknown."""
    return Margins(Column(f"ff_clustered_low_{metric.name}"), Column(f"ff_clustered_high_{metric.name}"))


def select_least_margins(metric: Metric, is_known: Expr) -> dict[str, Expr]:
    """The values of `least_margins`, on a table of `add_clustered_margins`."""
    margins = (margin_low(metric.name), margin_high(metric.name))
    return {
        target.name: when(is_known, when(has_clusters(metric), margin, 0.0))
        for target, margin in zip(least_margins(metric), margins, strict=True)
    }


def widen_margins(metric_name: Expr, margin_names: tuple[str, str], metric_spec: MetricSpec) -> dict[str, Expr]:
    """The low and the high margin of a table that has a row for each metric, and the `least_margins` of all."""
    columns: dict[str, Expr] = dict.fromkeys(margin_names, null("float64"))
    if metrics := list_clustered_metrics(metric_spec):
        for side, name in enumerate(margin_names):
            clustered = case(*((metric_name.eq(metric.name), least_margins(metric)[side]) for metric in metrics))
            is_known = column(name).is_not_null() & clustered.is_not_null()
            columns[name] = when(is_known, greatest(column(name), clustered))
    return columns


def compute_clustered_margins(counts: SlicedCounts, metric_spec: MetricSpec) -> pl.DataFrame:
    """A row for each slice: N_CLUSTERS, the units of each label, and `least_margins` of the metrics that have them."""
    cell_sets = list_cell_sets(metric_spec)
    sums = load_cluster_sums(counts, cell_sets)
    counted = choose_counted_cells(metric_spec)
    is_counted = has_usable_sums(counted, counted.cells)
    columns: dict[str, Expr] = {
        N_CLUSTERS: when(is_counted, counted.units).cast("integer"),
    }
    if metric_spec.needs_label:
        for units, actual in ((POSITIVE_UNITS, True), (NEGATIVE_UNITS, False)):
            columns[units.name] = when(is_counted, count_effective_units(CellSet("label"), actual=actual))
    if metric_spec.z is not None:
        metrics = list_clustered_metrics(metric_spec)
        sums = add_clustered_margins(sums, metrics, metric_spec.average, metric_spec.z)
        for metric in metrics:
            cell_set = choose_cell_set(metric)
            is_known = has_usable_sums(cell_set, list_cells_read(metric, metric_spec.average, cell_set))
            columns |= select_least_margins(metric, is_known)
    return collect(sums.select(counts.ids, columns))


def widen_intervals(evaluation: Query, counts: SlicedCounts, metric_spec: MetricSpec) -> Query:
    """Add N_CLUSTERS to the table of `build_metric_query`, and give its intervals their clustered ends."""
    query = evaluation.join(from_frame(compute_clustered_margins(counts, metric_spec)), counts.ids)
    if metric_spec.z is None:
        return query
    clustered = list_clustered_metrics(metric_spec)
    ends: dict[str, Expr] = {}
    for metric in metric_spec.metrics:
        ends |= _widen_interval(metric) if metric in clustered else NO_INTERVAL.to_columns(metric.name)
    return query.add(ends)


def _widen_interval(metric: Metric) -> Mapping[str, Expr]:
    value, margins = column(metric.name), least_margins(metric)
    low, high = map(column, Interval.column_names(metric.name))
    widened = Interval(
        least(low, clip(value - margins.low, *metric.range)), greatest(high, clip(value + margins.high, *metric.range))
    )
    return widened.where(low.is_not_null() & margins.low.is_not_null()).to_columns(metric.name)
