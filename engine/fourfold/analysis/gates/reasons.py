"""The reason that goes with each verdict on a metric, in words. The expressions read the columns of `add_evidence`."""

import polars as pl

from fourfold.analysis.comparison.estimates import (
    BASELINE_SIZE,
    BASELINE_VALUE,
    CHANGE,
    CHANGE_MARGIN_HIGH,
    CHANGE_MARGIN_LOW,
    CONSTANT_PREDICTION,
    EFFECTIVE_NEGATIVES,
    EFFECTIVE_POSITIVES,
    MARGIN_HIGH,
    MARGIN_LOW,
    VALUE,
)
from fourfold.analysis.comparison.narrow_intervals import TOO_NARROW
from fourfold.analysis.gates.evidence import FLAGS_NOTHING, WORSENING, WORSENING_HIGH, WORSENING_LOW, for_missed_label
from fourfold.analysis.gates.limits import Direction, Limit, Tolerance
from fourfold.analysis.results import SLICE_ROWS
from fourfold.formulas.metric import Metric

NO_PERIOD = "no period is ready to judge"
NO_ROWS = "no rows"
NO_LABELLED_ROWS = "no labelled rows"
NO_CANDIDATE = "no rows of a candidate"
NO_EARLIER_ROWS = "no earlier rows to choose the baseline by"
NO_BASELINE_SCORES = "no scores in the baseline"
NO_INTERVAL = "there is no interval to weigh"
NARROW_INTERVAL = f"; the interval {TOO_NARROW}: "
NO_CLUSTER_SUMS = "the store lacks its sums by cluster"
STILL_PROVISIONAL = "the period is provisional: its labels are still arriving"


def format_number(value: pl.Expr) -> pl.Expr:
    """Format a number with three decimals, or with two significant digits if it is small."""
    return pl.when(value.abs() < 0.01).then(value.round_sig_figs(2)).otherwise(value.round(3)).cast(pl.String)


def describe_check(limit: Limit) -> pl.Expr:
    """Say how the metric stands against its limit, or why that could not be measured."""
    if limit.metric.family == "drift":
        return _describe_drift(limit)
    if limit.tolerance is None:
        measured = _describe_bound(limit)
    elif limit.is_two_sided:
        measured = _describe_change(limit.tolerance)
    else:
        measured = _describe_drop(limit.tolerance)
    # A sentence is null if any number in it is.
    return pl.coalesce(measured, _describe_undefined(limit.metric))


def describe_correction(test_count: int) -> str:
    """The end of the reason for a check that would have failed, but for the correction for multiple tests."""
    if test_count == 1:
        return ", but with so few periods in the baseline that could be chance"
    return f", but among {test_count:,} checks that could be chance"


def _describe_bound(limit: Limit) -> pl.Expr:
    value = pl.col(VALUE)
    low = (value - pl.col(MARGIN_LOW)).clip(*limit.metric.range)
    high = (value + pl.col(MARGIN_HIGH)).clip(*limit.metric.range)
    return pl.format(
        "{} [{}, {}] against a {} of {}",
        format_number(value),
        format_number(low),
        format_number(high),
        pl.lit("maximum" if limit.direction is Direction.UP else "minimum"),
        pl.col(BASELINE_VALUE),
    )


def _describe_values() -> pl.Expr:
    return pl.format("{} to {}", format_number(pl.col(BASELINE_VALUE)), format_number(pl.col(VALUE)))


def _describe_change(max_change: Tolerance) -> pl.Expr:
    change = pl.col(CHANGE)
    low, high = change - pl.col(CHANGE_MARGIN_LOW), change + pl.col(CHANGE_MARGIN_HIGH)
    allowed = pl.lit(str(max_change))
    if max_change.is_relative:
        allowed = pl.format("{} ({})", allowed, format_number(max_change.amount * pl.col(BASELINE_VALUE).abs()))
    figures = map(format_number, (change, low, high))
    return pl.format("{}, a change of {} [{}, {}] where {} is allowed", _describe_values(), *figures, allowed)


def _describe_drop(max_drop: Tolerance) -> pl.Expr:
    values = _describe_values()
    worsening, low, high = (format_number(pl.col(name)) for name in (WORSENING, WORSENING_LOW, WORSENING_HIGH))
    allowed = pl.lit(str(max_drop))
    return (
        pl.when(pl.col(WORSENING_HIGH) <= 0)
        .then(pl.format("{}, and surely no worse", values))
        .when(pl.col(WORSENING) <= 0)
        .then(pl.format("{}, at worst a drop of {}", values, high))
        .otherwise(pl.format("{}, worse by {} [{}, {}] where {} is allowed", values, worsening, low, high, allowed))
    )


def _describe_drift(limit: Limit) -> pl.Expr:
    figures = (format_number(pl.col(name)) for name in (WORSENING, WORSENING_LOW, WORSENING_HIGH))
    measured = pl.format(
        "the scores are {} [{}, {}] from the baseline's, where {} is allowed", *figures, pl.lit(str(limit.tolerance))
    )
    return (
        pl.when(pl.col(SLICE_ROWS) == 0)
        .then(pl.lit("no rows with a score"))
        .when(pl.col(BASELINE_SIZE) == 0)
        .then(pl.lit(NO_BASELINE_SCORES))
        .otherwise(measured.fill_null("every weight on one side is 0"))
    )


def _describe_undefined(metric: Metric) -> pl.Expr:
    is_undefined = pl.col(VALUE).is_null()
    cause = f"{metric.undefined}, or no scores" if metric.family == "ranking" else metric.undefined
    no_rows = NO_LABELLED_ROWS if metric.needs_label else metric.undefined
    return (
        pl.when(is_undefined & (pl.col(SLICE_ROWS) == 0))
        .then(pl.lit(no_rows))
        .when(pl.col(CONSTANT_PREDICTION))
        .then(_describe_constant_prediction())
        .when(is_undefined)
        .then(pl.lit(f"undefined: {cause}"))
        .when(pl.col(BASELINE_VALUE).is_not_null())
        .then(pl.format("{}, but {}", format_number(pl.col(VALUE)), pl.lit(NO_INTERVAL)))
        .when(pl.col(BASELINE_SIZE) == 0)
        .then(pl.lit(f"{no_rows} in the baseline"))
        .otherwise(pl.lit(f"undefined in the baseline: {cause}"))
    )


def _describe_constant_prediction() -> pl.Expr:
    rows = for_missed_label(EFFECTIVE_POSITIVES, EFFECTIVE_NEGATIVES).round().cast(pl.Int64)
    plural = pl.when(rows == 1).then(pl.lit("")).otherwise(pl.lit("s"))
    return (
        pl.when(FLAGS_NOTHING)
        .then(pl.format("nothing was flagged, among {} positive{}", rows, plural))
        .otherwise(pl.format("everything was flagged, among {} negative{}", rows, plural))
    )
