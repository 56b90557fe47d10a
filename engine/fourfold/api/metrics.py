"""`ff.metrics`."""

import polars as pl

from fourfold.analysis.metrics import build_catalogue_table


def metrics() -> pl.DataFrame:
    """List the metrics that Fourfold can compute.

    Returns:
        A row for each `metric`: its `family`, its `aliases`, whether it is `best` when high or low, its range from
        `low` to `high`, its `formula` if it is one of counts, its `reading` in words, when it is `undefined`, and
        whether it `needs_label`.

    Example:
        >>> ff.metrics().filter(family="ranking")
    """
    return build_catalogue_table()
