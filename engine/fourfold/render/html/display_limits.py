"""Which rows a page of bounded size keeps: the largest slices, the weakest, and the latest periods."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import polars as pl

from fourfold.analysis.report.weakest_slices import kinder_end
from fourfold.formulas.metric import Metric
from fourfold.ir.to_polars import col


@dataclass(frozen=True)
class Room:
    """The most that a page shows of each thing."""

    table_rows: int = 1500
    periods: int = 400
    dots: int = 24
    heat_rows: int = 16
    heat_columns: int = 10
    changes: int = 32
    classes: int = 12
    gates: int = 50

    def halved(self) -> "Room":
        return Room(*(max(getattr(self, field.name) // 2, 2) for field in fields(self)))


def telling(slices: pl.DataFrame, metrics: Sequence[Metric], most: int) -> pl.DataFrame:
    """At most so many rows, in their own order, taken in turn from the largest and from the weakest by each metric."""
    if slices.height <= most:
        return slices
    directed = [metric for metric in metrics if metric.best]
    # Ranks by weakness are stretched, so that the largest slices keep about half of the room.
    ranks = [pl.col("n").rank("ordinal", descending=True)]
    ranks += [
        pl.coalesce(kinder_end(metric), metric.name).rank("ordinal", descending=metric.best == "low") * len(directed)
        - (len(directed) - 1)
        for metric in directed
    ]
    return slices.filter(pl.min_horizontal(ranks).rank("ordinal") <= most)


def largest_values(slices: pl.DataFrame, key: str, most: int) -> pl.Series:
    """The key's values that have the most rows, in their own order."""
    return slices.filter(pl.col("n").rank("ordinal", descending=True) <= most)[key]


def among(rows: pl.DataFrame, key: str, values: Sequence[object] | pl.Series) -> pl.DataFrame:
    """The rows whose key has one of the values, of which null may be one."""
    wanted = pl.Series("wanted", list(values), dtype=rows.schema[key])
    return rows.filter(col(key).is_in(wanted.implode(), nulls_equal=True))


def shares_of(room: int, sizes: Sequence[int]) -> list[int]:
    """Room for each of several lists: short ones are kept whole, and long ones share the rest alike."""
    shares = [0] * len(sizes)
    for done, at in enumerate(sorted(range(len(sizes)), key=lambda at: sizes[at])):
        shares[at] = min(sizes[at], room // (len(sizes) - done))
        room -= shares[at]
    return shares
