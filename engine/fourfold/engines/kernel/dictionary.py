"""Dictionary-encoded columns: a small integer code for each row, and the values that the codes stand for.

A dictionary only grows, and serves a worker for a whole scan. So whatever is worked out for a code holds for every
later batch. Code 0 is null, except in the dictionary of a constant.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from fourfold.engines.kernel import hash_table

Array: TypeAlias = npt.NDArray[Any]

# How the hash table holds each type. Any other type is held as bytes.
_NUMPY_TYPES: dict[type, str] = {
    pl.Int8: "i4",
    pl.Int16: "i4",
    pl.Int32: "i4",
    pl.Date: "i4",
    pl.UInt8: "u4",
    pl.UInt16: "u4",
    pl.UInt32: "u4",
    pl.Int64: "i8",
    pl.Datetime: "i8",
    pl.UInt64: "u8",
    pl.Float32: "f4",
    pl.Float64: "f8",
    pl.Boolean: "u4",
    pl.Categorical: "u4",
    pl.Enum: "u4",
}
_MAX_CHUNKS = 32


class CodeValues(Protocol):
    def __len__(self) -> int: ...

    @property
    def values(self) -> pl.Series:
        """The value of each code."""


class CodedColumn(NamedTuple):
    """Row i has the value `dictionary.values[codes[i]]`. Codes are uint8 or uint32."""

    codes: Array
    dictionary: CodeValues

    def decode(self) -> pl.Series:
        return self.dictionary.values.gather(self.codes.astype(np.uint32, copy=False))


class Numbers(NamedTuple):
    """A column of numbers or times as it is stored. Most are only binned or summed, and never become a series.

    Attributes:
        is_valid: Which rows are not null, or None if all are. A null row may hold any number.
    """

    data: Array
    is_valid: Array | None
    dtype: pl.DataType

    def decode(self) -> pl.Series:
        if self.is_valid is None:
            values = pl.Series(self.data)
        else:
            buffers = [pa.py_buffer(np.packbits(self.is_valid, bitorder="little")), pa.py_buffer(self.data)]
            values = _wrap_buffers(pa.from_numpy_dtype(self.data.dtype), len(self.data), buffers)
        return values if values.dtype == self.dtype else values.cast(self.dtype)


# A column of a batch.
Input: TypeAlias = CodedColumn | Numbers | pl.Series


class FixedValues:
    """A dictionary whose values are all known from the start."""

    def __init__(self, values: pl.Series) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class OneValue:
    """The dictionary of a column that has one value of another dictionary throughout a batch."""

    whole: CodeValues
    code: int

    def __len__(self) -> int:
        return 1

    @property
    def values(self) -> pl.Series:
        return self.whole.values.slice(self.code, 1)


BOOLEANS = FixedValues(pl.Series([None, False, True]))


class Dictionary:
    """Numbers the values of one type in the order that they first appear."""

    def __init__(self, dtype: pl.DataType) -> None:
        self.dtype = dtype
        self._numpy_type = _NUMPY_TYPES.get(type(dtype))
        self.table = hash_table.HashTable(0 if self._numpy_type is None else np.dtype(self._numpy_type).itemsize)
        self._values = self._convert_keys(1).clear(1)

    def __len__(self) -> int:
        return self.table.size

    @property
    def values(self) -> pl.Series:
        """The value of each code. Categories are text."""
        if len(self._values) < len(self):
            parts = [self._values, self._convert_keys(len(self._values))]
            self._values = pl.concat(parts, rechunk=self._values.n_chunks() > _MAX_CHUNKS)
        return self._values

    def encode(self, values: pl.Series | Numbers) -> CodedColumn:
        """The code of each value. New values get the next codes, or 0 once `table.freeze()` has been called."""
        if isinstance(values, Numbers):
            if values.dtype == self.dtype and not self.dtype.is_float():
                return self._encode_numbers(values)
            values = values.decode()
        if values.dtype != self.dtype:
            values = values.cast(self.dtype)
        if self._numpy_type is not None:
            if self.dtype.is_float():  # So that equal numbers have equal bits.
                values = values.fill_nan(float("nan")).replace(-0.0, 0.0)
            return self._encode_numbers(to_numbers(values.cast(pl.UInt8) if self.dtype == pl.Boolean else values))
        codes = np.empty(len(values), np.uint32)
        if len(values):
            text = values if self.dtype in (pl.String, pl.Binary) else values.cast(pl.String)
            array = text.to_arrow(compat_level=pl.CompatLevel.newest())
            _, views, *buffers = array.buffers()
            addresses = np.array([buffer.address for buffer in buffers], np.uintp)
            view_bytes = np.frombuffer(views, np.uint8, 16 * len(array), 16 * array.offset)
            self.table.encode_views(view_bytes, addresses, _read_validity(array), codes)
        return CodedColumn(codes, self)

    def _encode_numbers(self, numbers: Numbers) -> CodedColumn:
        codes = np.empty(len(numbers.data), np.uint32)
        self.table.encode_fixed(numbers.data.astype(self._numpy_type, copy=False), numbers.is_valid, codes)
        return CodedColumn(codes, self)

    def _convert_keys(self, first_code: int) -> pl.Series:
        keys = self.table.copy_keys(first_code)
        if self._numpy_type is None:
            offsets = np.frombuffer(self.table.copy_offsets(first_code), np.int64)
            buffers = [None, pa.py_buffer(offsets - offsets[0]), pa.py_buffer(keys)]
            values = _wrap_buffers(pa.large_binary(), len(offsets) - 1, buffers)
            if self.dtype == pl.Binary:
                return values
            text = values.cast(pl.String)  # This checks that it is UTF-8.
            return text if self.dtype == pl.Null else text.cast(self.dtype)
        numbers = pl.Series(np.frombuffer(keys, self._numpy_type))
        if isinstance(self.dtype, pl.Enum | pl.Categorical):
            physical_type = pl.Series(dtype=self.dtype).to_physical().dtype
            return numbers.cast(physical_type).cat.to(self.dtype).cast(pl.String)
        return numbers.cast(self.dtype, wrap_numerical=True)


def encode_booleans(values: pl.Series) -> CodedColumn:
    array = values.to_arrow()
    codes = _unpack_bits(array, array.buffers()[1])
    codes += 1
    if (is_valid := _read_validity(array)) is not None:
        codes *= is_valid
    return CodedColumn(codes, BOOLEANS)


def to_numbers(values: pl.Series | Numbers) -> Numbers:
    """A series' stored numbers, without a copy."""
    if isinstance(values, Numbers):
        return values
    stored = values.to_physical()
    if not stored.has_nulls():
        return Numbers(stored.to_numpy(), None, values.dtype)
    array = stored.to_arrow()
    data = np.frombuffer(array.buffers()[1], str(stored.dtype).lower(), array.offset + len(array))
    return Numbers(data[array.offset :], _read_validity(array), values.dtype)


def _wrap_buffers(dtype: pa.DataType, length: int, buffers: list[pa.Buffer | None]) -> pl.Series:
    array = pa.Array.from_buffers(dtype, length, buffers)
    # Given the array itself, Polars would import pyarrow.compute, which takes longer than many scans.
    return pl.Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))


def _read_validity(array: pa.Array) -> Array | None:
    return _unpack_bits(array, array.buffers()[0]).view(bool) if array.null_count else None


def _unpack_bits(array: pa.Array, bitmap: pa.Buffer) -> Array:
    packed = np.frombuffer(bitmap, np.uint8, (array.offset + len(array) + 7) // 8)
    return np.unpackbits(packed[array.offset // 8 :], bitorder="little")[array.offset % 8 :][: len(array)]
