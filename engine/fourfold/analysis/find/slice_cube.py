"""The cells of every slice of many groupings, from one tally.

What makes it fast: each key is dictionary-encoded once, a slice's id is those codes packed into one integer, and a
grouping's sums are one `bincount` over the tally's rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option

Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
# An array with the axes slice, amount and cell. The amounts are the rows and, if there are weights, the weights and
# the squared weights. The cells are tp, fp, tn and fn; with two arms, the baseline's four and then the candidate's.
Sums: TypeAlias = NDArray[np.float64]
# The indices of a grouping's keys.
Grouping: TypeAlias = tuple[int, ...]

_SliceIds = TypeVar("_SliceIds", int, Integers)

_MAX_SLICE_ID = 1 << 62
# A dense array has a slot for each cell of every possible slice. It is used while it is no larger than one of these.
_DENSE_SLOTS = 1 << 14
_DENSE_SLOTS_PER_ROW = 4


def is_weighted(sums: Sums) -> bool:
    return bool(sums.shape[1] > 1)


def get_rows(sums: Sums) -> Floats:
    """The number of rows in each slice and cell."""
    return sums[:, 0]


def get_weights(sums: Sums) -> Floats:
    return sums[:, 1] if is_weighted(sums) else get_rows(sums)


def get_squared_weights(sums: Sums) -> Floats:
    return sums[:, 2] if is_weighted(sums) else get_rows(sums)


def subtract_sums(whole: Sums, part: Sums) -> Sums:
    """Take some rows away. Weights leave a rounding error in a cell that is emptied, so its row count decides."""
    rest = np.maximum(whole - part, 0.0)
    has_rows = get_rows(rest)[:, np.newaxis] > 0
    return np.where(has_rows, rest, 0.0)


class GroupingSums(NamedTuple):
    """The slices of a grouping that hold rows, in ascending order of id, and their sums."""

    slice_ids: Integers
    sums: Sums


@dataclass(frozen=True, eq=False)
class SliceCube:
    """A tally's rows as arrays.

    Attributes:
        key_values: The distinct values of each key, sorted, with null last.
        codes: For each key and row, the index of the row's value among those.
        cells: The cell of each row, from 0 to under `cell_count`.
        amounts: Each amount of each row.
        cell_count: 4, or 8 with two arms.
    """

    key_values: Sequence[pl.Series]
    codes: NDArray[np.int32]
    cells: Integers
    amounts: Floats
    cell_count: int

    @classmethod
    def from_frame(
        cls, rows: pl.DataFrame, keys: Sequence[str], cell: str, amounts: Sequence[str], cell_count: int
    ) -> "SliceCube":
        """Encode a table. `keys`, `cell` and `amounts` name its columns."""
        key_values = []
        codes = []
        for key in keys:
            # The methods of a Series would take a name such as `^a.*$` for a pattern.
            values = rows[key].alias("value")
            distinct = values.unique().sort(nulls_last=True)
            key_values.append(distinct)
            # Ranks start from 1, and null comes after them all.
            codes.append((values.rank("dense").fill_null(len(distinct)) - 1).cast(pl.Int32).to_numpy())
        return cls(
            key_values=key_values,
            codes=np.stack(codes),
            cells=rows[cell].cast(pl.Int64).to_numpy(),
            amounts=np.stack([rows[name].cast(pl.Float64).to_numpy() for name in amounts]),
            cell_count=cell_count,
        )

    def filter(self, is_kept: Mask) -> "SliceCube":
        return replace(self, codes=self.codes[:, is_kept], cells=self.cells[is_kept], amounts=self.amounts[:, is_kept])

    def encode_slices(self, grouping: Grouping) -> Integers:
        """Compute the id of each row's slice, whose digits in a mixed radix are the codes of its keys."""
        slice_ids = np.zeros(len(self.cells), np.int64)
        for key in grouping:
            slice_ids *= len(self.key_values[key])
            slice_ids += self.codes[key]
        return slice_ids

    def decode_slices(self, grouping: Grouping, slice_ids: _SliceIds) -> dict[int, _SliceIds]:
        """Split a slice's id, or an array of them, into the code of each key."""
        codes = {}
        for key in reversed(grouping):
            radix = len(self.key_values[key])
            codes[key] = slice_ids % radix
            slice_ids = slice_ids // radix
        return codes

    def sum_all(self) -> Sums:
        """Sum all the rows, as one slice."""
        return self._sum_by_position(self.encode_slices(()), 1)

    def sum_grouping(self, grouping: Grouping) -> GroupingSums:
        """Sum every slice of a grouping."""
        possible_slices = math.prod(len(self.key_values[key]) for key in grouping)
        if possible_slices >= _MAX_SLICE_ID:
            raise FourfoldError(
                f"These keys have too many values to cross. Bin the widest, or lower {format_option('depth')}.",
                option="depth",
            )
        row_slice_ids = self.encode_slices(grouping)
        if possible_slices * self.cell_count > max(_DENSE_SLOTS, _DENSE_SLOTS_PER_ROW * len(self.cells)):
            slice_ids, positions = np.unique(row_slice_ids, return_inverse=True)
            return GroupingSums(slice_ids, self._sum_by_position(positions, len(slice_ids)))
        sums = self._sum_by_position(row_slice_ids, possible_slices)
        slice_ids = np.flatnonzero(get_rows(sums).any(axis=1))
        return GroupingSums(slice_ids, sums[slice_ids])

    def sum_slices(self, grouping: Grouping, slice_ids: Integers) -> Sums:
        """Sum some slices of a grouping, whose ids are in ascending order."""
        row_slice_ids = self.encode_slices(grouping)
        positions = np.searchsorted(slice_ids, row_slice_ids)
        # The rows of all other slices go to one more position, which is then dropped.
        is_in_other_slice = slice_ids.take(positions, mode="clip") != row_slice_ids
        positions[is_in_other_slice] = len(slice_ids)
        return self._sum_by_position(positions, len(slice_ids) + 1)[:-1]

    def _sum_by_position(self, positions: Integers, size: int) -> Sums:
        """Sum the rows into `size` slices. `positions` gives each row's."""
        slots = positions * self.cell_count + self.cells
        sums = [
            np.bincount(slots, weights=amount, minlength=size * self.cell_count).reshape(size, self.cell_count)
            for amount in self.amounts
        ]
        return np.stack(sums, axis=1).astype(np.float64, copy=False)
