"""From changes to a table of verdicts: `pass`, `fail` or `undecided`.

A check is one limit on one metric in one slice. Its verdict depends on all the checks that are judged with it, so
checks are built first, and decided together.
"""

from typing import Literal, TypeAlias

import polars as pl

from fourfold.analysis.comparison.estimates import BASELINE_VALUE, CHANGE, METRIC, VALUE
from fourfold.analysis.comparison.narrow_intervals import NARROW_REASON
from fourfold.analysis.gates.evidence import (
    EVIDENCE_COLUMNS,
    IS_PAST_LIMIT,
    IS_WITHIN_LIMIT,
    WORSENING_HIGH,
    add_evidence,
    correct_for_multiple_tests,
)
from fourfold.analysis.gates.limits import Limit
from fourfold.analysis.gates.overdispersion import PERIOD_VARIANCE
from fourfold.analysis.gates.reasons import NARROW_INTERVAL, describe_check, describe_correction
from fourfold.analysis.results import SLICE_ROWS
from fourfold.analysis.slice_names import SLICE_NAME

# What a failure does: "fail" makes the run exit 1, and "warn" is only reported.
Severity: TypeAlias = Literal["fail", "warn"]

# Of a table of verdicts: whether a check counts against its gate, and whether it also makes the run exit 1.
IS_FAILING = (pl.col("verdict") == "fail") | (pl.col("strict") & (pl.col("verdict") == "undecided"))
FAILS_RUN = IS_FAILING & (pl.col("severity") == "fail")


def build_checks(changes: pl.DataFrame, limit: Limit, z: float, *, gate: str, slice_name: pl.Expr) -> pl.DataFrame:
    """Build a check of each change. Slices are named as text, so that the checks of different gates can be stacked."""
    evidence = add_evidence(changes, limit, z).with_columns(slice_name.alias(SLICE_NAME))
    value, reference = pl.col(VALUE), pl.col(BASELINE_VALUE)
    if limit.metric.family == "drift" and limit.tolerance is not None:
        value, reference = pl.col(CHANGE), pl.lit(limit.tolerance.amount, pl.Float64)
    narrow_reason = pl.col(NARROW_REASON) if NARROW_REASON in changes.columns else pl.lit(None, pl.String)
    return evidence.select(
        *EVIDENCE_COLUMNS,
        pl.when(pl.col(WORSENING_HIGH).is_not_null()).then(narrow_reason).alias(NARROW_REASON),
        gate=pl.lit(gate),
        period=pl.lit(None),
        segment=SLICE_NAME,
        metric=METRIC,
        value=value,
        reference=reference,
        reason=describe_check(limit),
        rows=SLICE_ROWS,
        possible_drop=WORSENING_HIGH,
        period_sd=pl.col(PERIOD_VARIANCE).sqrt() if PERIOD_VARIANCE in changes.columns else pl.lit(None, pl.Float64),
    )


def decide_verdicts(checks: pl.DataFrame, z: float) -> pl.DataFrame:
    """Give each check its verdict, in the same order.

    It fails if its whole interval is past the limit and Holm's procedure rejects it. It passes if the whole interval is
    within the limit. Any other check is undecided.
    """
    tests = correct_for_multiple_tests(checks, z)
    verdict = (
        pl.when(tests.fails)
        .then(pl.lit("fail"))
        .when(IS_WITHIN_LIMIT)
        .then(pl.lit("pass"))
        .otherwise(pl.lit("undecided"))
    )
    correction = pl.when(pl.col(IS_PAST_LIMIT) & ~tests.fails).then(pl.lit(describe_correction(tests.p_values.count())))
    reason = pl.concat_str("reason", correction, ignore_nulls=True)
    if NARROW_REASON in checks.columns:
        reason = pl.concat_str(reason, pl.lit(NARROW_INTERVAL) + pl.col(NARROW_REASON), ignore_nulls=True)
    return checks.with_columns(p_value=tests.p_values, verdict=verdict, reason=reason).drop(
        *EVIDENCE_COLUMNS, NARROW_REASON, strict=False
    )


def set_consequences(verdicts: pl.DataFrame, *, strict: bool, severity: Severity = "fail") -> pl.DataFrame:
    """Say of some verdicts whether an undecided one counts as failed, and what a failure does."""
    return verdicts.with_columns(severity=pl.lit(severity), strict=pl.lit(strict))


def has_failed(verdicts: pl.DataFrame) -> bool:
    """Whether these verdicts mean exit status 1."""
    return not verdicts.filter(FAILS_RUN).is_empty()


def name_periods(verdicts: pl.DataFrame) -> pl.Expr:
    """The name of each verdict's period, as `format_period` gives it."""
    if verdicts.schema["period"] == pl.Datetime:
        return pl.col("period").dt.to_string("%Y-%m-%dT%H")
    return pl.col("period").cast(pl.String)


def list_periods(verdicts: pl.DataFrame) -> list[str]:
    """The names of the periods that these verdicts are on, in order."""
    return verdicts.select(name_periods(verdicts).drop_nulls().unique().sort()).to_series().to_list()
