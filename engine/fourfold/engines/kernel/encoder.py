"""Stable codes for values of any type, handed out in the order that the values first appear."""

import numpy as np
import polars as pl

from fourfold.engines.kernel.dict_column import Array

# For up to this many values, a Python dict beats the fixed cost of a dozen array operations.
_MAX_DICT_LOOKUPS = 256


class Encoder:
    """A hash table with linear probing, searched a whole column at a time. `values` has the value of each code.

    Every match is checked against the value itself, so a collision of hashes never merges two values.
    """

    _hashes: Array  # The hash of each code's value, and a spare one.
    _slots: Array  # A code, or -1 where the slot is empty.

    def __init__(self, like: pl.Series) -> None:
        self.values = like.clear()
        self._dtype = like.dtype
        self._can_use_dict = not (like.dtype.is_nested() or like.dtype == pl.Datetime)
        self._seed = 0
        self._code_by_value: dict[object, int] = {}
        self._last_values: pl.Series | None = None
        self._last_codes: Array = np.empty(0, np.int32)
        self._rebuild()

    def __len__(self) -> int:
        return len(self.values)

    def encode(self, values: pl.Series) -> Array:
        """The code of each value. Values that are new get the next codes."""
        if values is not self._last_values:
            self._last_codes = self._look_up(values if values.dtype == self._dtype else values.cast(self._dtype))
            self._last_values = values
        return self._last_codes

    def _look_up(self, values: pl.Series) -> Array:
        if len(values) <= _MAX_DICT_LOOKUPS and self._can_use_dict:
            items = values.to_list()
            if not all(map(self._code_by_value.__contains__, items)):
                self._code_by_value.update(zip(items, self._find_or_insert(values).tolist(), strict=True))
            return np.fromiter(map(self._code_by_value.__getitem__, items), np.int32)
        # The span of an integer key is often the same from one batch to the next.
        if self._last_values is not None and values.dtype.is_integer() and values.equals(self._last_values):
            return self._last_codes
        return self._find_or_insert(values)

    def _find_or_insert(self, values: pl.Series) -> Array:
        while True:
            hashes = values.hash(self._seed).to_numpy()
            codes = self._find(hashes)
            missing = np.flatnonzero(codes < 0)
            if missing.size:
                first_rows = missing[pl.Series(hashes[missing]).arg_unique().to_numpy()]
                self.values = pl.concat([self.values, values.gather(first_rows)], rechunk=True)
                self._insert(hashes[first_rows])
                codes[missing] = self._find(hashes[missing])
            if self.values.gather(codes.view(np.uint32)).eq_missing(values).all():
                return codes
            self._seed += 1  # Two values share a 64-bit hash.
            self._rebuild()

    def _find(self, hashes: Array) -> Array:
        """The code that has each hash, or -1."""
        slots = (hashes >> self._shift).view(np.int64)
        codes = self._slots.take(slots)
        # An empty slot holds -1, which reads the spare hash at the end.
        probing = np.flatnonzero((self._hashes.take(codes) != hashes) & (codes >= 0))
        slots = slots[probing]
        while probing.size:
            slots = (slots + 1) & (len(self._slots) - 1)
            candidates = self._slots.take(slots)
            codes[probing] = candidates
            unresolved = np.flatnonzero((self._hashes.take(candidates) != hashes.take(probing)) & (candidates >= 0))
            probing, slots = probing.take(unresolved), slots.take(unresolved)
        return codes

    def _insert(self, hashes: Array) -> None:
        first_code = len(self._hashes) - 1
        self._hashes = np.concatenate([self._hashes[:-1], hashes, self._hashes[-1:]])
        if 3 * len(self._hashes) > len(self._slots):  # Over a third full: insert everything into a larger table.
            bits = max(10, (4 * len(self._hashes)).bit_length())
            self._slots = np.full(1 << bits, -1, np.int32)
            self._shift = np.uint64(64 - bits)
            first_code = 0
            hashes = self._hashes[:-1]
        codes = np.arange(first_code, first_code + len(hashes), dtype=np.int32)
        slots = (hashes >> self._shift).view(np.int64)
        while codes.size:
            is_free = self._slots[slots] < 0
            self._slots[slots[is_free]] = codes[is_free]
            is_unplaced = self._slots[slots] != codes
            codes = codes[is_unplaced]
            slots = (slots[is_unplaced] + 1) & (len(self._slots) - 1)

    def _rebuild(self) -> None:
        self._hashes = np.zeros(1, np.uint64)
        self._slots = np.empty(0, np.int32)
        self._shift = np.uint64(0)
        self._insert(self.values.hash(self._seed).to_numpy())
