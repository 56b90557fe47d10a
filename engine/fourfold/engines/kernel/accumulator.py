"""One worker's running sums for one table: a dense array while that is small, and sparse rows after."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fourfold.counts.tally import summed
from fourfold.engines.cardinality import Watch
from fourfold.engines.kernel.batch import Unit
from fourfold.engines.kernel.dict_column import Array, Coded, passing, truths
from fourfold.engines.kernel.encoder import Vocabulary
from fourfold.engines.kernel.packing import Axis, Combinations, add_rows
from fourfold.engines.plan import Counted
from fourfold.formulas.columns import ROWS, WEIGHT

DENSE_CELLS = 1 << 24
_SPARSE_ROWS = 1 << 20
# Up to this many rows are counted in 32 bits, which halves the memory that they are scattered over.
_NARROW_ROWS = 2**32 - 1

# What each row adds to each sum. None is 1.
Amounts = Mapping[str, Array | None]


class Box:
    def __init__(self, table: Counted, watch: Watch) -> None:
        self._table, self._watch = table, watch
        # The dense array has an axis for each dimension, in `_order`, along which its vocabulary numbers the values.
        self._vocabularies: list[Vocabulary] = []
        self._order: list[int] = []
        self._sums: dict[str, Array] = {}
        self._sparse: list[pl.DataFrame] = []
        self._rows_seen, self._is_narrow = 0, True

    def add(self, unit: Unit) -> None:
        conditions, rows = unit.conditions(), unit.size
        columns = [unit.coded(name) for name in self._table.dimensions] + conditions
        amounts = {name: unit.amount(name) for name in self._table.amounts}
        self._rows_seen += rows
        if amounts[ROWS] is not None or self._rows_seen > _NARROW_ROWS:
            self._widen()
        if (combinations := Combinations.of(columns, rows)) is not None:
            sums = dict(zip(amounts, combinations.sums([*amounts.values()]), strict=True))
            if self._add_whole(combinations, columns, sums):
                return
            present = np.flatnonzero(_is_present(sums))
            columns, rows = combinations.columns(columns, present), len(present)
            amounts = {name: total[present] for name, total in sums.items()}
        split = len(self._table.dimensions)
        if conditions and (kept := passing(columns[split:], rows)) is not None:
            columns, rows = [column.take(kept) for column in columns[:split]], len(kept)
            amounts = {name: None if amount is None else amount.take(kept) for name, amount in amounts.items()}
        if rows:
            self._accumulate(columns[:split], amounts, rows)

    def absorb(self, other: "Box") -> None:
        self._widen()
        if other._sums and (numbers := self._numbers([Coded(None, each.values) for each in other._vocabularies])):
            axes, used = [other._order.index(index) for index in self._order], [slice(len(own)) for own in numbers]
            for name, total in other._sums.items():
                self._sums[name][np.ix_(*numbers)] += total.transpose(axes)[*used]
        else:
            other._leave_dense()
        for frame in other._sparse:
            self._spill(frame)

    def frame(self) -> pl.DataFrame | None:
        self._leave_dense()
        return self._merged() if self._sparse else None

    def _widen(self) -> None:
        self._is_narrow = False
        self._sums = {name: total.astype(float, copy=False) for name, total in self._sums.items()}

    def _add_whole(self, combinations: Combinations, columns: Sequence[Coded], sums: Mapping[str, Array]) -> bool:
        """Add every combination, empty or not: broadcasting their places costs less than picking them out."""
        split = len(self._table.dimensions)
        if (numbers := self._numbers(columns[:split])) is None:
            return False
        dense, shape = self._sums[ROWS], combinations.shape or (1,)
        offsets = [
            combinations.spread(columns[index], np.multiply(number, stride // dense.itemsize, dtype=np.intp))
            for index, number, stride in zip(self._order, numbers, dense.strides, strict=True)
        ]
        places, passes = np.broadcast_to(sum(offsets), shape).reshape(-1), np.ones(1, bool)
        for condition in columns[split:]:
            passes = passes & combinations.spread(condition, truths(condition.values))
        for name, total in sums.items():
            kept = np.where(passes, total.reshape(shape), 0).reshape(-1) if columns[split:] else total
            np.add.at(self._sums[name].reshape(-1), places, kept.astype(self._sums[name].dtype, copy=False))
        return True

    def _accumulate(self, columns: Sequence[Coded], amounts: Amounts, rows: int) -> None:
        if (numbers := self._numbers(columns)) is None:
            self._spill(summed(self._rows(columns, amounts, rows)))
            return
        sized = zip(self._order, numbers, self._sums[ROWS].shape, strict=True)
        axes = [_axis(columns[index], number, size, rows) for index, number, size in sized if size > 1]
        add_rows([self._sums[name].reshape(-1) for name in amounts], [*amounts.values()], axes, rows)

    def _numbers(self, columns: Sequence[Coded]) -> list[Array] | None:
        """Where the columns' values lie along each axis of the dense array, which grows; None once it is too large."""
        if self._sparse:
            return None
        if not self._vocabularies:
            self._vocabularies = [Vocabulary(column.values) for column in columns]
            # With the longest axis last, the commonest cell of every slice lies in one stretch of memory.
            self._order = sorted(range(len(columns)), key=lambda index: len(columns[index].values))
            kinds = {name: np.uint32 if name == ROWS and self._is_narrow else float for name in self._table.amounts}
            self._sums = {name: np.zeros([0] * len(columns), kind) for name, kind in kinds.items()}
        numbers = [self._vocabularies[index].numbers(columns[index].values) for index in self._order]
        return numbers if self._grow() else None

    def _grow(self) -> bool:
        held, needed = self._sums[ROWS].shape, [len(self._vocabularies[index]) for index in self._order]
        if all(need <= have for need, have in zip(needed, held, strict=True)):
            return True
        self._watch.see(dict(zip(self._table.dimensions, map(len, self._vocabularies), strict=True)))
        shape = [
            have if need <= have else need + need // 4 * bool(have) for need, have in zip(needed, held, strict=True)
        ]
        if math.prod(shape) * len(self._sums) > DENSE_CELLS:
            self._leave_dense()
            return False
        for name, old in self._sums.items():
            self._sums[name] = np.zeros(shape, old.dtype)
            self._sums[name][tuple(map(slice, held))] = old
        return True

    def _entries(self) -> tuple[list[Coded], Amounts, int]:
        present = np.flatnonzero(_is_present(self._sums))
        places = (
            dict(zip(self._order, np.unravel_index(present, self._sums[ROWS].shape), strict=True))
            if present.size
            else dict.fromkeys(self._order, present)
        )
        columns = [Coded(places[index], vocabulary.values) for index, vocabulary in enumerate(self._vocabularies)]
        return columns, {name: total.reshape(-1)[present] for name, total in self._sums.items()}, len(present)

    def _rows(self, columns: Sequence[Coded], amounts: Amounts, rows: int) -> pl.DataFrame:
        values = [column.series(rows).alias(name) for name, column in zip(self._table.dimensions, columns, strict=True)]
        sums = [
            pl.Series(name, np.ones(rows) if amount is None else amount, pl.Float64) for name, amount in amounts.items()
        ]
        return pl.DataFrame([*values, *sums])

    def _leave_dense(self) -> None:
        if self._sums:
            self._sparse.append(self._rows(*self._entries()))
            self._sums, self._vocabularies = {}, []

    def _spill(self, frame: pl.DataFrame) -> None:
        self._leave_dense()
        self._sparse.append(frame)
        if sum(map(len, self._sparse[1:])) > max(len(self._sparse[0]) // 2, _SPARSE_ROWS):
            self._watch.check(self._merged())

    def _merged(self) -> pl.DataFrame:
        if len(self._sparse) > 1:
            self._sparse = [summed(pl.concat(self._sparse, how="vertical_relaxed"))]
        return self._sparse[0]


def _axis(column: Coded, numbers: Array, size: int, rows: int) -> Axis:
    if column.codes is None:
        return Axis(np.broadcast_to(numbers, rows), size)
    if (np.diff(numbers) == 1).all():  # The codes are already in the vocabulary's order.
        return Axis(column.codes, size, column.start - int(numbers[0]))
    return Axis(numbers.take(column.places()), size)


def _is_present(sums: Mapping[str, Array]) -> Array:
    """Which cells hold rows, or the NaN of a bad weight on a row that counts for none."""
    present: Array = sums[ROWS] != 0
    return present | np.isnan(sums[WEIGHT]) if WEIGHT in sums else present
