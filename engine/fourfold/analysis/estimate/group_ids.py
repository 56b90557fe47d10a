"""Rows numbered by their group, so that sums by group are operations on arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

Floats: TypeAlias = npt.NDArray[np.float64]
# Those that there is one of for each entry have 32 bits, since their memory is much of an estimate's time.
Indexes: TypeAlias = npt.NDArray[np.signedinteger[Any]]
Mask: TypeAlias = npt.NDArray[np.bool_]

# Pairs are numbered through a table with a place for each possible one, while that is no larger than this per row.
_MAX_PLACES_PER_ROW = 16


class Groups(NamedTuple):
    """Each row's group, as a number below `size`. A group need not have rows."""

    ids: Indexes
    size: int

    def sum(self, values: npt.ArrayLike) -> Floats:
        return np.bincount(self.ids, values, self.size).astype(np.float64, copy=False)

    def sum_rows(self, table: Floats) -> Floats:
        """The sums of each of a table's rows."""
        return np.array([self.sum(values) for values in table])

    def mean(self, values: Floats) -> Floats:
        """Each group's mean of the values that are not NaN, or NaN if it has none."""
        is_number = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return self.sum(np.where(is_number, values, 0)) / self.sum(is_number)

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
    places = first.ids.astype(np.intp, copy=False) * second.size + second.ids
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
    groups = number_values(table[keys[0]])
    for key in keys[1:]:
        groups = number_pairs(groups, number_values(table[key])).of_rows
    examples = np.empty(groups.size, np.intp)
    examples[groups.ids] = np.arange(table.height)
    return pl.DataFrame([table[key] for key in keys])[examples], groups


def number_values(values: pl.Series) -> Groups:
    """Each value's place among the distinct ones, in order, with null last."""
    values = values.alias("")  # Polars takes some names for patterns.
    distinct = values.unique().drop_nulls().sort()
    # Of the ways to look text up, this is the fastest.
    places = values.cast(pl.Enum(distinct)).to_physical() if values.dtype == pl.String else values.rank("dense") - 1
    if not values.has_nulls():
        return Groups(places.to_numpy().astype(np.intp), len(distinct))
    return Groups(places.cast(pl.Int64).fill_null(len(distinct)).to_numpy(), len(distinct) + 1)


def divide(numerator: Floats, denominator: Floats | float) -> Floats:
    """The quotient, or 0 where the denominator is."""
    quotient: Floats = np.zeros_like(numerator)
    np.divide(numerator, denominator, out=quotient, where=np.asarray(denominator) > 0)
    return quotient
