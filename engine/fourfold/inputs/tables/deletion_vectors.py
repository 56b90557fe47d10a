"""Decoding a deletion vector, the set of a data file's deleted rows. Delta and Iceberg store it alike."""

import zlib
from typing import TYPE_CHECKING

from fourfold.errors import import_extra

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# In a file, a vector has its length before it and a checksum after it, of this size each.
FRAME_BYTES = 4
_MAGIC = (1681511377).to_bytes(4, "little")


def decode_framed_vector(framed: bytes) -> "NDArray[np.int64]":
    """`decode_vector` of a vector as it lies in a file."""
    vector = framed[FRAME_BYTES:-FRAME_BYTES]
    if zlib.crc32(vector) != int.from_bytes(framed[-FRAME_BYTES:], "big"):
        raise ValueError("its checksum is wrong")
    return decode_vector(vector)


def decode_vector(vector: bytes) -> "NDArray[np.int64]":
    """Return the rows' positions, from the magic bytes and a Roaring bitmap. Raises `ValueError` if it is damaged."""
    import numpy as np

    pyroaring = import_extra("pyroaring", "delta", "A table with deletion vectors")
    if not vector.startswith(_MAGIC):
        raise ValueError("it is not in the portable Roaring format")
    return np.asarray(pyroaring.BitMap64.deserialize(vector[len(_MAGIC) :]).to_array(), np.int64)
