"""A dictionary-encoded column: small integer codes, and the values that they stand for."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from fourfold.engines.kernel.string_views import encode_string_views

Array: TypeAlias = npt.NDArray[Any]

_MAX_CACHED_DICTIONARY = 64
_BINARY_TYPES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}
_BOOLEANS = pl.Series([False, True])
_BOOLEANS_AND_NULL = pl.Series([None, False, True])
# The buffers of an Arrow array.
_VALIDITY, _DATA = 0, 1


class DictColumn(NamedTuple):
    """Row i has `values[codes[i] - start]`. With no codes, `values` has a value for each row, or one for all."""

    codes: Array | None
    values: pl.Series
    start: int = 0

    @property
    def is_constant(self) -> bool:
        return self.codes is None and len(self.values) == 1

    def to_indices(self) -> Array:
        """Each row's index into `values`."""
        assert self.codes is not None
        return np.subtract(self.codes, self.start, dtype=np.intp, casting="unsafe")

    def take(self, rows: Array) -> "DictColumn":
        if self.codes is None:
            return self if self.is_constant else DictColumn(None, self.values.gather(rows))
        return self._replace(codes=self.codes.take(rows))

    def decode(self, size: int) -> pl.Series:
        """The value of each of the `size` rows."""
        if self.codes is None:
            return self.values.new_from_index(0, size) if self.is_constant else self.values
        return self.values.gather(self.to_indices())


def to_series(array: pa.Array | pl.Series) -> pl.Series:
    """An array as a series, with instants in UTC."""
    values = pl.Series(array)
    has_zone = isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone
    return values.dt.convert_time_zone("UTC") if has_zone else values


def has_dictionary(array: pa.Array | pl.Series) -> bool:
    """Whether an array's distinct values are known without looking at its rows, as they also are for booleans."""
    if isinstance(array, pl.Series):
        return array.dtype == pl.Boolean or isinstance(array.dtype, pl.Enum | pl.Categorical)
    return bool(pa.types.is_dictionary(array.type) or pa.types.is_boolean(array.type))


def encode_arrow(array: pa.Array) -> DictColumn:
    """An Arrow array as codes. A dictionary array keeps its own."""
    if pa.types.is_boolean(array.type):
        return _encode_booleans(array)
    if not pa.types.is_dictionary(array.type):
        return encode_series(to_series(array))
    values = _convert_dictionary(array.dictionary)
    indices = array.indices
    dtype = f"{'i' if pa.types.is_signed_integer(indices.type) else 'u'}{indices.type.byte_width}"
    codes = np.frombuffer(indices.buffers()[_DATA], dtype, indices.offset + len(indices))[indices.offset :]
    if indices.null_count:
        return encode_with_nulls(codes, values, _unpack_bits(indices, _VALIDITY))
    return DictColumn(codes, values)


def _encode_booleans(array: pa.Array) -> DictColumn:
    if array.null_count:
        codes = _unpack_bits(array, _DATA)
        codes += 1
        codes *= _unpack_bits(array, _VALIDITY)
        return DictColumn(codes, _BOOLEANS_AND_NULL)
    true_count = array.true_count
    if true_count in (0, len(array)):
        return DictColumn(None, _BOOLEANS.slice(1 if true_count else 0, 1))
    return DictColumn(_unpack_bits(array, _DATA), _BOOLEANS)


def _unpack_bits(array: pa.Array, buffer: int) -> Array:
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, (array.offset + len(array) + 7) // 8)
    return np.unpackbits(packed[array.offset // 8 :], bitorder="little")[array.offset % 8 :][: len(array)]


def _convert_dictionary(dictionary: pa.Array) -> pl.Series:
    # Row groups repeat their small dictionaries. A cached series is not converted again, and `Encoder` knows it.
    if len(dictionary) <= _MAX_CACHED_DICTIONARY and dictionary.type in _BINARY_TYPES and not dictionary.null_count:
        return _decode_utf8(tuple(dictionary.view(_BINARY_TYPES[dictionary.type]).to_pylist()))
    dictionary.validate(full=True)
    return to_series(dictionary)


@lru_cache(maxsize=1024)
def _decode_utf8(encoded: tuple[bytes, ...]) -> pl.Series:
    try:
        return pl.Series([text.decode() for text in encoded], dtype=pl.String)
    except UnicodeDecodeError as error:
        raise pa.ArrowInvalid("a text is not valid UTF-8") from error


def encode_with_nulls(codes: Array, values: pl.Series, is_valid: Array) -> DictColumn:
    """Give the null rows code 0, whatever code they held, and shift the other codes up."""
    codes = np.add(codes, 1, dtype=np.min_scalar_type(len(values)), casting="unsafe")
    codes *= is_valid
    return DictColumn(codes, pl.concat([values.clear(1), values], rechunk=True))


def encode_series(values: pl.Series) -> DictColumn:
    """A series as codes where those are cheap to find, and otherwise as it is."""
    is_categorical = isinstance(values.dtype, pl.Enum | pl.Categorical)
    if len(values) == 1:
        return DictColumn(None, values.cast(pl.String) if is_categorical else values)
    if is_categorical:
        physical = encode_series(values.to_physical())
        return physical._replace(values=physical.values.cat.to(values.dtype).cast(pl.String))
    if values.dtype == pl.Boolean:
        return encode_arrow(values.to_arrow())
    if len(values) == values.null_count():
        return DictColumn(None, values.head(1))
    if values.dtype == pl.String:
        return _encode_text(values)
    if values.dtype.is_integer() or values.dtype == pl.Date:
        return _encode_integers(values)
    return DictColumn(None, values)


def _encode_text(values: pl.Series) -> DictColumn:
    encoded = encode_string_views(values.fill_null("") if values.has_nulls() else values)
    if encoded is None:
        return DictColumn(None, values)
    distinct = values.gather(encoded.example_rows).fill_null("")
    if values.has_nulls():
        return encode_with_nulls(encoded.codes, distinct, values.is_not_null().to_numpy())
    return DictColumn(encoded.codes, distinct)


def _encode_integers(values: pl.Series) -> DictColumn:
    """Integers and dates that lie close together are their own codes."""
    numbers = values.to_physical()
    low, high = (int(end) for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type]
    if high - low > max(len(values), 256) or max(-low, high) >= 2**62:
        return DictColumn(None, values)
    span = pl.int_range(low, high + 1, dtype=pl.Int64, eager=True).cast(numbers.dtype).cast(values.dtype)
    if values.has_nulls():
        codes = numbers.cast(pl.Int64).fill_null(high + 1).to_numpy()
        return DictColumn(codes, span.extend_constant(None, 1), low)
    return DictColumn(numbers.to_numpy(), span, low) if high > low else DictColumn(None, span)


def find_passing_rows(conditions: Sequence[DictColumn], size: int) -> Array | None:
    """The indices of the rows on which every condition is true, or None if that is all of them."""
    mask = np.ones(size, bool)
    for condition in conditions:
        is_true = to_mask(condition.values)
        mask &= is_true if condition.codes is None else is_true.take(condition.to_indices())
    return None if mask.all() else np.flatnonzero(mask)


def to_mask(values: pl.Series) -> Array:
    """A boolean series as an array, with null as false."""
    return (values.fill_null(False) if values.has_nulls() else values).to_numpy()
