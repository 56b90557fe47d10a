"""One worker's running sums for one table: a dense array while that is small, and sparse rows after."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from fourfold.counts.tally import sum_duplicate_rows
from fourfold.engines.cardinality import CardinalityGuard
from fourfold.engines.kernel.batch import Batch
from fourfold.engines.kernel.dict_column import Array, DictColumn, find_passing_rows, to_mask
from fourfold.engines.kernel.encoder import Encoder
from fourfold.engines.kernel.packing import Axis, Combinations, add_rows
from fourfold.engines.plan import Aggregation
from fourfold.formulas.columns import ROWS, WEIGHT

MAX_DENSE_CELLS = 1 << 24
# Sparse rows are merged only once there are this many new ones.
MIN_ROWS_TO_MERGE = 1 << 20
# Up to this many rows are counted in 32 bits, which halves the memory that they are scattered over.
MAX_UINT32_ROWS = 2**32 - 1

# What each row adds to each sum. None stands for 1.
Amounts: TypeAlias = Mapping[str, Array | None]


class Accumulator:
    """Sums batches by a table's dimensions."""

    def __init__(self, table: Aggregation, guard: CardinalityGuard) -> None:
        self._table = table
        self._guard = guard
        # Each amount has a dense array, with an axis for each dimension. The dimension's encoder numbers its values
        # along that axis, and `_axis_order` says which dimension each axis is.
        self._dense: dict[str, Array] = {}
        self._encoders: list[Encoder] = []
        self._axis_order: list[int] = []
        self._sparse: list[pl.DataFrame] = []
        self._rows_seen = 0
        self._counts_in_uint32 = True

    def add(self, batch: Batch) -> None:
        size = batch.size
        conditions = batch.encode_conditions()
        dimensions = [batch.encode(name) for name in self._table.dimensions]
        amounts = {name: batch.compute_amount(name) for name in self._table.amounts}
        self._rows_seen += size
        if amounts[ROWS] is not None or self._rows_seen > MAX_UINT32_ROWS:
            self._count_in_float64()

        combinations = Combinations.find([*dimensions, *conditions], size)
        if combinations is not None:
            sums = dict(zip(amounts, combinations.sum_amounts([*amounts.values()]), strict=True))
            if self._try_add_combinations(combinations, dimensions, conditions, sums):
                return
            # Go on with a row for each combination that occurs.
            present = np.flatnonzero(_is_present(sums))
            size = len(present)
            columns = combinations.take_columns([*dimensions, *conditions], present)
            dimensions, conditions = columns[: len(dimensions)], columns[len(dimensions) :]
            amounts = {name: total[present] for name, total in sums.items()}

        kept = find_passing_rows(conditions, size) if conditions else None
        if kept is not None:
            size = len(kept)
            dimensions = [column.take(kept) for column in dimensions]
            amounts = {name: None if amount is None else amount.take(kept) for name, amount in amounts.items()}
        if size:
            self._add_rows(dimensions, amounts, size)

    def merge(self, other: "Accumulator") -> None:
        """Add the sums of another worker, whose accumulator is of no use afterwards."""
        self._count_in_float64()
        positions = None
        if other._dense:
            positions = self._locate_values([DictColumn(None, encoder.values) for encoder in other._encoders])
        if positions:
            axes = [other._axis_order.index(index) for index in self._axis_order]
            in_use = [slice(len(along_axis)) for along_axis in positions]
            for name, total in other._dense.items():
                self._dense[name][np.ix_(*positions)] += total.transpose(axes)[*in_use]
        else:
            other._switch_to_sparse()
        for frame in other._sparse:
            self._add_sparse(frame)

    def to_frame(self) -> pl.DataFrame | None:
        """The table, or None if no row was added."""
        self._switch_to_sparse()
        return self._merge_sparse() if self._sparse else None

    def _count_in_float64(self) -> None:
        self._counts_in_uint32 = False
        self._dense = {name: total.astype(float, copy=False) for name, total in self._dense.items()}

    def _try_add_combinations(
        self,
        combinations: Combinations,
        dimensions: Sequence[DictColumn],
        conditions: Sequence[DictColumn],
        sums: Mapping[str, Array],
    ) -> bool:
        """Add every combination to the dense arrays, empty or not: broadcasting costs less than picking them out."""
        positions = self._locate_values(dimensions)
        if positions is None:
            return False
        dense = self._dense[ROWS]
        shape = combinations.shape or (1,)
        offsets = [
            combinations.align(dimensions[index], np.multiply(along_axis, stride // dense.itemsize, dtype=np.intp))
            for index, along_axis, stride in zip(self._axis_order, positions, dense.strides, strict=True)
        ]
        flat_indices = np.broadcast_to(sum(offsets), shape).reshape(-1)
        passes = np.ones(1, bool)
        for condition in conditions:
            passes = passes & combinations.align(condition, to_mask(condition.values))
        for name, total in sums.items():
            kept = np.where(passes, total.reshape(shape), 0).reshape(-1) if conditions else total
            np.add.at(self._dense[name].reshape(-1), flat_indices, kept.astype(self._dense[name].dtype, copy=False))
        return True

    def _add_rows(self, dimensions: Sequence[DictColumn], amounts: Amounts, size: int) -> None:
        positions = self._locate_values(dimensions)
        if positions is None:
            self._add_sparse(sum_duplicate_rows(self._build_frame(dimensions, amounts, size)))
            return
        axes = [
            _build_axis(dimensions[index], along_axis, length, size)
            for index, along_axis, length in zip(self._axis_order, positions, self._dense[ROWS].shape, strict=True)
            if length > 1
        ]
        add_rows([self._dense[name].reshape(-1) for name in amounts], [*amounts.values()], axes, size)

    def _locate_values(self, dimensions: Sequence[DictColumn]) -> list[Array] | None:
        """Where the columns' values lie along each axis of the dense arrays. None once those would grow too large."""
        if self._sparse:
            return None
        if not self._encoders:
            self._start_dense(dimensions)
        positions = [self._encoders[index].encode(dimensions[index].values) for index in self._axis_order]
        return positions if self._try_grow() else None

    def _start_dense(self, dimensions: Sequence[DictColumn]) -> None:
        self._encoders = [Encoder(column.values) for column in dimensions]
        # With the longest axis last, the commonest cell of every slice lies in contiguous memory.
        self._axis_order = sorted(range(len(dimensions)), key=lambda index: len(dimensions[index].values))
        self._dense = {
            name: np.zeros([0] * len(dimensions), np.uint32 if name == ROWS and self._counts_in_uint32 else float)
            for name in self._table.amounts
        }

    def _try_grow(self) -> bool:
        """Make room for every value that the encoders have seen, or else switch to sparse rows and return False."""
        old_shape = self._dense[ROWS].shape
        needed = [len(self._encoders[index]) for index in self._axis_order]
        if all(need <= length for need, length in zip(needed, old_shape, strict=True)):
            return True
        self._guard.check_cardinalities(dict(zip(self._table.dimensions, map(len, self._encoders), strict=True)))
        shape = list(map(_choose_axis_length, old_shape, needed))
        if math.prod(shape) * len(self._dense) > MAX_DENSE_CELLS:
            self._switch_to_sparse()
            return False
        for name, old in self._dense.items():
            self._dense[name] = np.zeros(shape, old.dtype)
            self._dense[name][tuple(map(slice, old_shape))] = old
        return True

    def _switch_to_sparse(self) -> None:
        if not self._dense:
            return
        present = np.flatnonzero(_is_present(self._dense))
        if present.size:
            codes = dict(zip(self._axis_order, np.unravel_index(present, self._dense[ROWS].shape), strict=True))
        else:  # NumPy cannot unravel into an empty shape.
            codes = dict.fromkeys(self._axis_order, present)
        dimensions = [DictColumn(codes[index], encoder.values) for index, encoder in enumerate(self._encoders)]
        amounts = {name: total.reshape(-1)[present] for name, total in self._dense.items()}
        self._sparse.append(self._build_frame(dimensions, amounts, len(present)))
        self._dense = {}
        self._encoders = []

    def _build_frame(self, dimensions: Sequence[DictColumn], amounts: Amounts, size: int) -> pl.DataFrame:
        names = self._table.dimensions
        values = [column.decode(size).alias(name) for name, column in zip(names, dimensions, strict=True)]
        sums = [
            pl.Series(name, np.ones(size) if amount is None else amount, pl.Float64) for name, amount in amounts.items()
        ]
        return pl.DataFrame([*values, *sums])

    def _add_sparse(self, frame: pl.DataFrame) -> None:
        self._switch_to_sparse()
        self._sparse.append(frame)
        unmerged_rows = sum(map(len, self._sparse[1:]))
        if unmerged_rows > max(len(self._sparse[0]) // 2, MIN_ROWS_TO_MERGE):
            self._guard.check_table(self._merge_sparse())

    def _merge_sparse(self) -> pl.DataFrame:
        if len(self._sparse) > 1:
            self._sparse = [sum_duplicate_rows(pl.concat(self._sparse, how="vertical_relaxed"))]
        return self._sparse[0]


def _choose_axis_length(length: int, needed: int) -> int:
    """An axis starts at the length that it needs. One that has to grow gets a quarter more, to be copied less often."""
    if needed <= length:
        return length
    return needed + needed // 4 if length else needed


def _build_axis(column: DictColumn, positions: Array, length: int, size: int) -> Axis:
    """Where each of a column's rows lies along an axis, given the `positions` of its values."""
    if column.codes is None:
        return Axis(np.broadcast_to(positions, size), length)
    if (np.diff(positions) == 1).all():  # The codes are already in the encoder's order.
        return Axis(column.codes, length, column.start - int(positions[0]))
    return Axis(positions.take(column.to_indices()), length)


def _is_present(sums: Mapping[str, Array]) -> Array:
    """Which cells hold rows, or the NaN of an invalid weight on a row whose repeat count is 0."""
    present: Array = sums[ROWS] != 0
    return present | np.isnan(sums[WEIGHT]) if WEIGHT in sums else present
