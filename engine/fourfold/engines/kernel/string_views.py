"""Codes for text that has few distinct values but no dictionary, as in a dataframe."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

# Each gives another hash function, to try where two values collide.
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)
_SLOT_BITS = 16
_MAX_VALUES = 255
# A short first chunk finds most values, and the rest is taken in chunks that stay in cache.
_FIRST_CHUNK_ROWS = 1 << 10
_CHUNK_ROWS = 1 << 15


class TextCodes(NamedTuple):
    """Each row's code, and for each code a row that has it."""

    codes: npt.NDArray[np.uint8]
    example_rows: npt.NDArray[np.intp]


def encode_string_views(text: pl.Series) -> TextCodes | None:
    """Encode text by its views, or return None where the distinct values are too many.

    Polars holds a text as a 16-byte view, and equal views are equal texts. Hashing and comparing those is plain
    integer arithmetic, several times faster than doing so on the texts.
    """
    array = text.to_arrow(compat_level=pl.CompatLevel.newest())
    if str(array.type) != "string_view":
        return None
    views = np.frombuffer(array.buffers()[1], np.uint64, 2 * len(array), 16 * array.offset).reshape(-1, 2)
    for multiplier in _MULTIPLIERS:
        if (encoded := _try_encode(views, np.uint64(multiplier))) is not None:
            return encoded
    return None


def _try_encode(views: npt.NDArray[np.uint64], multiplier: np.uint64) -> TextCodes | None:
    """Return None where the values are too many, or two of them fall in one slot."""
    code_by_slot = np.zeros(1 << _SLOT_BITS, np.uint8)
    codes = np.empty(len(views), np.uint8)
    example_rows = np.zeros(0, np.intp)
    used_slots = np.zeros(0, np.intp)
    for start, end in pairwise([0, *range(_FIRST_CHUNK_ROWS, len(views), _CHUNK_ROWS), len(views)]):
        chunk = views[start:end]
        slots = _hash_to_slots(chunk, multiplier)
        # Look the rows up, add the values of those that do not match, and look them up once more.
        for is_retry in (False, True):
            code_by_slot.take(slots, out=codes[start:end], mode="clip")
            if len(example_rows):
                mismatches = views[example_rows].take(codes[start:end], axis=0) != chunk
            else:
                mismatches = np.ones_like(chunk, bool)
            if not mismatches.any():
                break
            rows = np.flatnonzero(mismatches) // 2
            new_slots, first_rows = np.unique(slots[rows], return_index=True)
            if is_retry or len(used_slots) + len(new_slots) > _MAX_VALUES or np.isin(new_slots, used_slots).any():
                return None
            code_by_slot[new_slots] = np.arange(len(used_slots), len(used_slots) + len(new_slots))
            example_rows = np.concatenate([example_rows, start + rows[first_rows]])
            used_slots = np.concatenate([used_slots, new_slots])
    return TextCodes(codes, example_rows)


def _hash_to_slots(views: npt.NDArray[np.uint64], multiplier: np.uint64) -> npt.NDArray[np.intp]:
    hashes = views[:, 1] * multiplier
    hashes += views[:, 0]
    hashes *= multiplier
    hashes >>= np.uint64(64 - _SLOT_BITS)
    return hashes.view(np.intp)
