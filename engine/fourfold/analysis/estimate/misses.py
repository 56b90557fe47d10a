"""Holding estimates against the labels that have come in since. One that was far off is the sign of concept drift."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import polars as pl

from fourfold.analysis.estimate.binned_rows import BinnedRows
from fourfold.analysis.estimate.estimator import EXTRAPOLATED, Estimator
from fourfold.analysis.estimate.expected_metrics import name_value
from fourfold.analysis.estimate.group_ids import Mask
from fourfold.analysis.slice_names import format_slice
from fourfold.binding.periods import PERIOD
from fourfold.formulas.intervals import margin_high, margin_low
from fourfold.formulas.metric import Metric
from fourfold.formulas.significance import holm_rejections, significance_level, two_sided_p_value

# An estimate is far off if it surely missed by more than this. For a metric above 1, it is a share of the value.
_TOLERATED_ERROR = 0.02


def measure_misses(
    estimator: Estimator, periods: Sequence[date], keys: Sequence[str], metrics: Sequence[Metric], z: float
) -> pl.DataFrame | None:
    """Estimate the labelled rows of some periods from the reference's other ones, as if they had no labels yet.

    Returns a row for each period, slice and metric, or None if there is nothing to estimate or to learn from. An
    extrapolated estimate promised nothing, so it is left out.
    """

    def is_in_periods(rows: BinnedRows) -> Mask:
        is_in: Mask = rows.slices[PERIOD].is_in(periods).to_numpy()[rows.slice_ids]
        return is_in

    source, labelled = estimator.source, estimator.labelled
    checked, others = source.keep(is_in_periods(source) & ~source.is_waiting), labelled.keep(~is_in_periods(labelled))
    if not len(checked.rows) or not len(others.rows) or not others.has_both_labels:
        return None
    without_labels = replace(estimator, source=checked.hide_labels(), labelled=others)
    with_labels = replace(estimator, source=checked, labelled=others, period_key=None)
    estimates = without_labels.estimate([PERIOD, *keys], metrics, z)
    realized = with_labels.estimate([PERIOD, *keys], metrics, z)
    realized, estimates = realized.filter(~estimates[EXTRAPOLATED]), estimates.filter(~pl.col(EXTRAPOLATED))
    return pl.concat(
        estimates.with_columns(pl.lit(metric.name).alias("ff_metric")).select(
            PERIOD,
            segment=format_slice(keys),
            metric="ff_metric",
            estimate=name_value(metric),
            margin_low=margin_low(metric.name).name,
            margin_high=margin_high(metric.name).name,
            realized=realized[name_value(metric)],
        )
        for metric in metrics
    )


def keep_far_misses(misses: pl.DataFrame, z: float) -> pl.DataFrame:
    """The estimates that were far off, after Holm's correction over them all. The surest comes first."""
    error = pl.col("estimate") - pl.col("realized")
    excess = error.abs() - _TOLERATED_ERROR * pl.col("realized").abs().clip(lower_bound=1)
    margin = pl.when(error > 0).then("margin_low").otherwise("margin_high")
    tested = misses.with_columns(z_score=(z * excess.clip(lower_bound=0) / margin).fill_nan(0.0)).drop_nulls("z_score")
    is_far = holm_rejections(two_sided_p_value(tested["z_score"]), significance_level(z))
    return tested.filter(is_far).sort("z_score", descending=True, maintain_order=True)
