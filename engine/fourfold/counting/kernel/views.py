"""Codes for text of few values that has no dictionary, as in a frame."""

import numpy as np
import numpy.typing as npt
import polars as pl

_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)
_SLOT_BITS, _GLANCE, _FEW = 16, 4096, 256


def codes_by_view(text: pl.Series) -> tuple[npt.NDArray[np.intp], npt.NDArray[np.intp]] | None:
    """Each row's code, and a row that has each code; None where the values are many.

    Polars holds a text as a 16-byte view, and equal views are equal texts. Hashing and comparing those is plain
    integer arithmetic, several times faster than doing so on the texts.
    """
    array = text.to_arrow(compat_level=pl.CompatLevel.newest())
    if str(array.type) != "string_view":
        return None
    views = np.frombuffer(array.buffers()[1], np.uint64, 2 * len(array), 16 * array.offset).reshape(-1, 2)
    for multiplier in map(np.uint64, _MULTIPLIERS):
        hashes = views[:, 1] * multiplier
        hashes += views[:, 0]
        hashes *= multiplier
        hashes >>= np.uint64(64 - _SLOT_BITS)
        slots, rows = hashes.view(np.intp), np.arange(min(_GLANCE, len(views)))
        for _ in range(2):  # The first rows show most values, and the rows that then fail to match show the rest.
            used, firsts = np.unique(slots[rows], return_index=True)
            if len(used) > _FEW:
                return None
            table = np.zeros(1 << _SLOT_BITS, np.intp)
            table[used] = np.arange(len(used))
            codes, examples = table.take(slots), rows[firsts]
            if not (wrong := views[examples].take(codes, axis=0) != views).any():
                return codes, examples
            rows = np.concatenate([examples, np.flatnonzero(wrong) // 2])
    return None
