"""Stable numbers for values of any type, handed out in the order that the values first appear."""

import numpy as np
import polars as pl

from fourfold.engines.kernel.dict_column import Array

_FEW = 256


class Vocabulary:
    """A hash table that is searched a whole column at a time. Every match is checked against the value itself."""

    _hashes: Array  # Each value's, and a spare one.
    _slots: Array  # A value's number, or -1.

    def __init__(self, like: pl.Series) -> None:
        self.values, self._dtype = like.clear(), like.dtype
        self._is_listable = not (like.dtype.is_nested() or like.dtype == pl.Datetime)
        self._seed = 0
        self._recent: dict[object, int] = {}
        self._last: tuple[pl.Series, Array] | None = None
        self._rebuild()

    def __len__(self) -> int:
        return len(self.values)

    def numbers(self, values: pl.Series) -> Array:
        if self._last is None or values is not self._last[0]:
            self._last = values, self._numbers(values if values.dtype == self._dtype else values.cast(self._dtype))
        return self._last[1]

    def _numbers(self, values: pl.Series) -> Array:
        if len(values) <= _FEW and self._is_listable:
            # A Python dict beats the fixed cost of a dozen array operations.
            listed = values.to_list()
            if not all(map(self._recent.__contains__, listed)):
                self._recent.update(zip(listed, self._search(values).tolist(), strict=True))
            return np.fromiter(map(self._recent.__getitem__, listed), np.int32)
        # The span of an integer key is often the same from one unit to the next.
        if self._last and values.dtype.is_integer() and values.equals(self._last[0]):
            return self._last[1]
        return self._search(values)

    def _search(self, values: pl.Series) -> Array:
        while True:
            hashes = values.hash(self._seed).to_numpy()
            found = self._find(hashes)
            if (new := np.flatnonzero(found < 0)).size:
                firsts = new[pl.Series(hashes[new]).arg_unique().to_numpy()]
                self.values = pl.concat([self.values, values.gather(firsts)], rechunk=True)
                self._insert(hashes[firsts])
                found[new] = self._find(hashes[new])
            if self.values.gather(found.view(np.uint32)).eq_missing(values).all():
                return found
            self._seed += 1  # Two values share a 64-bit hash.
            self._rebuild()

    def _find(self, hashes: Array) -> Array:
        slots = (hashes >> self._shift).view(np.int64)
        found = self._slots.take(slots)
        # An empty slot holds -1, which reads the spare hash at the end.
        searching = np.flatnonzero((self._hashes.take(found) != hashes) & (found >= 0))
        slots = slots[searching]
        while searching.size:
            slots = (slots + 1) & (len(self._slots) - 1)
            found[searching] = there = self._slots.take(slots)
            further = np.flatnonzero((self._hashes.take(there) != hashes.take(searching)) & (there >= 0))
            searching, slots = searching.take(further), slots.take(further)
        return found

    def _insert(self, hashes: Array) -> None:
        first = len(self._hashes) - 1
        self._hashes = np.concatenate([self._hashes[:-1], hashes, self._hashes[-1:]])
        if 3 * len(self._hashes) > len(self._slots):
            bits = max(10, (4 * len(self._hashes)).bit_length())
            self._slots, self._shift = np.full(1 << bits, -1, np.int32), np.uint64(64 - bits)
            first, hashes = 0, self._hashes[:-1]
        numbers = np.arange(first, first + len(hashes), dtype=np.int32)
        slots = (hashes >> self._shift).view(np.int64)
        while numbers.size:
            free = self._slots[slots] < 0
            self._slots[slots[free]] = numbers[free]
            waiting = self._slots[slots] != numbers
            numbers, slots = numbers[waiting], (slots[waiting] + 1) & (len(self._slots) - 1)

    def _rebuild(self) -> None:
        self._hashes = np.zeros(1, np.uint64)
        self._slots = np.empty(0, np.int32)
        self._shift = np.uint64(0)
        self._insert(self.values.hash(self._seed).to_numpy())
