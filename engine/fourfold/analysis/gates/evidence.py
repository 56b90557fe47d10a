"""The statistics of a gate: a test of each change against its limit, and Holm's correction."""

from typing import NamedTuple

import polars as pl

from fourfold.analysis.comparison.drift import DISTANCE_ERROR
from fourfold.analysis.comparison.estimates import (
    BASELINE_VALUE,
    CHANGE,
    CHANGE_MARGIN_HIGH,
    CHANGE_MARGIN_LOW,
    CONSTANT_PREDICTION,
    EFFECTIVE_NEGATIVES,
    EFFECTIVE_POSITIVES,
    RECALL,
    SPECIFICITY,
    Estimate,
    name_baseline_column,
)
from fourfold.analysis.gates.limits import Direction, Limit, get_worse_direction
from fourfold.analysis.gates.overdispersion import PERIOD_VARIANCE, count_degrees_of_freedom, t_to_z, z_to_t
from fourfold.formulas.significance import (
    holm_rejections,
    ks_critical_z,
    ks_p_value,
    normal_quantile,
    normal_tail,
    significance_level,
)

# The change in the direction that can break the limit (with a two-sided one, its size), and the ends of its interval.
WORSENING = "ff_worsening"
WORSENING_LOW = "ff_worsening_low"
WORSENING_HIGH = "ff_worsening_high"
# By how many standard errors the worsening exceeds the tolerance. It is negative if it does not, and null with no test.
_Z_SCORE = "ff_z_score"
# Whether the whole interval is within the tolerance, and whether it is all past it.
IS_WITHIN_LIMIT = "ff_is_within_limit"
IS_PAST_LIMIT = "ff_is_past_limit"
# In how many ways the test could have failed: 1, 2 if it is two-sided, or the ordered pairs of groups.
_SIDES = "ff_sides"
# Whether the test is Kolmogorov and Smirnov's, of a distance, and not a z-test.
_IS_KS_TEST = "ff_is_ks_test"
_STANDARD_ERROR = "ff_standard_error"
# Student's degrees of freedom, or null where the standard error is taken as known.
_DEGREES = "ff_degrees"
# How far the true metric could fall and still be within the limit.
_ROOM = "ff_room"
# What `correct_for_multiple_tests` and `estimate_smallest_drop` read.
EVIDENCE_COLUMNS = (_Z_SCORE, IS_WITHIN_LIMIT, IS_PAST_LIMIT, _SIDES, _IS_KS_TEST, _STANDARD_ERROR, _DEGREES, _ROOM)

# The normal quantile of the power with which `estimate_smallest_drop` takes a drop to be caught: 90%.
_POWER_Z = 1.2816

# A model that flags nothing fails once its positives rule out even this recall, or the baseline's if that is lower.
# The same goes for the specificity of a model that flags everything.
MIN_EXPECTED_RECALL = 0.25

# For a model with a constant prediction: whether it flags nothing, rather than everything.
FLAGS_NOTHING = pl.col(RECALL).fill_null(1.0) == 0


