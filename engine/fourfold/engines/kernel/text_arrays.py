"""A long array of text as codes and its few distinct values, which is how the kernel counts it anyway."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fourfold.engines.kernel import hash_table, text_loops
from fourfold.engines.kernel.dictionary import Array, Dictionary
from fourfold.inputs.dataframes import get_library

# Text with more distinct values than this, such as an id, gains nothing from codes.
_MAX_VALUES = 1 << 14


def encode_text_array(values: Any) -> pl.Series | None:
    """NumPy's or pandas' text as a Categorical column. Returns None for anything else, and for text of many values."""
    if get_library(values) == "pandas" and values.ndim == 1:
        if getattr(values.dtype, "storage", None) == "pyarrow":
            return _encode_arrow(pa.array(values))
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else None
    if type(values) is not np.ndarray or values.ndim != 1:
        return None
    if values.dtype == object:
        return _encode_objects(np.ascontiguousarray(values))
    return _encode_fixed_width(np.ascontiguousarray(values)) if values.dtype.kind == "U" else None


def _encode_objects(values: Array) -> pl.Series | None:
    dictionary, codes = Dictionary(pl.String()), np.empty(len(values), np.uint32)
    is_done = text_loops.encode_objects(dictionary.table, values, codes, _MAX_VALUES)
    return _to_categorical(codes, dictionary.values) if is_done else None


def _encode_arrow(values: pa.Array | pa.ChunkedArray) -> pl.Series | None:
    if values.type != pa.large_string():
        return None
    dictionary, codes = Dictionary(pl.String()), np.empty(len(values), np.uint32)
    start = 0
    for chunk in filter(len, getattr(values, "chunks", [values])):
        _, offset_bytes, data = chunk.buffers()
        offsets = np.frombuffer(offset_bytes, np.int64, len(chunk) + 1, 8 * chunk.offset)
        out = codes[start : start + len(chunk)]
        if not text_loops.encode_offsets(dictionary.table, offsets, np.frombuffer(data or b"", "u1"), out, _MAX_VALUES):
            return None
        if chunk.null_count:
            out *= chunk.is_valid().to_numpy(zero_copy_only=False)
        start += len(chunk)
    return _to_categorical(codes, dictionary.values)


def _encode_fixed_width(values: Array) -> pl.Series | None:
    """NumPy's own text, which it pads to one width."""
    table, codes = hash_table.HashTable(values.itemsize), np.empty(len(values), np.uint32)
    table.encode_fixed(values, None, codes)
    if table.size > _MAX_VALUES:
        return None
    texts = np.frombuffer(table.copy_keys(1), values.dtype).tolist()
    return _to_categorical(codes, pl.Series([None, *texts], dtype=pl.String))


def _to_categorical(codes: Array, texts: pl.Series) -> pl.Series | None:
    """`texts` has the text of each code, and null for 0."""
    if len(texts) == 1:
        return None
    by_code = texts.cast(pl.Categorical(pl.Categories.random()))
    # New categories are numbered in order from 0, so the codes need only be shifted, unless some are of null.
    if codes.min() == 0 or not np.array_equal(by_code.to_physical()[1:], np.arange(len(texts) - 1)):
        return by_code.gather(codes)
    codes -= 1
    return pl.Series(codes).cat.to(by_code.dtype)
