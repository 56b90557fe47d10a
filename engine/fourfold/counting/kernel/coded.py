"""A column as small integers and the values that they stand for."""

import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from fourfold.counting.kernel.views import codes_by_view

Array: TypeAlias = npt.NDArray[Any]

# Rows are packed and counted in stretches that stay in a core's own cache.
CACHED_ROWS = 1 << 18
_BUFFERS = threading.local()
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
    array.dictionary.validate(full=True)
    values, indices = series_of(array.dictionary), array.indices
    codes = np.frombuffer(indices.buffers()[1], indices.type.to_pandas_dtype(), indices.offset + len(indices))[
        indices.offset :
    ]
    return _with_nulls(codes, values, _bits(indices, 0)) if indices.null_count else Coded(codes, values)


def _with_nulls(codes: Array, values: pl.Series, is_valid: Array) -> Coded:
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
            _with_nulls(codes, distinct, values.is_not_null().to_numpy())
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


def _buffer(name: str, size: int, dtype: npt.DTypeLike) -> Array:
    """A thread's own memory, used again on every call: fresh pages would cost more than the arithmetic on them."""
    needed = size * np.dtype(dtype).itemsize
    if len(held := getattr(_BUFFERS, name, ())) < needed:
        setattr(_BUFFERS, name, held := np.empty(needed, np.uint8))
    return np.frombuffer(held, dtype, size)  # type: ignore[arg-type]


def packed(codes: Sequence[Array], sizes: Sequence[int], starts: Sequence[int], rows: int) -> Array:
    """Each row's codes as one index, as in `numpy.ravel_multi_index`. The next call overwrites the result."""
    kind = np.min_scalar_type(math.prod(sizes))
    narrow, more, indices = (
        _buffer("narrow", rows, kind),
        _buffer("more", rows, kind),
        _buffer("indices", rows, np.intp),
    )
    np.copyto(narrow, codes[0] if codes else np.zeros(1, kind), "unsafe")
    offset = starts[0] if codes else 0
    for own, size, start in zip(codes[1:], sizes[1:], starts[1:], strict=True):
        np.copyto(more, own, "unsafe")
        narrow *= kind.type(size)
        narrow += more
        offset = offset * size + start
    if offset:  # The narrow integers may have wrapped on the way, and this wraps them back.
        narrow -= np.array(offset % 2**64, np.uint64).astype(kind)
    np.copyto(indices, narrow, "unsafe")
    return indices


class Combinations(NamedTuple):
    """The rows of some columns by which combination of their values they have, where there can be few of those."""

    distinct: tuple[Coded, ...]
    rows: int

    @classmethod
    def of(cls, columns: Sequence[Coded], rows: int) -> "Combinations | None":
        # Formulas of the same dictionary share its codes, which then count once.
        distinct = tuple({id(column.codes): column for column in columns if not column.is_constant}.values())
        is_few = all(column.codes is not None for column in distinct) and cls(distinct, rows).size <= max(rows // 3, 64)
        return cls(distinct, rows) if is_few else None

    @property
    def shape(self) -> list[int]:
        return [len(column.values) for column in self.distinct]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def numbers(self, rows: slice = slice(None)) -> Array:
        """Each row's combination."""
        codes = [column.codes[rows] for column in self.distinct if column.codes is not None]
        return packed(codes, self.shape, [column.start for column in self.distinct], len(range(self.rows)[rows]))

    def sums(self, amounts: Sequence[Array | None]) -> list[Array]:
        """Each amount's sum for every combination. None counts the rows."""
        size, sums = self.size, []
        step = max(CACHED_ROWS, 8 * size)
        for rows in (slice(first, first + step) for first in range(0, self.rows, step)):
            numbers = self.numbers(rows)
            sums.append([np.bincount(numbers, None if amount is None else amount[rows], size) for amount in amounts])
        return [sum(parts[1:], parts[0]) for parts in zip(*sums, strict=True)]

    def columns(self, columns: Sequence[Coded], chosen: Array) -> list[Coded]:
        """The columns with a row for each of the chosen combinations."""
        return self._recoded(columns, np.unravel_index(chosen, self.shape or [1]))

    def grid(self, columns: Sequence[Coded]) -> list[Coded]:
        """The columns with codes that broadcast to every combination."""
        return self._recoded(columns, np.indices(self.shape, sparse=True))

    def _recoded(self, columns: Sequence[Coded], places: Sequence[Array]) -> list[Coded]:
        by_codes = {id(column.codes): place for column, place in zip(self.distinct, places, strict=False)}
        return [
            column if column.is_constant else Coded(by_codes[id(column.codes)], column.values) for column in columns
        ]


def passing(conditions: Sequence[Coded], rows: int) -> Array | None:
    """The rows on which every condition is true, or None for all of them."""
    mask = np.ones(rows, bool)
    for condition in conditions:
        truth = condition.values.fill_null(False).to_numpy()
        mask &= truth if condition.codes is None else truth.take(condition.places())
    return None if mask.all() else np.flatnonzero(mask)
