"""A row's codes as one integer, and sums by that integer."""

import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fourfold.engines.kernel.dict_column import Array, Coded

# Rows are packed and counted in stretches that stay in cache.
STRETCH_ROWS = 1 << 18
_BUFFERS = threading.local()


class Axis(NamedTuple):
    """Row i lies at `codes[i] - start`, which is under `size`."""

    codes: Array
    size: int
    start: int = 0


def _buffer(name: str, dtype: np.dtype[Any]) -> Array:
    """A thread's own memory, used again on every call: fresh pages would cost more than the arithmetic on them."""
    held: dict[tuple[str, np.dtype[Any]], Array] = vars(_BUFFERS).setdefault("held", {})
    if (name, dtype) not in held:
        held[name, dtype] = np.empty(STRETCH_ROWS, dtype)
    return held[name, dtype]


def _as(codes: Array, dtype: np.dtype[Any], name: str) -> Array:
    if codes.itemsize == dtype.itemsize:
        return codes.view(dtype)
    np.copyto(copy := _buffer(name, dtype)[: len(codes)], codes, "unsafe")
    return copy


def packed(axes: Sequence[Axis], rows: int) -> Iterator[tuple[slice, Array]]:
    """For each stretch, its rows' indices as in `numpy.ravel_multi_index`. The next stretch overwrites them.

    The arithmetic is done in the narrowest integers that hold the axes so far, so short axes should come first.
    """
    steps, size = [], 1
    for axis in axes:
        size *= axis.size
        kind = np.min_scalar_type(size)
        # A code may wrap as it narrows, and taking away its wrapped start wraps it back.
        steps.append((axis.codes, kind, kind.type(axis.size), kind.type(axis.start % (1 << 8 * kind.itemsize))))
    for first in range(0, rows, STRETCH_ROWS):
        stretch, indices = slice(first, min(first + STRETCH_ROWS, rows)), None
        for codes, kind, length, start in steps:
            own, out = codes[stretch], _buffer("packed", kind)[: stretch.stop - first]
            if indices is None:
                indices = _as(own, kind, "packed")
            else:
                indices = np.multiply(_as(indices, kind, "packed"), length, out)
                indices += _as(own, kind, "codes")
            if start:
                indices = np.subtract(indices, start, out)
        indices = np.zeros(stretch.stop - first, np.intp) if indices is None else indices
        yield stretch, _as(indices, np.dtype(np.intp), "indices")


def add_rows(totals: Sequence[Array], amounts: Sequence[Array | None], axes: Sequence[Axis], rows: int) -> None:
    """Add each row's amounts to the flat totals, at the row's place. An amount of None is 1."""
    for stretch, indices in packed(axes, rows):
        for total, amount in zip(totals, amounts, strict=True):
            # `at` has a fast loop only where the types are the same.
            np.add.at(total, indices, np.asarray(1 if amount is None else amount[stretch], total.dtype))


class Combinations(NamedTuple):
    """The rows of some columns by which combination of their values they have, where there can be few of those."""

    distinct: tuple[Coded, ...]
    shape: tuple[int, ...]
    rows: int

    @classmethod
    def of(cls, columns: Sequence[Coded], rows: int) -> "Combinations | None":
        # Formulas of the same dictionary share its codes, which then count once.
        varying = {id(column.codes): column for column in columns if not column.is_constant}.values()
        distinct = tuple(sorted(varying, key=lambda column: len(column.values)))
        shape = tuple(len(column.values) for column in distinct)
        is_few = all(column.codes is not None for column in distinct) and math.prod(shape) <= max(rows // 3, 64)
        return cls(distinct, shape, rows) if is_few else None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> list[Axis]:
        sized = zip(self.distinct, self.shape, strict=True)
        return [Axis(column.codes, size, column.start) for column, size in sized if column.codes is not None]

    def numbers(self) -> Array:
        """Each row's combination."""
        numbers = np.empty(self.rows, np.intp)
        for stretch, indices in packed(self.axes, self.rows):
            numbers[stretch] = indices
        return numbers

    def sums(self, amounts: Sequence[Array | None]) -> list[Array]:
        """Each amount's sum for every combination. None counts the rows."""
        totals = [np.zeros(self.size, np.uint32 if amount is None else float) for amount in amounts]
        add_rows(totals, amounts, self.axes, self.rows)
        return totals

    def spread(self, column: Coded, by_value: Array) -> Array:
        """An array with an item for each of a column's values, shaped to broadcast to every combination."""
        return by_value.reshape([-1 if other.codes is column.codes else 1 for other in self.distinct] or [1])

    def columns(self, columns: Sequence[Coded], chosen: Array) -> list[Coded]:
        """The columns with a row for each of the chosen combinations."""
        places = np.unravel_index(chosen, self.shape or [1])
        by_codes = {id(column.codes): place for column, place in zip(self.distinct, places, strict=False)}
        return [
            column if column.is_constant else Coded(by_codes[id(column.codes)], column.values) for column in columns
        ]