def add_evidence(changes: pl.DataFrame, limit: Limit, z: float) -> pl.DataFrame:
    """Test each change against a limit, with no correction yet. This adds the columns above."""
    if limit.metric.has_ks_test:
        return _add_drift_evidence(changes, limit)
    change = pl.col(CHANGE)
    is_upward = change > 0 if limit.is_two_sided else pl.lit(limit.direction is Direction.UP)
    worsening = pl.when(is_upward).then(change).otherwise(-change)
    margin_low = pl.when(is_upward).then(CHANGE_MARGIN_LOW).otherwise(CHANGE_MARGIN_HIGH)
    margin_high = pl.when(is_upward).then(CHANGE_MARGIN_HIGH).otherwise(CHANGE_MARGIN_LOW)
    low, high = worsening - margin_low, worsening + margin_high
    tolerance = _get_tolerance(limit)

    standard_error = margin_low / z
    degrees = pl.lit(None, pl.Float64)
    if PERIOD_VARIANCE in changes.columns:
        degrees = count_degrees_of_freedom(standard_error)
    z_score = (
        pl.when(worsening > tolerance)
        .then(t_to_z((worsening - tolerance) / standard_error, degrees))
        .when(margin_low.is_not_null())
        .then(-1.0)
    )
    z_if_constant = _constant_prediction_z_score(limit, z)
    farthest = pl.max_horizontal(high, -low) if limit.is_two_sided else high
    return changes.with_columns(
        worsening.alias(WORSENING),
        low.alias(WORSENING_LOW),
        farthest.alias(WORSENING_HIGH),
        pl.coalesce(z_score, z_if_constant).alias(_Z_SCORE),
        (farthest <= tolerance).alias(IS_WITHIN_LIMIT),
        pl.coalesce(low > tolerance, z_if_constant > z, False).alias(IS_PAST_LIMIT),
        pl.lit(2 if limit.is_two_sided else 1).alias(_SIDES),
        pl.lit(False).alias(_IS_KS_TEST),
        standard_error.alias(_STANDARD_ERROR),
        degrees.alias(_DEGREES),
        ((-worsening).clip(lower_bound=0.0) if limit.tolerance is None else tolerance).alias(_ROOM),
    )


def _add_drift_evidence(changes: pl.DataFrame, limit: Limit) -> pl.DataFrame:
    """Test by how much a distance exceeds the limit. With no limit, enough rows would fail the slightest drift."""
    distance, tolerance = pl.col(CHANGE), _get_tolerance(limit)
    low = (distance - pl.col(CHANGE_MARGIN_LOW)).clip(lower_bound=0.0)
    high = (distance + pl.col(CHANGE_MARGIN_HIGH)).clip(upper_bound=1.0)
    return changes.with_columns(
        distance.alias(WORSENING),
        low.alias(WORSENING_LOW),
        high.alias(WORSENING_HIGH),
        ((distance - tolerance) / pl.col(DISTANCE_ERROR)).alias(_Z_SCORE),
        (high <= tolerance).alias(IS_WITHIN_LIMIT),
        (low > tolerance).fill_null(False).alias(IS_PAST_LIMIT),
        pl.lit(1).alias(_SIDES),
        pl.lit(True).alias(_IS_KS_TEST),
        pl.col(DISTANCE_ERROR).alias(_STANDARD_ERROR),
        pl.lit(None, pl.Float64).alias(_DEGREES),
        tolerance.alias(_ROOM),
    )


def add_ratio_evidence(
    rows: pl.DataFrame, shortfall: Estimate, *, is_within: pl.Expr, z: pl.Expr, pair_count: pl.Expr
) -> pl.DataFrame:
    """Test by how much the lower of two groups falls short of its limit. The margins are at the quantile `z`."""
    standard_error = shortfall.down / z
    z_score = pl.when(shortfall.value > 0).then(shortfall.value / standard_error).otherwise(-1.0)
    return rows.with_columns(
        pl.when(standard_error.is_not_null()).then(z_score).alias(_Z_SCORE),
        is_within.alias(IS_WITHIN_LIMIT),
        (shortfall.value > shortfall.down).fill_null(False).alias(IS_PAST_LIMIT),
        pair_count.cast(pl.Int64).fill_null(2).alias(_SIDES),
        pl.lit(False).alias(_IS_KS_TEST),
        standard_error.alias(_STANDARD_ERROR),
        pl.lit(None, pl.Float64).alias(_DEGREES),
        (-shortfall.value).clip(lower_bound=0.0).alias(_ROOM),
    )


def _get_tolerance(limit: Limit) -> pl.Expr:
    if limit.tolerance is None:
        return pl.lit(0.0)
    amount = pl.lit(limit.tolerance.amount, pl.Float64)
    return amount * pl.col(BASELINE_VALUE).abs() if limit.tolerance.is_relative else amount


