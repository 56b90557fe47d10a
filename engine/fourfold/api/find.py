"""`ff.find`."""

from collections.abc import Mapping
from typing import Any, Unpack

import polars as pl

from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.find.find import Findings, find_slices
from fourfold.api.arguments import ArmOptions, attach_arm_arrays, document_options, parse_call
from fourfold.options.table import ArmValue, Column, FindOptions, LogInput


@document_options
def find(
    log: LogInput = None,
    *,
    depth: int = 3,
    on: Column | None = None,
    baseline: ArmValue = None,
    candidate: ArmValue = None,
    against: Column | None = None,
    pair_by: Column | None = None,
    **options: Unpack[FindOptions],
) -> pl.DataFrame:
    """Search for the slices where a metric is worse than in the rest of the log or, given a baseline, where it fell.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        depth: The most keys that one slice combines.
        on: The key whose values are compared, such as "model_version" or "ts:day". It goes with `baseline`.
        baseline: The value of `on` to compare with, or a range such as "2026-11-01..2026-11-07".
        candidate: The value, values or range of `on` to compare, taken together. Default: all but the baseline.
        against: Another model's prediction or score column, to compare with on the same rows.
        pair_by: An id column that pairs the baseline's rows with the candidate's.
        by: The keys to search. Default: those of a tally or a store, but for its period.
        metrics: Count metrics that have a worse direction. Default: f1, or accuracy for a multiclass task.
        ci: The level of the tests. Default: 0.95.
        min_rows: Skip slices with fewer rows than this. Default: 20.

    Returns:
        A row for each finding, with the most `excess_errors` first: the slice, `n`, the metric's `value`, the
        `reference` that it is worse than, and a `p_value` that is corrected for the search.

    Example:
        >>> ff.find("logs/", by=["country", "device", "channel"], metrics="recall")
    """
    return run_find(log, options, ArmOptions(on, baseline, candidate, against, pair_by), depth).table


def run_find(log: LogInput, options: Mapping[str, Any], arms: ArmOptions, depth: int) -> Findings:
    """As `find`, but return all that the command line shows."""
    log, options, arms = attach_arm_arrays(log, options, arms)
    comparison_spec = ComparisonSpec.parse_if_given(*arms)
    log, settings = parse_call(log, options, FindOptions)
    return find_slices(log, comparison_spec, depth, settings)
