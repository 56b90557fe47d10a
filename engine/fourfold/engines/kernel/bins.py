"""Which bin each score falls in, by a table on the float's leading bits instead of a binary search."""

import numpy as np

from fourfold.engines.kernel.dict_column import Array
from fourfold.engines.kernel.packing import CHUNK_ROWS

_DROPPED_BITS = 13


class BinTable:
    """A bucket is the float32s that share their leading bits. Most hold no edge, and few hold more than one."""

    def __init__(self, edges: tuple[float, ...]) -> None:
        self._edges = np.array([*edges, np.nan])  # The NaN is a sentinel that no score is at or above.
        first_bits = np.arange(1 << (32 - _DROPPED_BITS), dtype=np.uint32) << _DROPPED_BITS
        last_bits = first_bits | ((1 << _DROPPED_BITS) - 1)
        with np.errstate(invalid="ignore", over="ignore"):
            ends = first_bits.view(np.float32), last_bits.view(np.float32)
            # One float wider at each end, for the float64s that round into the bucket.
            low = np.nextafter(np.fmin(*ends), -np.inf)
            high = np.nextafter(np.fmax(*ends), np.inf)
            self._edges_below = self._edges[:-1].searchsorted(low, "left")
            has_edge = self._edges[:-1].searchsorted(high, "right") > self._edges_below
        # In place of a bin, for a bucket that holds an edge.
        self._ambiguous = len(self._edges)
        bin_by_bucket = np.where(has_edge, self._ambiguous, self._edges_below)
        self._bin_by_bucket = bin_by_bucket.astype(np.min_scalar_type(self._ambiguous))

    def find_bins(self, scores: Array) -> Array:
        """How many edges are at or below each score. For NaN the answer means nothing."""
        bins = np.empty(len(scores), self._bin_by_bucket.dtype)
        for first in range(0, len(scores), CHUNK_ROWS):
            chunk = scores[first : first + CHUNK_ROWS]
            out = bins[first : first + CHUNK_ROWS]
            with np.errstate(over="ignore"):
                buckets = chunk.astype(np.float32, copy=False).view(np.uint32) >> _DROPPED_BITS
            self._bin_by_bucket.take(buckets, out=out, mode="wrap")  # The default mode would copy `out`.
            near_edge = np.flatnonzero(out == self._ambiguous)
            out[near_edge] = self._compare_with_edges(chunk.take(near_edge), buckets.take(near_edge))
        return bins

    def _compare_with_edges(self, scores: Array, buckets: Array) -> Array:
        """Compare with the bucket's first edge, and search only for the scores that pass a second one too."""
        bins: Array = self._edges_below.take(buckets)
        bins += scores >= self._edges.take(bins)
        unresolved = np.flatnonzero(scores >= self._edges.take(bins))
        bins[unresolved] = self._edges[:-1].searchsorted(scores[unresolved], "right")
        return bins
