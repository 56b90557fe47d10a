"""A batch's scores, sorted by group. A group is one class of one slice: twice the slice's code, plus 1 if positive."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.engines.kernel.batch import BATCH_ROWS, Batch
from fourfold.engines.kernel.dict_column import Array, DictColumn, encode_arrow, find_passing_rows
from fourfold.engines.kernel.encoder import Encoder
from fourfold.engines.kernel.packing import Combinations
from fourfold.engines.normalize import normalize_key_types
from fourfold.formulas.columns import ACTUAL, ROWS, SCORE, SQUARED_WEIGHT, WEIGHT

_ROW_INDEX_BITS = (BATCH_ROWS - 1).bit_length()


class SortedRun(NamedTuple):
    """A batch's rows in order of group.

    Attributes:
        groups: The groups that occur, rising.
        starts: The first row of each, and then the number of rows.
        columns: The scores, then any weights and squared weights.
    """

    groups: Array
    starts: Array
    columns: list[Array]


class SliceEncoder:
    """Gives each slice a code, which is the same for all the workers."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys = keys
        self._lock = threading.Lock()
        self._encoder: Encoder | None = None

    @property
    def num_slices(self) -> int:
        return 0 if self._encoder is None else len(self._encoder)

    def assign_groups(self, columns: Sequence[DictColumn], size: int) -> Array:
        """Each row's group plus 1, or 0 if it is left out. `columns` are the keys, ACTUAL, and then the conditions."""
        num_keys = len(self.keys)
        keys, actual, conditions = columns[:num_keys], columns[num_keys], columns[num_keys + 1 :]
        groups = np.zeros(size, np.uint32)
        is_labelled = actual._replace(values=actual.values.is_not_null())
        kept = find_passing_rows([is_labelled, *conditions], size)
        if kept is not None:
            size = len(kept)
            keys = [key.take(kept) for key in keys]
            actual = actual.take(kept)
        if size:
            rows = slice(None) if kept is None else kept
            groups[rows] = 2 * self._encode(keys, size) + actual.decode(size).to_numpy() + 1
        return groups

    def _encode(self, keys: Sequence[DictColumn], size: int) -> Array:
        key_values = [key.decode(size).alias(f"k{index}") for index, key in enumerate(keys)]
        frame = pl.DataFrame(key_values or [pl.zeros(size, pl.Int8, eager=True)])
        frame = normalize_key_types(frame, frame.columns)
        slices = frame.to_struct() if frame.width > 1 else frame.to_series()
        with self._lock:
            if self._encoder is None:
                self._encoder = Encoder(slices)
            return self._encoder.encode(slices)

    def decode(self, codes: pl.Series) -> pl.DataFrame:
        """The keys of the slices that have these codes."""
        assert self._encoder is not None
        values = self._encoder.values.gather(codes)
        frame = values.struct.unnest() if len(self.keys) > 1 else values.to_frame()
        return frame.rename(dict(zip(frame.columns, self.keys, strict=False)))


def sort_batch(batch: Batch, slices: SliceEncoder, wanted: range, *, sizes_only: bool) -> SortedRun:
    """Sort the rows of the `wanted` slices by group. With `sizes_only`, the run has no columns."""
    scores = batch.compute(SCORE)
    weight = WEIGHT if WEIGHT in batch.plan.columns else ROWS
    amounts = [batch.compute_amount(weight), batch.compute_amount(SQUARED_WEIGHT)]
    columns = [*map(batch.encode, (*slices.keys, ACTUAL)), *batch.encode_conditions()]
    if scores.has_nulls():
        columns.append(encode_arrow(scores.is_not_null().to_arrow()))
    if ROWS in batch.plan.columns:
        columns.append(encode_arrow((batch.compute(ROWS) > 0).to_arrow()))
    groups, highest_group = _assign_wanted_groups(columns, batch.size, slices, wanted)

    # Sorting the group and the row's index as one integer is several times faster than an argsort.
    packed: Array = groups.astype(np.uint32 if highest_group < 1 << (32 - _ROW_INDEX_BITS) else np.uint64, copy=False)
    packed <<= _ROW_INDEX_BITS
    packed |= np.arange(batch.size, dtype=packed.dtype)
    packed.sort()
    packed = packed[packed.searchsorted(packed.dtype.type(BATCH_ROWS)) :]  # Without the rows that are left out.
    sorted_groups = packed >> _ROW_INDEX_BITS
    order = (packed & (BATCH_ROWS - 1)).astype(np.intp)

    starts = find_run_starts(sorted_groups)
    values = [scores.fill_null(0).to_numpy(), *(amount for amount in amounts if amount is not None)]
    return SortedRun(
        groups=(sorted_groups[starts] - 1).astype(np.uint32),
        starts=np.append(starts, len(packed)).astype(np.int32),
        columns=[] if sizes_only else [column.take(order) for column in values],
    )


def _assign_wanted_groups(
    columns: Sequence[DictColumn], size: int, slices: SliceEncoder, wanted: range
) -> tuple[Array, int]:
    """As `SliceEncoder.assign_groups`, but leaving out other slices than the wanted. Also gives the highest value."""

    def keep_wanted(groups: Array) -> Array:
        return np.where((groups > 2 * wanted.start) & (groups <= 2 * wanted.stop), groups, np.uint32(0))

    combinations = Combinations.find(columns, size)
    if combinations is None:
        groups = keep_wanted(slices.assign_groups(columns, size))
        return groups, int(groups.max())
    indices = combinations.locate_rows()
    present = np.flatnonzero(np.bincount(indices))
    by_combination = np.zeros(combinations.size, np.uint32)
    by_combination[present] = keep_wanted(
        slices.assign_groups(combinations.take_columns(columns, present), len(present))
    )
    return by_combination.take(indices), int(by_combination.max())


def find_run_starts(sorted_values: Array) -> Array:
    """The index of the first of each run of equal values."""
    first = np.ones(min(len(sorted_values), 1), bool)
    return np.flatnonzero(np.concatenate([first, sorted_values[1:] != sorted_values[:-1]]))
