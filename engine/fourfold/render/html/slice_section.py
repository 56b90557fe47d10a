"""A page's tables: the slices, and the confusion matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.report.report_data import Overview
from fourfold.binding.keys import groupings_of
from fourfold.render.html.display_limits import Room, shares_of, telling
from fourfold.render.html.formatting import Row

_MOST_CONFUSIONS = 12


@dataclass(frozen=True)
class SliceTable:
    """Each row goes with the place of its keys in `groupings`. `total` counts those left out too."""

    groupings: Sequence[tuple[str, ...]]
    rows: Sequence[tuple[int, Row]]
    total: int
    # Whether the rows stand in an order that the user asked for.
    is_ordered: bool = False


@dataclass(frozen=True)
class Matrix:
    """`cells` are by actual and predicted class. With too many classes, only the commonest `confusions` are kept."""

    classes: Sequence[str]
    cells: Mapping[tuple[str, str], Row]
    confusions: Sequence[Row]
    class_count: int
    amount: str


def slice_table(seen: Overview, room: Room) -> SliceTable:
    if seen.listed is not None:
        named = groupings_of(seen.roles.segments, seen.settings.slicing)
        places = {name: place for place, name in enumerate(name for name, keys in named.items() if keys)}
        is_tagged = seen.settings.slicing != "cross"
        rows = [(places[row["slice"]] if is_tagged else 0, row) for row in seen.listed[: room.table_rows].to_dicts()]
        return SliceTable([named[name] for name in places], rows, seen.listed.height, is_ordered=True)
    sizes = [table.height for table in seen.slices.values()]
    shares = shares_of(room.table_rows, sizes)
    kept = [
        (keys, telling(table, seen.measures.metrics, share))
        for (keys, table), share in zip(seen.slices.items(), shares, strict=True)
        if share
    ]
    rows = [(place, row) for place, (_, table) in enumerate(kept) for row in table.to_dicts()]
    return SliceTable([keys for keys, _ in kept], rows, sum(sizes))


def _amount(cells: pl.DataFrame) -> str:
    return "weight" if "weight" in cells.columns else "n"


def confusions(cells: pl.DataFrame) -> pl.DataFrame:
    """The wrong cells of a matrix, the largest first."""
    wrong = cells.filter(pl.col("actual") != pl.col("predicted"))
    return wrong.sort(_amount(cells), descending=True, maintain_order=True)


def matrix(seen: Overview, room: Room) -> Matrix | None:
    if (cells := seen.matrix) is None:
        return None
    classes = seen.sides or pl.concat([cells["actual"], cells["predicted"]]).unique(maintain_order=True).to_list()
    if len(classes) > room.classes:
        return Matrix((), {}, confusions(cells).head(_MOST_CONFUSIONS).to_dicts(), len(classes), _amount(cells))
    found = {(row["actual"], row["predicted"]): row for row in cells.to_dicts()}
    return Matrix(classes, found, (), len(classes), _amount(cells))
