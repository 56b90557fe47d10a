"""`ff.calibration`."""

from typing import Unpack

import polars as pl

from fourfold.analysis.calibration import compute_calibration
from fourfold.api.arguments import document_options, parse_call
from fourfold.options.table import CalibrationOptions, LogInput


@document_options
def calibration(log: LogInput = None, **options: Unpack[CalibrationOptions]) -> pl.DataFrame:
    """Compare the mean score with the observed rate of positives, in bins of the score.

    Bins are closed on the right, and the first includes 0. For a multiclass task the score is the confidence in the
    predicted class, and the observed rate is how often that class is correct.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.

    Returns:
        A row for each slice and bin that has rows: `score_low`, `score_high`, `n`, `mean_score` and `observed_rate`.

    Example:
        >>> ff.calibration("logs/", by="model_version", bins=20)
    """
    log, settings = parse_call(log, options, CalibrationOptions)
    return compute_calibration(log, settings)
