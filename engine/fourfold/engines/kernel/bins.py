"""Which bin each score falls in, by a table on the float's leading bits instead of a binary search."""

import numpy as np

from fourfold.engines.kernel.dict_column import Array
from fourfold.engines.kernel.packing import STRETCH_ROWS

_DROPPED_BITS = 13


class BinTable:
    """A bucket is the float32s that share their leading bits. Most hold no edge, and few hold more than one."""

    def __init__(self, edges: tuple[float, ...]) -> None:
        self._edges = np.array([*edges, np.nan])  # Nothing reaches the NaN.
        first = np.arange(1 << (32 - _DROPPED_BITS), dtype=np.uint32) << _DROPPED_BITS
        with np.errstate(invalid="ignore", over="ignore"):
            ends = first.view(np.float32), (first | ((1 << _DROPPED_BITS) - 1)).view(np.float32)
            # One float wider on each side, for the float64s that round into the bucket.
            low, high = np.nextafter(np.fmin(*ends), -np.inf), np.nextafter(np.fmax(*ends), np.inf)
            self._below = self._edges[:-1].searchsorted(low, "left")
            has_edge = self._edges[:-1].searchsorted(high, "right") > self._below
        self._unsettled = len(self._edges)
        self._settled = np.where(has_edge, self._unsettled, self._below).astype(np.min_scalar_type(self._unsettled))

    def numbers(self, scores: Array) -> Array:
        """How many edges each score reaches. For NaN the answer means nothing."""
        result = np.empty(len(scores), self._settled.dtype)
        for first in range(0, len(scores), STRETCH_ROWS):
            some, out = scores[first : first + STRETCH_ROWS], result[first : first + STRETCH_ROWS]
            with np.errstate(over="ignore"):
                buckets = some.astype(np.float32, copy=False).view(np.uint32) >> _DROPPED_BITS
            self._settled.take(buckets, out=out, mode="wrap")  # The default mode would copy `out`.
            near = np.flatnonzero(out == self._unsettled)
            out[near] = self._compared(some.take(near), buckets.take(near))
        return result

    def _compared(self, scores: Array, buckets: Array) -> Array:
        reached: Array = self._below.take(buckets)
        reached += scores >= self._edges.take(reached)
        further = np.flatnonzero(scores >= self._edges.take(reached))
        reached[further] = self._edges[:-1].searchsorted(scores[further], "right")
        return reached
