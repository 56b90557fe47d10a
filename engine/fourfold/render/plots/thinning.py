"""Fewer points for a curve that has a row for every distinct score."""

from collections.abc import Sequence

import polars as pl

from fourfold.render.plots.drawn_slices import SLICE_NUMBER

# A line is cut into this many pieces of equal length, and keeps the first and last point of each.
_PIECES = 400


def thin_lines(table: pl.DataFrame, columns: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    """Sort each slice's rows by threshold, and drop those that hardly move the line. Also a caption, if any went.

    Length is measured over all the `columns`, each as a share of its span, so a jump in any one keeps both its ends.
    """
    table = table.sort(SLICE_NUMBER, "threshold")
    values = [pl.col(name) for name in columns]
    steps = [(value.diff().abs() / (value.max() - value.min())).fill_nan(0) for value in values]
    length = pl.sum_horizontal(steps).cum_sum()
    piece = (length / length.last() * _PIECES).fill_nan(0).floor()
    is_end = piece.is_first_distinct() | piece.is_last_distinct() | (pl.len() <= 2 * _PIECES)
    kept = table.filter(is_end.over(SLICE_NUMBER))
    if kept.height == table.height:
        return table, []
    return kept, [f"Drawn through {kept.height:,} of {table.height:,} points, evenly spaced along each line."]
