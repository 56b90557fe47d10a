"""Holding estimates against the labels that have come in since. One that was far off is the sign of concept drift."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fourfold.analysis.estimate.estimator import Estimator
from fourfold.analysis.estimate.groups import Mask
from fourfold.analysis.estimate.margins import name_value
from fourfold.analysis.slice_names import format_slice
from fourfold.binding.periods import PERIOD
from fourfold.formulas.intervals import margin_high, margin_low
from fourfold.formulas.metric import Metric
from fourfold.formulas.significance import holm_rejections, significance_level, two_sided_p_value

# An estimate is far off if it surely missed by more than this. For a metric above 1, it is a share of the value.
_TOLERATED_ERROR = 0.02


def measure_misses(
    estimator: Estimator, is_checked: Mask, keys: Sequence[str], metrics: Sequence[Metric], z: float
) -> pl.DataFrame | None:
    """Estimate the labelled rows of some of the source's slices from its other ones, as if they had no labels yet.

    Returns a row for each period, slice and metric, or None if the others lack positives or negatives.
    """
    labelled = estimator.labelled
    checked, others = labelled.keep(is_checked[labelled.slice_ids]), labelled.keep(~is_checked[labelled.slice_ids])
    if not others.has_both_labels:
        return None
    estimates = replace(estimator, source=checked.hide_labels(), labelled=others).estimate([PERIOD, *keys], metrics, z)
    realized = replace(estimator, source=checked, period_key=None).estimate([PERIOD, *keys], metrics, z)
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