def for_missed_label(if_positive: str, if_negative: str) -> pl.Expr:
    """Choose between two columns, by the label that a model with a constant prediction always gets wrong."""
    return pl.when(FLAGS_NOTHING).then(pl.col(if_positive)).otherwise(pl.col(if_negative))


def _constant_prediction_z_score(limit: Limit, z: float) -> pl.Expr:
    """The evidence against a model that predicts one class for every row, or null for any other model.

    Such a model leaves a metric like precision undefined, and must not escape the gate that way. What is tested instead
    is its recall of the label that it always misses, which is 0, against the least that could be expected.
    """
    rows = for_missed_label(EFFECTIVE_POSITIVES, EFFECTIVE_NEGATIVES)
    baseline_rows = for_missed_label(
        name_baseline_column(EFFECTIVE_POSITIVES), name_baseline_column(EFFECTIVE_NEGATIVES)
    )
    baseline_recall = for_missed_label(name_baseline_column(RECALL), name_baseline_column(SPECIFICITY))
    expected = pl.min_horizontal(baseline_recall, MIN_EXPECTED_RECALL)

    # Wilson's upper limit for 0 out of `rows` is added in quadrature to the baseline's Wald margin, if it has one.
    wilson_margin = z * z / (rows + z * z)
    wald_margin_squared = (z * z * expected * (1 - expected) / baseline_rows).fill_nan(None)
    baseline_margin_squared = pl.when(baseline_recall.is_not_null()).then(wald_margin_squared).fill_null(0.0)
    margin = (wilson_margin**2 + baseline_margin_squared).sqrt()

    # The undefined metric is taken to be at its worst, or at chance level if it is built in and can be negative.
    metric = limit.metric
    assumed_value = metric.worst if metric.best == "low" or metric.definition else 0.0
    would_break_limit = (assumed_value - pl.col(BASELINE_VALUE)) * limit.direction.value > _get_tolerance(limit)
    limits_worsening = limit.direction is get_worse_direction(metric)
    return pl.when(pl.col(CONSTANT_PREDICTION) & would_break_limit & limits_worsening).then(z * expected / margin)


class CorrectedTests(NamedTuple):
    """The outcome of several tests that are judged together. Each series has a value for each test."""

    # Not corrected for the other tests. It is null where there was nothing to test.
    p_values: pl.Series
    # Whether the whole interval is past the limit, and Holm's procedure rejects it too.
    fails: pl.Series


def correct_for_multiple_tests(checks: pl.DataFrame, z: float) -> CorrectedTests:
    """Apply Holm's correction to all the tests. One that is within its tolerance counts too, with a p-value of 1."""
    is_within_tolerance = (checks[_Z_SCORE] < 0).fill_null(False)
    p_values = (normal_tail(checks[_Z_SCORE]) * checks[_SIDES]).clip(upper_bound=1.0).set(is_within_tolerance, 1.0)
    p_values = ks_p_value(checks[_Z_SCORE]).zip_with(checks[_IS_KS_TEST], p_values)
    return CorrectedTests(p_values, checks[IS_PAST_LIMIT] & holm_rejections(p_values, significance_level(z)))


def estimate_smallest_drop(checks: pl.DataFrame, z: float) -> pl.Series:
    """About the smallest true worsening for which each check would usually fail, if all the others were sound.

    It takes the standard error to stay as it is, so it is rough where a slice has few positives.
    """
    alpha = significance_level(z) / max(1, checks[_Z_SCORE].count())
    by_sides = {sides: normal_quantile(1 - 2 * alpha / sides) for sides in {1, *checks[_SIDES].unique()}}
    critical_z = pl.col(_SIDES).replace_strict(by_sides, return_dtype=pl.Float64)
    critical = z_to_t(critical_z, pl.col(_DEGREES)).clip(lower_bound=z)
    critical = pl.when(_IS_KS_TEST).then(ks_critical_z(alpha)).otherwise(critical)
    return checks.select(pl.col(_ROOM) + (critical + _POWER_Z) * pl.col(_STANDARD_ERROR)).to_series()
