"""`ff.threshold`."""

from collections.abc import Sequence
from typing import Unpack

import polars as pl

from fourfold.analysis.threshold import GoalOptions, find_best_thresholds, parse_goal
from fourfold.api.arguments import document_options, parse_call
from fourfold.api.array_options import attach_arrays
from fourfold.options.table import Column, CurveOptions, LogInput


@document_options
def threshold(
    log: LogInput = None,
    *,
    maximize: str | None = None,
    minimize: str | None = None,
    subject_to: str | Sequence[str] | None = None,
    cost_fp: float | Column | None = None,
    cost_fn: float | Column | None = None,
    **options: Unpack[CurveOptions],
) -> pl.DataFrame:
    """Find the threshold of each slice with the best count metric, or the lowest cost. Ties go to the higher one.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        maximize: The count metric to maximize, or a formula such as "profit=100*tp-5*fp". Default: f1.
        minimize: The one to minimize, in place of `maximize`.
        subject_to: Conditions that the threshold must meet, such as "precision>=0.9".
        cost_fp: What a false positive costs: a number, or a column. It goes with `cost_fn`, in place of `maximize`.
        cost_fn: What a false negative costs: a number, or a column such as the payment's amount.

    Returns:
        A row for each slice: its `threshold`, the cells and metrics there, and with costs their total in `cost`. Where
        no threshold qualifies these are null, and `reason` says why. Other functions take it as `threshold_table`.

    Example:
        >>> ff.threshold("logs/", by="country", maximize="recall", subject_to="precision>=0.9")
    """
    log, attached = attach_arrays(log, {**options, "cost_fp": cost_fp, "cost_fn": cost_fn})
    goal_options = GoalOptions(maximize, minimize, subject_to, attached.pop("cost_fp"), attached.pop("cost_fn"))
    log, settings = parse_call(log, attached, CurveOptions)
    return find_best_thresholds(log, settings, parse_goal(goal_options, settings.metrics))
