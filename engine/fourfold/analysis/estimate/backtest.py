"""The backtest: estimate each period of the reference from the others, and hold that against its labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.analysis.estimate.calibration import Calibration, Reference, fit_calibration
from fourfold.analysis.estimate.expected_sums import Forecast, Outcomes, sum_expected, sum_known
from fourfold.analysis.estimate.groups import Groups, Indexes, number_pairs
from fourfold.analysis.estimate.margins import add_values_and_margins, compute_value, name_value, needs_auc
from fourfold.formulas.intervals import margin_high, margin_low
from fourfold.formulas.metric import Metric
from fourfold.ir.to_polars import to_polars_expr

# Each fold costs a fit. Beyond this many periods, neighbours are left out together.
MAX_FOLDS = 20

# The columns of a backtest's table.
GROUP = "ff_group"
METRIC = "ff_metric"
PERIODS = "ff_periods"
TESTED_ROWS = "ff_tested_rows"
# The mean absolute error of the estimate, and that of taking the other periods' figure.
ERROR = "ff_error"
UNCHANGED_ERROR = "ff_unchanged_error"
# The share of the periods whose interval held the figure, and the variance that the errors had beyond the intervals'.
COVERED = "ff_covered"
EXTRA_VARIANCE = "ff_extra_variance"


class Fold(NamedTuple):
    """Entries of the reference that are left out together, and the calibration of the rest."""

    entries: Indexes
    calibration: Calibration


def fit_folds(reference: Reference, calibration: Calibration, periods: Groups) -> list[Fold]:
    """Leave out each period in turn. `periods` has each entry's, in order of time, or -1 for one with no date."""
    fold_count = min(periods.size, MAX_FOLDS)
    fold_of_entry = (periods.ids * fold_count // max(periods.size, 1)).astype(np.int8)
    folds = []
    for number in range(fold_count):
        entries = np.flatnonzero(fold_of_entry == number)
        others = reference.count_without(entries)
        if len(entries) and others.has_both_labels:
            folds.append(Fold(entries, fit_calibration(others, calibration)))
    return folds


def measure_errors(
    reference: Reference, folds: Sequence[Fold], periods: Groups, groups: Groups, metrics: Sequence[Metric], z: float
) -> pl.DataFrame:
    """A row for each group and metric, over the periods in which its labels and its estimate both give a value."""
    with_auc = needs_auc(metrics)
    rows = reference.rows
    pooled = number_pairs(groups, rows.bins)
    labelled = Outcomes.of(rows, groups, rows.is_positive)
    all_positives, all_negatives = pooled.of_rows.sum(labelled.positives), pooled.of_rows.sum(labelled.negatives)

    expected, realized, unchanged = [], [], []
    for entries, calibration in folds:
        left_out = rows.take(entries)
        tested = number_pairs(periods.take(entries), groups.take(entries))
        forecast = Forecast.make(calibration, left_out, reference.slices.take(entries))
        sums = sum_expected(forecast, tested.of_rows, with_auc=with_auc)
        sizes = pl.Series(TESTED_ROWS, tested.of_rows.sum(left_out.rows))
        expected.append(sums.with_columns(pl.Series(GROUP, tested.second.ids), sizes))

        own = Outcomes.of(left_out, tested.of_rows, left_out.is_positive)
        realized.append(sum_known(own, with_auc=with_auc))

        places = pooled.of_rows.take(entries)
        others = all_positives - places.sum(own.positives), all_negatives - places.sum(own.negatives)
        unchanged.append(
            sum_known(Outcomes(pooled.first, pooled.second, *others), with_auc=with_auc)[tested.second.ids]
        )

    estimates = add_values_and_margins(pl.concat(expected), metrics, z)
    return pl.concat(_summarize(estimates, pl.concat(realized), pl.concat(unchanged), metric, z) for metric in metrics)


def _summarize(
    estimates: pl.DataFrame, realized: pl.DataFrame, unchanged: pl.DataFrame, metric: Metric, z: float
) -> pl.DataFrame:
    value = to_polars_expr(compute_value(metric))
    truth, usual = realized.select(value).to_series(), unchanged.select(value).to_series()
    error = pl.col(ERROR)
    margin = pl.when(error > 0).then(margin_low(metric.name).name).otherwise(margin_high(metric.name).name)
    errors = estimates.with_columns(
        (pl.col(name_value(metric)) - truth).alias(ERROR), (usual - truth).alias(UNCHANGED_ERROR)
    )
    summary = errors.drop_nulls(ERROR).group_by(GROUP)
    return summary.agg(
        pl.lit(metric.name).alias(METRIC),
        pl.len().cast(pl.Int64).alias(PERIODS),
        pl.col(TESTED_ROWS).sum(),
        pl.col(ERROR, UNCHANGED_ERROR).abs().mean(),
        (error.abs() <= margin + 1e-12).mean().alias(COVERED),
        (error**2 - (margin / z) ** 2).mean().clip(lower_bound=0).alias(EXTRA_VARIANCE),
    )
