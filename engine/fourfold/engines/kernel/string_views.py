"""Codes for text of few values that has no dictionary, as in a frame."""

from itertools import pairwise

import numpy as np
import numpy.typing as npt
import polars as pl

_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)
_SLOT_BITS, _FEW = 16, 255
# A first glance finds most values, and the rest is taken in stretches that stay in cache.
_GLANCE, _STRETCH = 1 << 10, 1 << 15

Codes = tuple[npt.NDArray[np.uint8], npt.NDArray[np.intp]]


def codes_by_view(text: pl.Series) -> Codes | None:
    """Each row's code, and a row that has each code; None where the values are many.

    Polars holds a text as a 16-byte view, and equal views are equal texts. Hashing and comparing those is plain
    integer arithmetic, several times faster than doing so on the texts.
    """
    array = text.to_arrow(compat_level=pl.CompatLevel.newest())
    if str(array.type) != "string_view":
        return None
    views = np.frombuffer(array.buffers()[1], np.uint64, 2 * len(array), 16 * array.offset).reshape(-1, 2)
    return next(filter(None, (_coded(views, np.uint64(multiplier)) for multiplier in _MULTIPLIERS)), None)


def _coded(views: npt.NDArray[np.uint64], multiplier: np.uint64) -> Codes | None:
    """None too where two values fall in one slot."""
    table, codes = np.zeros(1 << _SLOT_BITS, np.uint8), np.empty(len(views), np.uint8)
    examples, used = np.zeros(0, np.intp), np.zeros(0, np.intp)
    for first, last in pairwise([0, *range(_GLANCE, len(views), _STRETCH), len(views)]):
        some = views[first:last]
        hashes = some[:, 1] * multiplier
        hashes += some[:, 0]
        hashes *= multiplier
        hashes >>= np.uint64(64 - _SLOT_BITS)
        slots = hashes.view(np.intp)
        for is_retry in (False, True):
            table.take(slots, out=codes[first:last], mode="clip")
            wrong = (
                views[examples].take(codes[first:last], axis=0) != some if len(examples) else np.ones_like(some, bool)
            )
            if not wrong.any():
                break
            rows = np.flatnonzero(wrong) // 2
            new, firsts = np.unique(slots[rows], return_index=True)
            if is_retry or len(used) + len(new) > _FEW or np.isin(new, used).any():
                return None
            table[new] = np.arange(len(used), len(used) + len(new))
            examples, used = np.concatenate([examples, first + rows[firsts]]), np.concatenate([used, new])
    return codes, examples
