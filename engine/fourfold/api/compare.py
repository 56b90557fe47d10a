"""`ff.compare`."""

from collections.abc import Mapping
from typing import Any, Unpack

import polars as pl

from fourfold.analysis.compare import Comparison, compare_arms
from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.api.arguments import ArmOptions, attach_arm_arrays, document_options, parse_call
from fourfold.options.table import ArmValue, Column, CompareOptions, LogInput


@document_options
def compare(
    log: LogInput = None,
    *,
    on: Column | None = None,
    baseline: ArmValue = None,
    candidate: ArmValue = None,
    against: Column | None = None,
    pair_by: Column | None = None,
    max_drop: float | None = None,
    **options: Unpack[CompareOptions],
) -> pl.DataFrame:
    """Test how the metrics of each slice changed from a baseline to a candidate: two models, or two periods.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        on: The key whose values are compared, such as "model_version" or "ts:day". It goes with `baseline`.
        baseline: The value of `on` to compare with, or a range such as "2026-11-01..2026-11-07".
        candidate: The value, values or range of `on` to compare. Default: all but the baseline.
        against: Another model's prediction or score column, to compare with on the same rows.
        pair_by: An id column that pairs the baseline's rows with the candidate's.
        max_drop: The largest worsening that passes. A failure raises nothing.
        ci: The level of the confidence intervals and the tests. Default: 0.95.

    Returns:
        A row for each slice, candidate and metric: `baseline`, `candidate`, `change` with its interval, `p_value` and
        `verdict`. The verdict is corrected for the number of tests in the table, and the p-value is not. With
        `max_drop`, the column `gate` is "pass", "fail" or "undecided". For `score_drift` and `psi`, `change` is the
        distance between the two sides' scores, and `baseline` and `candidate` are null.

    Example:
        >>> ff.compare("logs/", on="model_version", baseline="v1", by="country", metrics="f1")
    """
    return run_compare(log, options, ArmOptions(on, baseline, candidate, against, pair_by), max_drop).table


def run_compare(
    log: LogInput, options: Mapping[str, Any], arms: ArmOptions, max_drop: float | None, *, with_summary: bool = False
) -> Comparison:
    """As `compare`, but return all that the command line shows."""
    log, options, arms = attach_arm_arrays(log, options, arms)
    log, settings = parse_call(log, options, CompareOptions)
    comparison_spec = ComparisonSpec.parse_for_models(*arms) if settings.models else ComparisonSpec.parse(*arms)
    return compare_arms(log, comparison_spec, max_drop, settings, with_overall=with_summary)
