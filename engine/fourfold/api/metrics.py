"""`ff.metrics`."""

import polars as pl

from fourfold.analysis.metrics import build_catalogue_table


def metrics() -> pl.DataFrame:
    """List the metrics that Fourfold can compute.

    Returns:
        A row for each `metric`: its `family`, its `aliases`, whether it is `best` when high or low, its range from
        `low` to `high`, its `formula` if it is one of the cells, its `reading` in words, and when it is `undefined`.

    Example:
        >>> ff.metrics().filter(family="ranking")
    """
    return build_catalogue_table()
