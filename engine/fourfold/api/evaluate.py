"""`ff.evaluate`."""

from collections.abc import Mapping
from typing import Any, Unpack

import polars as pl

from fourfold.analysis.conditions import parse_conditions
from fourfold.analysis.evaluate import Evaluation, evaluate_slices
from fourfold.api.arguments import document_options, parse_call
from fourfold.options.table import EvaluateOptions, LogInput, Names


@document_options
def evaluate(log: LogInput = None, *, require: Names | None = None, **options: Unpack[EvaluateOptions]) -> pl.DataFrame:
    """Compute the confusion matrix's cells and the metrics of each slice.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        require: Conditions that every row should meet, such as "recall>=0.6". A failure raises nothing.

    Returns:
        A row for each slice: its keys, the row counts `n`, `unlabelled` and `unscored`, the cells `tp`, `fp`, `tn` and
        `fn`, and the metrics. An undefined metric is null, and a note says why. With `require`, the column `verdict`
        is "pass" or "fail".

    Example:
        >>> ff.evaluate("logs/", by=["model_version", "country"], metrics=["precision", "f2"])
    """
    return run_evaluate(log, options, require).table


def run_evaluate(
    log: LogInput, options: Mapping[str, Any], require: Names | None = None, *, with_summary: bool = False
) -> Evaluation:
    """As `evaluate`, but return all that the command line shows."""
    log, settings = parse_call(log, options, EvaluateOptions)
    requirements = parse_conditions("require", require, settings.metrics)
    return evaluate_slices(log, settings, requirements, with_summary=with_summary)
