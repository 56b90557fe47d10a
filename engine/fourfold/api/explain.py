"""`ff.explain`."""

from collections.abc import Mapping
from typing import Any, Unpack

import polars as pl

from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.explain import Explanation, explain_change
from fourfold.api.arguments import ArmOptions, attach_arm_arrays, document_options, parse_call
from fourfold.options.table import ArmValue, Column, ExplainOptions, LogInput


@document_options
def explain(
    log: LogInput = None,
    *,
    on: Column | None = None,
    baseline: ArmValue = None,
    candidate: ArmValue = None,
    against: Column | None = None,
    pair_by: Column | None = None,
    **options: Unpack[ExplainOptions],
) -> pl.DataFrame:
    """Split the overall change in a metric into each slice's contribution, from its traffic and from the model.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        on: The key whose values are compared, such as "model_version" or "ts:day". It goes with `baseline`.
        baseline: The value of `on` to compare with, or a range such as "2026-11-01..2026-11-07".
        candidate: The value, values or range of `on` to compare, taken together. Default: all but the baseline.
        against: Another model's prediction or score column, to compare with on the same rows.
        pair_by: An id column that pairs the baseline's rows with the candidate's.

    Returns:
        A row for each slice and metric. `mix_effect` comes from the change in the slice's traffic, `model_effect` from
        the change in its rates, and `total_effect` is their sum. The total effects add up to the overall change.

    Example:
        >>> ff.explain("logs/", on="model_version", baseline="v1", by="country", metrics="recall")
    """
    return run_explain(log, options, ArmOptions(on, baseline, candidate, against, pair_by)).table


def run_explain(log: LogInput, options: Mapping[str, Any], arms: ArmOptions) -> Explanation:
    """As `explain`, but return all that the command line shows."""
    log, options, arms = attach_arm_arrays(log, options, arms)
    comparison_spec = ComparisonSpec.parse(*arms)
    log, settings = parse_call(log, options, ExplainOptions)
    return explain_change(log, comparison_spec, settings)
