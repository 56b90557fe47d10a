"""The cells of every segment of many groupings, from one tally.

What makes it fast: each key becomes small integer codes once, a segment is those codes packed into one integer, and a
grouping's sums are one `bincount` over the tally's rows. Taking a segment's rows away touches only those rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fourfold.errors import FourfoldError

Integers: TypeAlias = NDArray[np.int64]
# By segment, amount and cell.
Sums: TypeAlias = NDArray[np.float64]
# A grouping's keys, by their places.
Grouping: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Cube:
    """A tally's rows: for each, its code under every key, its cell, and its amounts."""

    values: Sequence[pl.Series]
    codes: NDArray[np.int32]
    cells: Integers
    amounts: NDArray[np.float64]
    width: int

    @classmethod
    def of(cls, rows: pl.DataFrame, keys: Sequence[str], cell: str, amounts: Sequence[str], width: int) -> "Cube":
        """`cell` numbers the cells from 0 to under `width`."""
        values = [rows[key].unique().sort(nulls_last=True) for key in keys]
        # Ranks start from 1, and null comes after them all.
        codes = [
            (rows[key].rank("dense").fill_null(len(known)) - 1).cast(pl.Int32).to_numpy()
            for key, known in zip(keys, values, strict=True)
        ]
        summed = np.stack([rows[name].cast(pl.Float64).to_numpy() for name in amounts])
        return cls(values, np.stack(codes), rows[cell].cast(pl.Int64).to_numpy(), summed, width)

    def only(self, rows: NDArray[np.bool_]) -> "Cube":
        return replace(self, codes=self.codes[:, rows], cells=self.cells[rows], amounts=self.amounts[:, rows])

    def packed(self, grouping: Grouping) -> Integers:
        """Each row's segment."""
        segments = np.zeros(len(self.cells), np.int64)
        for key in grouping:
            segments *= len(self.values[key])
            segments += self.codes[key]
        return segments

    def unpacked(self, grouping: Grouping, segment: int) -> dict[int, int]:
        """The code that a segment has under each of its keys."""
        codes = {}
        for key in reversed(grouping):
            segment, codes[key] = divmod(segment, len(self.values[key]))
        return dict(sorted(codes.items()))

    def _summed(self, places: Integers, size: int) -> Sums:
        slots = places * self.width + self.cells
        sums = [np.bincount(slots, amount, size * self.width).reshape(size, self.width) for amount in self.amounts]
        return np.stack(sums, axis=1).astype(np.float64, copy=False)

    def total(self) -> Sums:
        return self._summed(self.packed(()), 1)

    def segments(self, grouping: Grouping) -> tuple[Integers, Sums]:
        """A grouping's segments that hold rows, in order, and their sums."""
        size = math.prod(len(self.values[key]) for key in grouping)
        if size >= 1 << 62:
            raise FourfoldError("These keys have too many values to cross. Bin the widest, or lower --depth.")
        if size * self.width > max(4 * len(self.cells), 1 << 14):
            segments, places = np.unique(self.packed(grouping), return_inverse=True)
            return segments, self._summed(places, len(segments))
        sums = self._summed(self.packed(grouping), size)
        segments = np.flatnonzero(sums[:, 0].any(axis=1))
        return segments, sums[segments]

    def within(self, grouping: Grouping, segments: Integers) -> Sums:
        """The sums of these segments alone, which are in order."""
        own = self.packed(grouping)
        places = np.searchsorted(segments, own)
        places[segments.take(places, mode="clip") != own] = len(segments)
        return self._summed(places, len(segments) + 1)[:-1]
