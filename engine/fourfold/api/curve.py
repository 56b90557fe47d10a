"""`ff.curve`."""

from collections.abc import Sequence
from typing import Unpack

import polars as pl

from fourfold.analysis.curve import compute_curve
from fourfold.api.arguments import document_options, parse_call
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.options.checks import list_of, parse_number
from fourfold.options.table import CurveOptions, LogInput


@document_options
def curve(
    log: LogInput = None,
    *,
    threshold: float | Sequence[float] | None = None,
    all_thresholds: bool = False,
    **options: Unpack[CurveOptions],
) -> pl.DataFrame:
    """Compute the cells and count metrics at many thresholds in one scan: the ROC and precision-recall curves.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        threshold: The thresholds. Default: at most 50 round numbers, spread as the scores are.
        all_thresholds: Take every distinct score of each slice as a threshold.
        metrics: Count metrics. Default: precision, recall, fpr, f1.

    Returns:
        A row for each slice and `threshold`, with the cells and metrics that `evaluate` gives at that threshold.

    Example:
        >>> ff.curve("logs/", by="model_version", threshold=[0.3, 0.5, 0.7])
    """
    log, settings = parse_call(log, options, CurveOptions)
    thresholds = [] if threshold is None else sorted(set(list_of(parse_number)("threshold", threshold)))
    if thresholds and all_thresholds:
        raise FourfoldError(
            f"Pass {format_option('threshold')} or {format_option('all_thresholds', True)}, not both.",
            option="all_thresholds",
        )
    return compute_curve(log, settings, thresholds, all_thresholds=all_thresholds)
