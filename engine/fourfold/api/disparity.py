"""`ff.disparity`."""

from collections.abc import Mapping
from typing import Any, Unpack

import polars as pl

from fourfold.analysis.comparison.groups import GroupSpec
from fourfold.analysis.disparity import Disparities, measure_disparities
from fourfold.api.arguments import document_options, parse_call
from fourfold.api.array_options import attach_arrays
from fourfold.options.checks import parse_boolean
from fourfold.options.table import ArmValue, Columns, DisparityOptions, LogInput


@document_options
def disparity(
    log: LogInput = None,
    *,
    on: Columns | None = None,
    baseline: ArmValue = None,
    summary: bool = False,
    min_ratio: float | None = None,
    **options: Unpack[DisparityOptions],
) -> pl.DataFrame:
    """Measure how the model's metrics differ between groups, such as sexes or age bands.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        on: The key whose values are the groups, such as "sex" or "age:25/45". Several give their intersections.
        baseline: The reference group, by its value of each key of `on`. Default: the rest of the slice.
        summary: Return each metric's largest gap and smallest ratio, in place of a row for each group.
        min_ratio: The least share that one group's value may be of another's, such as 0.8. With `baseline`, only
            pairs with that group count. A failure raises nothing.
        metrics: The metrics to compare. Default: selection_rate, fpr, fnr; or accuracy for an average of classes.
        ci: The level of the confidence intervals and the tests. Default: 0.95.
        min_rows: Leave out groups with fewer rows than this. They still count toward the rest.

    Returns:
        A row for each slice, metric and group: `n`, `value`, `reference`, `difference` and `ratio` with their
        intervals, and the difference's `p_value`, which is not corrected. With `summary`, a row for each slice and
        metric: `gap` and `ratio` with their intervals, of which `gap_low` and `ratio_high` allow for the number of
        groups. With `min_ratio`, the column `gate` is "pass", "fail" or "undecided".

    Example:
        >>> ff.disparity("logs/", on="race", metrics=["selection_rate", "fpr", "fnr"])
    """
    log, attached = attach_arrays(log, {**options, "on": on})
    group_spec = GroupSpec.parse(attached.pop("on"), baseline)
    return run_disparity(log, attached, group_spec, min_ratio, summary=summary).table


def run_disparity(
    log: LogInput,
    options: Mapping[str, Any],
    group_spec: GroupSpec,
    min_ratio: float | None,
    *,
    summary: bool,
    with_overall: bool = False,
) -> Disparities:
    """As `disparity`, but return all that the command line shows."""
    summary = parse_boolean("summary", summary)
    log, settings = parse_call(log, options, DisparityOptions)
    return measure_disparities(
        log, group_spec, settings, min_ratio=min_ratio, summary=summary, with_overall=with_overall
    )
