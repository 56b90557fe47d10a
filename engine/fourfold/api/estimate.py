"""`ff.estimate`."""

from collections.abc import Mapping
from typing import Any, Unpack

import polars as pl

from fourfold.analysis.estimate.estimate import Estimate, estimate_slices
from fourfold.api.arguments import document_options, parse_call
from fourfold.api.array_options import attach_arrays_with_reference
from fourfold.notes import note
from fourfold.options.checks import parse_boolean
from fourfold.options.keys import read_calibration_keys
from fourfold.options.table import EstimateOptions, LogInput, Names
from fourfold.render.estimate_wording import describe_estimate


@document_options
def estimate(
    log: LogInput = None,
    *,
    reference: LogInput = None,
    reference_table: str | None = None,
    calibrate_by: Names | None = None,
    backtest: bool = False,
    **options: Unpack[EstimateOptions],
) -> pl.DataFrame:
    """Estimate the cells and the metrics that each slice will show once its labels have arrived.

    Scores are calibrated on labelled rows, and each row that waits counts as its chance of being positive. That cannot
    see concept drift, or a shift in the share of positives.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        reference: The labelled rows to learn from, in any of those forms. Default: the log's own. For each option
            that is an array it needs a column of that name, as in {"label": y_test, "score": p_test}.
        reference_table: The table that holds them: in the log's database, or in that of `reference`.
        calibrate_by: The keys whose slices are calibrated apart, or [] for none. Default: those of `by` that are not
            times, and that the reference has.
        backtest: Return, in place of the estimates, how far off they were on the reference's own periods.
        period: The key of the reference's periods, such as "ts:day". Default: a time in `by`, or a store's period.
        ci: The level of the intervals. Default: 0.95.

    Returns:
        A row for each slice: its keys, `n` (the rows with a label), `estimated` (those without), the expected `tp`,
        `fp`, `tn` and `fn`, each metric with its `_low` and `_high`, and `extrapolated`, which marks a slice that the
        reference never had. With `backtest`, a row for each slice and metric.

    Example:
        >>> ff.estimate("store/", by=["period", "country"], metrics=["f1", "roc_auc"])
    """
    result = run_estimate(log, options, reference, calibrate_by, backtest=backtest, reference_table=reference_table)
    for sentence in describe_estimate(result):
        note(sentence)
    return result.table


def run_estimate(
    log: LogInput,
    options: Mapping[str, Any],
    reference: LogInput,
    calibrate_by: Names | None,
    *,
    backtest: bool,
    reference_table: str | None = None,
) -> Estimate:
    """As `estimate`, but return all that the command line shows."""
    calibration_keys = None if calibrate_by is None else read_calibration_keys("calibrate_by", calibrate_by)
    is_backtest = parse_boolean("backtest", backtest)
    if reference is None and reference_table is not None:
        reference = log
    log, reference, options = attach_arrays_with_reference(log, reference, options)
    log, settings = parse_call(log, options, EstimateOptions)
    if reference is not None:
        own_options = {**options, "table": reference_table, "labels": None, "label_table": None}
        reference = parse_call(reference, own_options, EstimateOptions, table_option="reference_table").log
    return estimate_slices(log, reference, settings, calibration_keys, is_backtest=is_backtest)
