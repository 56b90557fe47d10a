"""A unit's scores, put in order of slice and class."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.engines.kernel.batch import UNIT_ROWS, Unit
from fourfold.engines.kernel.dict_column import Array, Coded, from_arrow, passing
from fourfold.engines.kernel.encoder import Vocabulary
from fourfold.engines.kernel.packing import Combinations
from fourfold.engines.scan import plain_keys
from fourfold.formulas import columns as n

_PLACE_BITS = (UNIT_ROWS - 1).bit_length()


class Run(NamedTuple):
    """A unit's rows in order of group, where a group is twice the slice's number, plus one for positives."""

    groups: Array
    starts: Array
    columns: list[Array]  # The scores, then any weights and squared weights.


class Slices:
    """Numbers the slices, for all the workers alike."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys, self._lock = keys, threading.Lock()
        self.vocabulary: Vocabulary | None = None

    def groups(self, columns: Sequence[Coded], rows: int) -> Array:
        """From the keys, ACTUAL and the conditions: each row's group, plus one; 0 for a row that is left out."""
        split, groups = len(self.keys), np.zeros(rows, np.uint32)
        actual = columns[split]
        kept = passing([actual._replace(values=actual.values.is_not_null()), *columns[split + 1 :]], rows)
        if kept is not None:
            columns, rows = [column.take(kept) for column in columns[: split + 1]], len(kept)
        if rows:
            keys = [column.series(rows).alias(f"k{index}") for index, column in enumerate(columns[:split])]
            frame = pl.DataFrame(keys or [pl.zeros(rows, pl.Int8, eager=True)])
            frame = plain_keys(frame, frame.columns)
            values = frame.to_struct() if frame.width > 1 else frame.to_series()
            with self._lock:
                self.vocabulary = Vocabulary(values) if self.vocabulary is None else self.vocabulary
                numbers = self.vocabulary.numbers(values)
            groups[slice(None) if kept is None else kept] = 2 * numbers + columns[split].series(rows).to_numpy() + 1
        return groups

    def frame(self, numbers: pl.Series) -> pl.DataFrame:
        assert self.vocabulary is not None
        values = self.vocabulary.values.gather(numbers)
        frame = values.struct.unnest() if len(self.keys) > 1 else values.to_frame()
        return frame.rename(dict(zip(frame.columns, self.keys, strict=False)))


def run_of(unit: Unit, slices: Slices, wanted: range, *, sizes_only: bool) -> Run:
    scores = unit.series(n.SCORE)
    amounts = [unit.amount(name) for name in (n.WEIGHT if n.WEIGHT in unit.rows.columns else n.ROWS, n.SQUARES)]
    columns = [*map(unit.coded, (*slices.keys, n.ACTUAL)), *unit.conditions()]
    if scores.has_nulls():
        columns.append(from_arrow(scores.is_not_null().to_arrow()))
    if n.ROWS in unit.rows.columns:
        columns.append(from_arrow((unit.series(n.ROWS) > 0).to_arrow()))

    def narrowed(groups: Array) -> Array:
        return np.where((groups > 2 * wanted.start) & (groups <= 2 * wanted.stop), groups, np.uint32(0))

    if (combinations := Combinations.of(columns, unit.size)) is not None:
        numbers = combinations.numbers()
        present = np.flatnonzero(np.bincount(numbers))
        lookup = np.zeros(combinations.size, np.uint32)
        lookup[present] = narrowed(slices.groups(combinations.columns(columns, present), len(present)))
        groups, highest = lookup.take(numbers), int(lookup.max())
    else:
        groups = narrowed(slices.groups(columns, unit.size))
        highest = int(groups.max())
    # Sorting the group and the row's place as one integer is several times faster than an argsort.
    keyed: Array = groups.astype(np.uint32 if highest < 1 << (32 - _PLACE_BITS) else np.uint64, copy=False)
    keyed <<= _PLACE_BITS
    keyed |= np.arange(unit.size, dtype=keyed.dtype)
    keyed.sort()
    keyed = keyed[keyed.searchsorted(keyed.dtype.type(UNIT_ROWS)) :]
    ordered = keyed >> _PLACE_BITS
    starts = run_starts(ordered)
    places = (keyed & (UNIT_ROWS - 1)).astype(np.intp)
    held = [scores.fill_null(0).to_numpy(), *(amount for amount in amounts if amount is not None)]
    taken = [] if sizes_only else [values.take(places) for values in held]
    return Run((ordered[starts] - 1).astype(np.uint32), np.append(starts, len(keyed)).astype(np.int32), taken)


def run_starts(ordered: Array) -> Array:
    return np.flatnonzero(np.concatenate([np.ones(min(len(ordered), 1), bool), ordered[1:] != ordered[:-1]]))
