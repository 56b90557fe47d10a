"""Which bin each score falls in, by a table on the float's leading bits instead of a binary search."""

import numpy as np

from fourfold.counting.kernel.coded import CACHED_ROWS, Array

_KEPT_BITS = 19


class BinTable:
    """A bucket is the float32s that share their leading bits. Most hold no edge, or one, so one comparison settles."""

    def __init__(self, edges: tuple[float, ...]) -> None:
        self._edges = np.array([*edges, np.nan])  # Nothing reaches the NaN.
        first = np.arange(1 << _KEPT_BITS, dtype=np.uint32) << (32 - _KEPT_BITS)
        with np.errstate(invalid="ignore", over="ignore"):
            ends = first.view(np.float32), (first | ((1 << (32 - _KEPT_BITS)) - 1)).view(np.float32)
            # One float wider on each side, for the float64s that round into the bucket.
            low, high = np.nextafter(np.fmin(*ends), -np.inf), np.nextafter(np.fmax(*ends), np.inf)
            self._below = self._edges[:-1].searchsorted(low, "left")
            crowded = self._edges[:-1].searchsorted(high, "right") - self._below > 1
        self._is_crowded = bool(crowded.any())

    def numbers(self, scores: Array) -> Array:
        """How many edges each score reaches. For NaN the answer means nothing."""
        result = np.empty(len(scores), np.min_scalar_type(len(self._edges)))
        for first in range(0, len(scores), CACHED_ROWS // 8):
            some = scores[first : first + CACHED_ROWS // 8]
            with np.errstate(over="ignore"):
                buckets = some.astype(np.float32, copy=False).view(np.uint32) >> (32 - _KEPT_BITS)
            reached = self._below.take(buckets)
            reached += some >= self._edges.take(reached)
            if self._is_crowded and (further := np.flatnonzero(some >= self._edges.take(reached))).size:
                reached[further] = self._edges[:-1].searchsorted(some[further], "right")
            result[first : first + len(some)] = reached
        return result
