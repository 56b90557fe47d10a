"""From changes to a table of verdicts: `pass`, `fail` or `undecided`.

A check is one limit on one metric in one slice. Its verdict depends on all the checks that are judged with it, so
checks are built first, and decided together.
"""

from datetime import date

import polars as pl

from fourfold.analysis.comparison.estimates import BASELINE_VALUE, METRIC, VALUE
from fourfold.analysis.gates.evidence import (
    IS_WITHIN_LIMIT,
    WORSENING_HIGH,
    Z_SCORE,
    add_evidence,
    correct_for_multiple_tests,
)
from fourfold.analysis.gates.limits import Limit
from fourfold.analysis.gates.reasons import describe_check, describe_correction
from fourfold.analysis.results import SLICE_ROWS
from fourfold.analysis.slice_names import SLICE_NAME
from fourfold.store.run_records import VERDICT_TYPES


def build_checks(
    changes: pl.DataFrame, limit: Limit, z: float, *, gate: str, slice_name: pl.Expr, period: date | None = None
) -> pl.DataFrame:
    """Build a check of each change. Slices are named as text, so that the checks of different gates can be stacked."""
    evidence = add_evidence(changes, limit, z).with_columns(slice_name.alias(SLICE_NAME))
    return evidence.select(
        Z_SCORE,
        IS_WITHIN_LIMIT,
        gate=pl.lit(gate),
        period=pl.lit(period),
        segment=SLICE_NAME,
        metric=METRIC,
        value=VALUE,
        reference=BASELINE_VALUE,
        reason=describe_check(limit),
        rows=SLICE_ROWS,
        possible_drop=WORSENING_HIGH,
    )


def decide_verdicts(checks: pl.DataFrame, z: float) -> pl.DataFrame:
    """Give each check its verdict, in the same order.

    It fails if its whole interval is past the limit and Holm's procedure rejects it. It passes if the whole interval is
    within the limit. Any other check is undecided.
    """
    tests = correct_for_multiple_tests(checks[Z_SCORE], z)
    verdict = (
        pl.when(tests.fails)
        .then(pl.lit("fail"))
        .when(IS_WITHIN_LIMIT)
        .then(pl.lit("pass"))
        .otherwise(pl.lit("undecided"))
    )
    correction = pl.when(tests.is_past_limit & ~tests.fails).then(pl.lit(describe_correction(tests.p_values.count())))
    reason = pl.concat_str("reason", correction, ignore_nulls=True)
    return checks.with_columns(p_value=tests.p_values, verdict=verdict, reason=reason).select(list(VERDICT_TYPES))


def has_failed(verdicts: pl.DataFrame, strict: bool = False) -> bool:
    """Whether these verdicts mean exit status 1. With `strict`, an undecided one does too."""
    failing = ["fail", "undecided"] if strict else ["fail"]
    return bool(verdicts["verdict"].is_in(failing).any())
