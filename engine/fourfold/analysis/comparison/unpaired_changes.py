"""The changes between arms that share no rows, for every kind of metric."""

from dataclasses import replace

import polars as pl

from fourfold.analysis.comparison.drift import DISTANCE_ERROR, compute_drift_changes
from fourfold.analysis.comparison.estimates import (
    CHANGE_MARGIN_HIGH,
    CHANGE_MARGIN_LOW,
    compute_independent_changes,
    list_slice_columns,
)
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.formulas.metric import MetricSpec


def compute_unpaired_changes(counts: SlicedCounts, metric_spec: MetricSpec, candidate_count: int) -> pl.DataFrame:
    """Compute a table of changes from counts by ARM: a difference of two estimates, or a distance between scores."""
    assert metric_spec.z is not None
    distances = metric_spec.filter_family("drift")
    differences = tuple(metric for metric in metric_spec.metrics if metric not in distances)
    tables = []
    if differences:
        tables.append(compute_independent_changes(counts, replace(metric_spec, metrics=differences), candidate_count))
    if distances:
        scores = counts.tally.sum_by_grouping("scores", counts.groupings)
        slice_columns = list_slice_columns(counts, metric_spec)
        drift = compute_drift_changes(scores, slice_columns, distances, candidate_count, metric_spec.z)
        if counts.tally.spec.cluster:  # The test takes rows to be independent.
            errors = (CHANGE_MARGIN_LOW, CHANGE_MARGIN_HIGH, DISTANCE_ERROR)
            drift = drift.with_columns(pl.lit(None, pl.Float64).alias(name) for name in errors)
        tables.append(drift)
    return pl.concat(tables, how="diagonal")
