"""`ff.threshold`."""

from collections.abc import Sequence
from typing import Unpack

import polars as pl

from fourfold.analysis.threshold import find_best_thresholds, parse_goal
from fourfold.api.arguments import document_options, parse_call
from fourfold.options.table import CurveOptions, LogInput


@document_options
def threshold(
    log: LogInput,
    *,
    maximize: str | None = None,
    subject_to: str | Sequence[str] | None = None,
    cost_fp: float | None = None,
    cost_fn: float | None = None,
    **options: Unpack[CurveOptions],
) -> pl.DataFrame:
    """Find the threshold of each slice that maximizes a count metric, or that costs least. Ties go to the higher one.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store.
        maximize: The count metric to maximize. Default: f1, unless costs are given.
        subject_to: Conditions that the threshold must meet, such as "precision>=0.9".
        cost_fp: What a false positive costs. It goes with `cost_fn`, in place of `maximize`.
        cost_fn: What a false negative costs.

    Returns:
        A row for each slice: its `threshold`, the cells and metrics there, and with costs their total in `cost`. Where
        no threshold qualifies these are null, and `reason` says why. Other functions take it as `threshold_table`.

    Example:
        >>> ff.threshold("logs/", by="country", maximize="recall", subject_to="precision>=0.9")
    """
    goal = parse_goal(maximize, subject_to, cost_fp, cost_fn)
    log, settings = parse_call(log, options, CurveOptions)
    return find_best_thresholds(log, settings, goal)
