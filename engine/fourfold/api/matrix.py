"""`ff.matrix`."""

from typing import Unpack

import polars as pl

from fourfold.analysis.matrix import compute_matrix
from fourfold.api.arguments import document_options, parse_call
from fourfold.options.table import LogInput, MatrixOptions


@document_options
def matrix(log: LogInput = None, **options: Unpack[MatrixOptions]) -> pl.DataFrame:
    """Compute the confusion matrix of each slice, as a long table.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.

    Returns:
        A row for each slice, `actual` class and `predicted` class, with its number of rows in `n` and, given weights,
        their sum in `weight`. A binary task has all four cells, and a multiclass one has those that occur.

    Example:
        >>> ff.matrix("animals.csv", label="species", prediction="guess")
    """
    log, settings = parse_call(log, options, MatrixOptions)
    return compute_matrix(log, settings)
