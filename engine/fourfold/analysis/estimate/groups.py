"""Rows numbered by their group, so that sums by group are operations on arrays."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from fourfold.ir.to_polars import col, cols, join_nulls_equal

Floats: TypeAlias = npt.NDArray[np.float64]
Indexes: TypeAlias = npt.NDArray[np.intp]
Mask: TypeAlias = npt.NDArray[np.bool_]

_NUMBER = "ff_group_number"
_ROW = "ff_row_number"
# Pairs are numbered through a table with a place for each possible one, while that is no larger than this per row.
_MAX_PLACES_PER_ROW = 16


class Groups(NamedTuple):
    """Each row's group, as a number below `size`. A group need not have rows."""

    ids: Indexes
    size: int

    def sum(self, values: npt.ArrayLike) -> Floats:
        return np.bincount(self.ids, values, self.size).astype(np.float64, copy=False)

    def take(self, rows: Indexes | Mask | slice) -> "Groups":
        return Groups(self.ids[rows], self.size)


class Pairs(NamedTuple):
    """Rows grouped by two groups at once. The pairs that occur are in order, by `first` and then by `second`.

    Attributes:
        of_rows: Each row's pair.
        first: Each pair's group of the first kind.
        second: Likewise, of the second.
    """

    of_rows: Groups
    first: Groups
    second: Groups


def number_pairs(first: Groups, second: Groups) -> Pairs:
    places = first.ids * second.size + second.ids
    if first.size * second.size <= _MAX_PLACES_PER_ROW * len(places):
        occurs = np.zeros(first.size * second.size, np.bool_)
        occurs[places] = True
        used = np.flatnonzero(occurs)
        numbers = np.empty(len(occurs), np.intp)
        numbers[used] = np.arange(len(used))
        ids = numbers[places]
    else:
        used, ids = np.unique(places, return_inverse=True)
    firsts, seconds = np.divmod(used, second.size)
    return Pairs(Groups(ids, len(used)), Groups(firsts, first.size), Groups(seconds, second.size))


def number_by_keys(table: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, Groups]:
    """The distinct values of some keys, in order, and the place of each of the table's rows among them.

    With no keys there is one group, and the table of values has a row and no columns.
    """
    if not keys:
        return pl.DataFrame(height=1), Groups(np.zeros(table.height, np.intp), 1)
    values = table.select(cols(keys))
    distinct = values.unique().sort(cols(keys), nulls_last=True)
    numbered = join_nulls_equal(values.with_row_index(_ROW), distinct.with_row_index(_NUMBER), keys)
    ids = np.empty(table.height, np.intp)
    ids[numbered[_ROW].to_numpy()] = numbered[_NUMBER].to_numpy()
    return distinct, Groups(ids, distinct.height)


def find_runs(table: pl.DataFrame, names: Sequence[str]) -> tuple[pl.DataFrame, Indexes]:
    """The values of some columns in each run of rows that share them, and the runs' lengths.

    A store's rows are sorted, so work on text is then done on thousands of runs and not on millions of rows.
    """
    changes = pl.any_horizontal(col(name).ne_missing(col(name).shift()) for name in names)
    starts = table.select((changes | (pl.int_range(pl.len()) == 0)).arg_true()).to_series()
    lengths = np.diff(starts.to_numpy(), append=table.height).astype(np.intp)
    return table.select(cols(names))[starts], lengths
