"""The statistics of a gate: a one-sided z-test of each change against its limit, and Holm's correction."""

from typing import NamedTuple

import polars as pl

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
    name_baseline_column,
)
from fourfold.analysis.gates.limits import Direction, Limit, get_worse_direction
from fourfold.formulas.significance import holm_rejections, normal_tail, significance_level

# The change in the direction that can break the limit, and the ends of its interval.
WORSENING = "ff_worsening"
WORSENING_LOW = "ff_worsening_low"
WORSENING_HIGH = "ff_worsening_high"
# By how many standard errors the worsening exceeds the tolerance. It is -1 if it does not, and null with no test.
Z_SCORE = "ff_z_score"
# Whether the whole interval is within the tolerance.
IS_WITHIN_LIMIT = "ff_is_within_limit"

# A model that flags nothing fails once its positives rule out even this recall, or the baseline's if that is lower.
# The same goes for the specificity of a model that flags everything.
MIN_EXPECTED_RECALL = 0.25

# For a model with a constant prediction: whether it flags nothing, rather than everything.
FLAGS_NOTHING = pl.col(RECALL).fill_null(1.0) == 0


def add_evidence(changes: pl.DataFrame, limit: Limit, z: float) -> pl.DataFrame:
    """Test each change against a limit, with no correction yet. This adds the five columns above."""
    worsening = limit.direction.value * pl.col(CHANGE)
    if limit.direction is Direction.UP:
        margin_low = pl.col(CHANGE_MARGIN_LOW)
        margin_high = pl.col(CHANGE_MARGIN_HIGH)
    else:
        margin_low = pl.col(CHANGE_MARGIN_HIGH)
        margin_high = pl.col(CHANGE_MARGIN_LOW)
    z_score = (
        pl.when(worsening > limit.tolerance)
        .then(z * (worsening - limit.tolerance) / margin_low)
        .when(margin_low.is_not_null())
        .then(-1.0)
    )
    return changes.with_columns(
        worsening.alias(WORSENING),
        (worsening - margin_low).alias(WORSENING_LOW),
        (worsening + margin_high).alias(WORSENING_HIGH),
        pl.coalesce(z_score, _constant_prediction_z_score(limit, z)).alias(Z_SCORE),
        (worsening + margin_high <= limit.tolerance).alias(IS_WITHIN_LIMIT),
    )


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

    # The undefined metric is taken to be at its worst, or at chance level if it can be negative.
    metric = limit.metric
    assumed_value = metric.worst if metric.best == "low" else 0.0
    would_break_limit = (assumed_value - pl.col(BASELINE_VALUE)) * limit.direction.value > limit.tolerance
    limits_worsening = limit.direction is get_worse_direction(metric)
    return pl.when(pl.col(CONSTANT_PREDICTION) & would_break_limit & limits_worsening).then(z * expected / margin)


class CorrectedTests(NamedTuple):
    """The outcome of several tests that are judged together. Each series has a value for each test."""

    # One-sided and not corrected. It is null where there was nothing to test.
    p_values: pl.Series
    # Whether the whole interval is past the limit, which would be a failure if this test stood alone.
    is_past_limit: pl.Series
    # Whether Holm's procedure rejects it too.
    fails: pl.Series


def correct_for_multiple_tests(z_scores: pl.Series, z: float) -> CorrectedTests:
    """Apply Holm's correction to all the tests. One that is within its tolerance counts too, with a p-value of 1."""
    is_within_tolerance = (z_scores < 0).fill_null(False)
    p_values = normal_tail(z_scores).set(is_within_tolerance, 1.0)
    is_past_limit = (z_scores > z).fill_null(False)
    return CorrectedTests(p_values, is_past_limit, is_past_limit & holm_rejections(p_values, significance_level(z)))
