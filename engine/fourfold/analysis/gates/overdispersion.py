"""True rates wander from period to period. A gate learns by how much from its baseline, and allows for it.

This is a random-effects model. Each period's true metric varies around its slice's mean with one variance, which all
the slices of a gate share. It is estimated by moments: what the baseline's periods vary beyond their sampling error.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.analysis.comparison.arms import BASELINE_ARM
from fourfold.analysis.comparison.estimates import (
    CHANGE_MARGIN_HIGH,
    CHANGE_MARGIN_LOW,
    MARGIN_HIGH,
    MARGIN_LOW,
    METRIC,
    VALUE,
    name_baseline_column,
)
from fourfold.analysis.results import SLICE_ROWS
from fourfold.engines.pair_join import ARM
from fourfold.ir.to_polars import cols, join_nulls_equal

# The variance of the true metric between periods, or null where the baseline has too few periods to tell.
PERIOD_VARIANCE = "ff_period_variance"
# How much the baseline says about that variance: twice its Fisher information.
_INFORMATION = "ff_information"
# The part of that variance which a change keeps after pooling: 1/7 + 1 for seven equal periods against one.
_SHARE_KEPT = "ff_share_kept"
_BASELINE_SHARE_KEPT = name_baseline_column(_SHARE_KEPT)

_ITERATIONS = 10
# A slice counts with at most this many times the variance expected of it, so one bad night does not blunt the gate.
_OUTLIER_CAP = 4
# That is no help where there is one slice, or all move together. So the variance is also held to this many times what
# the typical step from one period to the next suggests, which neither a few bad nights nor a change of level can raise.
_STEP_CAP = 9
# The median of the squared difference between two standard normal variables.
_MEDIAN_SQUARED_STEP = 0.91
# Student's tail is so heavy at 1 or 2 degrees of freedom that no fall at all could fail. The standard error is taken to
# be at most this many times its estimate.
_MAX_ERROR_RATIO = 5


class _Fit(NamedTuple):
    variance: float | None
    information: float


def allow_for_overdispersion(
    changes: pl.DataFrame, by_period: pl.DataFrame, slice_columns: Sequence[str], z: float
) -> pl.DataFrame:
    """Widen the margins of the changes, and add PERIOD_VARIANCE.

    `by_period` has each ARM's estimate in each period, in the order of the periods.
    """
    ids = [*slice_columns, METRIC]
    spreads = _measure_spreads(changes, by_period.filter(pl.col(ARM) == BASELINE_ARM), ids, z)
    fits = {name: _fit_variance(spreads.filter(pl.col(METRIC) == name)) for name in changes[METRIC].unique()}

    rows = pl.col(SLICE_ROWS)
    share_kept = ((rows / rows.sum()) ** 2).sum().fill_nan(0.0)
    shares = by_period.group_by(cols([*ids, ARM])).agg(share_kept.alias(_SHARE_KEPT))
    baseline_shares = shares.filter(pl.col(ARM) == BASELINE_ARM).drop(ARM).rename({_SHARE_KEPT: _BASELINE_SHARE_KEPT})
    changes = join_nulls_equal(changes, shares, [*ids, ARM], "left")
    changes = join_nulls_equal(changes, baseline_shares, ids, "left")

    variances = {name: fit.variance for name, fit in fits.items()}
    information = {name: fit.information for name, fit in fits.items()}
    changes = changes.with_columns(
        pl.col(METRIC).replace_strict(variances, return_dtype=pl.Float64).alias(PERIOD_VARIANCE),
        pl.col(METRIC).replace_strict(information, return_dtype=pl.Float64).alias(_INFORMATION),
        pl.col(_SHARE_KEPT) + pl.col(_BASELINE_SHARE_KEPT),
    )
    extra = (z * z * pl.col(PERIOD_VARIANCE) * pl.col(_SHARE_KEPT)).fill_null(0.0)
    return changes.with_columns((pl.col(CHANGE_MARGIN_LOW, CHANGE_MARGIN_HIGH) ** 2 + extra).sqrt())


def _measure_spreads(changes: pl.DataFrame, baseline: pl.DataFrame, ids: Sequence[str], z: float) -> pl.DataFrame:
    """For each slice and metric: how much its periods vary, and how much of that is sampling error."""
    rows = pl.col(SLICE_ROWS)
    observed = (
        baseline.drop_nulls(VALUE)
        .group_by(cols(ids))
        .agg(
            ff_periods=pl.len(),
            ff_observed=pl.col(VALUE).var(),
            ff_by_steps=(pl.col(VALUE).diff() ** 2).median() / _MEDIAN_SQUARED_STEP,
            ff_scale=rows.sum() * (1 / rows).mean(),
        )
        .filter(pl.col("ff_periods") > 1)
    )
    # The pooled cells give a steadier sampling error than each period's own would.
    pooled_error = (pl.col(name_baseline_column(MARGIN_LOW)) + pl.col(name_baseline_column(MARGIN_HIGH))) / (2 * z)
    pooled = changes.group_by(cols(ids)).agg(ff_pooled=pooled_error.max() ** 2)
    spreads = join_nulls_equal(observed, pooled, ids, "inner")
    return spreads.with_columns(ff_sampling=pl.col("ff_pooled") * pl.col("ff_scale")).filter(pl.col("ff_sampling") > 0)


def _fit_variance(spreads: pl.DataFrame) -> _Fit:
    if spreads.is_empty():
        return _Fit(None, 0.0)
    columns = spreads.select("ff_periods", "ff_observed", "ff_by_steps", "ff_sampling")
    periods, observed, by_steps, sampling = columns.to_numpy().T
    typical_sampling = float(np.average(sampling, weights=(periods - 1) / sampling**2))
    cap = _STEP_CAP * (_average_excess(by_steps, sampling, periods) + typical_sampling)
    variance = min(_average_excess(observed, sampling, periods), cap)
    return _Fit(variance, float(np.sum((periods - 1) / (sampling + variance) ** 2)))


def _average_excess(observed: np.ndarray, sampling: np.ndarray, periods: np.ndarray) -> float:
    """A weighted mean of each slice's excess variance. The weights depend on the result, so it is iterated."""
    variance = 0.0
    for _ in range(_ITERATIONS):
        expected = sampling + variance
        excess = np.minimum(observed, _OUTLIER_CAP * expected) - sampling
        variance = max(0.0, float(np.average(excess, weights=(periods - 1) / expected**2)))
    return variance


def count_degrees_of_freedom(standard_error: pl.Expr) -> pl.Expr:
    """Satterthwaite's degrees of freedom for a widened standard error, or null where nothing was added to it."""
    degrees = pl.col(_INFORMATION) * (standard_error**2 / pl.col(_SHARE_KEPT)) ** 2
    return pl.when(pl.col(PERIOD_VARIANCE) > 0).then(degrees.clip(lower_bound=1.0))


def t_to_z(t: pl.Expr, degrees: pl.Expr) -> pl.Expr:
    """The normal score with about the same tail as Student's t (Wallace's formula). With null degrees, `t` itself."""
    z = ((degrees - 0.5) * (t**2 / degrees).log1p()).sqrt()
    return z.clip(lower_bound=t / _MAX_ERROR_RATIO).fill_null(t)


def z_to_t(z: pl.Expr, degrees: pl.Expr) -> pl.Expr:
    """The inverse of `t_to_z`."""
    t = (degrees * ((z**2 / (degrees - 0.5)).exp() - 1)).sqrt()
    return t.clip(upper_bound=z * _MAX_ERROR_RATIO).fill_null(z)
