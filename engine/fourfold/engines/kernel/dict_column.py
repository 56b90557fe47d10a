"""A column as small integers and the values that they stand for."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from fourfold.engines.kernel.string_views import codes_by_view

Array: TypeAlias = npt.NDArray[Any]

_FEW_VALUES = 64
_AS_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}
_BOOLEANS = pl.Series([False, True])
_BOOLEANS_AND_NULL = pl.Series([None, False, True])


class Coded(NamedTuple):
    """Row i has `values[codes[i] - start]`. With no codes, `values` has a value for each row, or one for all."""

    codes: Array | None
    values: pl.Series
    start: int = 0

    @property
    def is_constant(self) -> bool:
        return self.codes is None and len(self.values) == 1

    def places(self) -> Array:
        assert self.codes is not None
        return np.subtract(self.codes, self.start, dtype=np.intp, casting="unsafe")

    def take(self, rows: Array) -> "Coded":
        if self.codes is None:
            return self if self.is_constant else Coded(None, self.values.gather(rows))
        return self._replace(codes=self.codes.take(rows))

    def series(self, size: int) -> pl.Series:
        if self.codes is None:
            return self.values.new_from_index(0, size) if self.is_constant else self.values
        return self.values.gather(self.places())


def series_of(array: pa.Array | pl.Series) -> pl.Series:
    values = pl.Series(array)
    is_zoned = isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone
    return values.dt.convert_time_zone("UTC") if is_zoned else values


def _bits(array: pa.Array, buffer: int) -> Array:
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, (array.offset + len(array) + 7) // 8)
    return np.unpackbits(packed[array.offset // 8 :], bitorder="little")[array.offset % 8 :][: len(array)]


def is_coded(array: pa.Array | pl.Series) -> bool:
    """Whether an array's values are few, and at hand without looking at its rows."""
    if isinstance(array, pl.Series):
        return array.dtype == pl.Boolean or isinstance(array.dtype, pl.Enum | pl.Categorical)
    return bool(pa.types.is_dictionary(array.type) or pa.types.is_boolean(array.type))


def _values_of(dictionary: pa.Array) -> pl.Series:
    """Row groups repeat their small dictionaries, and a series that is met again is neither converted nor looked up."""
    if len(dictionary) <= _FEW_VALUES and dictionary.type in _AS_BYTES and not dictionary.null_count:
        return _texts(tuple(dictionary.view(_AS_BYTES[dictionary.type]).to_pylist()))
    dictionary.validate(full=True)
    return series_of(dictionary)


@lru_cache(maxsize=1024)
def _texts(encoded: tuple[bytes, ...]) -> pl.Series:
    try:
        return pl.Series([text.decode() for text in encoded], dtype=pl.String)
    except UnicodeDecodeError as error:
        raise pa.ArrowInvalid("a text is not valid UTF-8") from error


def from_arrow(array: pa.Array) -> Coded:
    if pa.types.is_boolean(array.type):
        if array.null_count:
            codes = _bits(array, 1)
            codes += 1
            codes *= _bits(array, 0)
            return Coded(codes, _BOOLEANS_AND_NULL)
        if (trues := array.true_count) in (0, len(array)):
            return Coded(None, _BOOLEANS.slice(bool(trues), 1))
        return Coded(_bits(array, 1), _BOOLEANS)
    if not pa.types.is_dictionary(array.type):
        return from_series(series_of(array))
    values, indices = _values_of(array.dictionary), array.indices
    kind = f"{'i' if pa.types.is_signed_integer(indices.type) else 'u'}{indices.type.byte_width}"
    codes = np.frombuffer(indices.buffers()[1], kind, indices.offset + len(indices))[indices.offset :]
    return with_nulls(codes, values, _bits(indices, 0)) if indices.null_count else Coded(codes, values)


def with_nulls(codes: Array, values: pl.Series, is_valid: Array) -> Coded:
    """Null becomes code 0, whatever code its rows held."""
    codes = np.add(codes, 1, dtype=np.min_scalar_type(len(values)), casting="unsafe")
    codes *= is_valid
    return Coded(codes, pl.concat([values.clear(1), values], rechunk=True))


def from_series(values: pl.Series) -> Coded:
    """Integers and dates that lie close together are their own codes."""
    if len(values) == 1:
        return Coded(None, values.cast(pl.String) if is_coded(values) and values.dtype != pl.Boolean else values)
    if isinstance(values.dtype, pl.Enum | pl.Categorical):
        coded = from_series(values.to_physical())
        return coded._replace(values=coded.values.cat.to(values.dtype).cast(pl.String))
    if values.dtype == pl.Boolean:
        return from_arrow(values.to_arrow())
    if len(values) == values.null_count():
        return Coded(None, values.head(1))
    if values.dtype == pl.String and (found := codes_by_view(values.fill_null("") if values.has_nulls() else values)):
        codes, distinct = found[0], values.gather(found[1]).fill_null("")
        return (
            with_nulls(codes, distinct, values.is_not_null().to_numpy())
            if values.has_nulls()
            else Coded(codes, distinct)
        )
    if not (values.dtype.is_integer() or values.dtype == pl.Date):
        return Coded(None, values)
    numbers = values.to_physical()
    low, high = (int(end) for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type]
    if high - low > max(len(values), 256) or max(-low, high) >= 2**62:
        return Coded(None, values)
    span = pl.int_range(low, high + 1, dtype=pl.Int64, eager=True).cast(numbers.dtype).cast(values.dtype)
    if not values.has_nulls():
        return Coded(numbers.to_numpy(), span, low) if high > low else Coded(None, span)
    codes = numbers.cast(pl.Int64).fill_null(high + 1).to_numpy()
    return Coded(codes, span.extend_constant(None, 1), low)


def passing(conditions: Sequence[Coded], rows: int) -> Array | None:
    """The rows on which every condition is true, or None for all of them."""
    mask = np.ones(rows, bool)
    for condition in conditions:
        truth = truths(condition.values)
        mask &= truth if condition.codes is None else truth.take(condition.places())
    return None if mask.all() else np.flatnonzero(mask)


def truths(values: pl.Series) -> Array:
    return (values.fill_null(False) if values.has_nulls() else values).to_numpy()
