"""Packing a row's codes into one integer, and summing by that integer."""

import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fourfold.engines.kernel.dict_column import Array, DictColumn

# Rows are packed and counted in chunks that stay in cache.
CHUNK_ROWS = 1 << 18

_thread_state = threading.local()


class Axis(NamedTuple):
    """Row i lies at `codes[i] - start`, which is under `length`."""

    codes: Array
    length: int
    start: int = 0


def _get_buffer(name: str, dtype: np.dtype[Any]) -> Array:
    """A thread's own memory, used again on every call: fresh pages would cost more than the arithmetic on them."""
    buffers: dict[tuple[str, np.dtype[Any]], Array] = vars(_thread_state).setdefault("buffers", {})
    if (name, dtype) not in buffers:
        buffers[name, dtype] = np.empty(CHUNK_ROWS, dtype)
    return buffers[name, dtype]


def _cast(codes: Array, dtype: np.dtype[Any], buffer_name: str) -> Array:
    """A view of the codes if they are of that width already, or else a copy in the named buffer."""
    if codes.itemsize == dtype.itemsize:
        return codes.view(dtype)
    copy = _get_buffer(buffer_name, dtype)[: len(codes)]
    np.copyto(copy, codes, "unsafe")
    return copy


def pack_codes(axes: Sequence[Axis], num_rows: int) -> Iterator[tuple[slice, Array]]:
    """Yield each chunk of rows with their indices, as in `numpy.ravel_multi_index`. The next chunk overwrites them.

    The arithmetic is done in the narrowest integers that hold the axes so far, so short axes should come first.
    """
    narrowed_axes = []
    cells = 1
    for axis in axes:
        cells *= axis.length
        dtype = np.min_scalar_type(cells)
        # A code may wrap as it narrows, and subtracting its wrapped start wraps it back.
        wrapped_start = dtype.type(axis.start % (1 << 8 * dtype.itemsize))
        narrowed_axes.append((axis.codes, dtype, dtype.type(axis.length), wrapped_start))
    for first in range(0, num_rows, CHUNK_ROWS):
        chunk = slice(first, min(first + CHUNK_ROWS, num_rows))
        indices = None
        for codes, dtype, length, start in narrowed_axes:
            out = _get_buffer("packed", dtype)[: chunk.stop - first]
            if indices is None:
                indices = _cast(codes[chunk], dtype, "packed")
            else:
                indices = np.multiply(_cast(indices, dtype, "packed"), length, out)
                indices += _cast(codes[chunk], dtype, "codes")
            if start:
                indices = np.subtract(indices, start, out)
        if indices is None:
            indices = np.zeros(chunk.stop - first, np.intp)
        yield chunk, _cast(indices, np.dtype(np.intp), "indices")


def add_rows(totals: Sequence[Array], amounts: Sequence[Array | None], axes: Sequence[Axis], num_rows: int) -> None:
    """Add each row's amounts to the flat totals, at the row's packed index. An amount of None is 1."""
    for chunk, indices in pack_codes(axes, num_rows):
        for total, amount in zip(totals, amounts, strict=True):
            # `at` has a fast loop only where the types are the same.
            np.add.at(total, indices, np.asarray(1 if amount is None else amount[chunk], total.dtype))


class Combinations(NamedTuple):
    """The grid of all combinations of some columns' codes, where that is much smaller than their rows.

    Attributes:
        columns: A column for each axis of the grid.
        shape: The number of values of each.
        num_rows: The number of rows that the columns have.
    """

    columns: tuple[DictColumn, ...]
    shape: tuple[int, ...]
    num_rows: int

    @classmethod
    def find(cls, columns: Sequence[DictColumn], num_rows: int) -> Self | None:
        """The columns' grid, or None if it is too large, or a column that varies has no codes."""
        # Expressions on the same dictionary share its codes, and so one axis.
        varying = {id(column.codes): column for column in columns if not column.is_constant}.values()
        by_length = tuple(sorted(varying, key=lambda column: len(column.values)))
        shape = tuple(len(column.values) for column in by_length)
        if any(column.codes is None for column in by_length) or math.prod(shape) > max(num_rows // 3, 64):
            return None
        return cls(by_length, shape, num_rows)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> list[Axis]:
        return [
            Axis(column.codes, length, column.start)
            for column, length in zip(self.columns, self.shape, strict=True)
            if column.codes is not None
        ]

    def locate_rows(self) -> Array:
        """The flat index of each row's combination."""
        result = np.empty(self.num_rows, np.intp)
        for chunk, indices in pack_codes(self.axes, self.num_rows):
            result[chunk] = indices
        return result

    def sum_amounts(self, amounts: Sequence[Array | None]) -> list[Array]:
        """Each amount's sum for every combination. None counts the rows."""
        totals = [np.zeros(self.size, np.uint32 if amount is None else float) for amount in amounts]
        add_rows(totals, amounts, self.axes, self.num_rows)
        return totals

    def align(self, column: DictColumn, by_value: Array) -> Array:
        """Reshape an array that has an item for each of a column's values, so that it broadcasts over the grid."""
        return by_value.reshape([-1 if axis.codes is column.codes else 1 for axis in self.columns] or [1])

    def take_columns(self, columns: Sequence[DictColumn], indices: Array) -> list[DictColumn]:
        """The columns with one row for each of the combinations at these flat indices."""
        coordinates = np.unravel_index(indices, self.shape or [1])
        new_codes = {id(axis.codes): codes for axis, codes in zip(self.columns, coordinates, strict=False)}
        return [
            column if column.is_constant else DictColumn(new_codes[id(column.codes)], column.values)
            for column in columns
        ]
