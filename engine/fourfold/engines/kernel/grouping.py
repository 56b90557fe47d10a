"""GROUP BY and WHERE for one worker: gives each row the number of its group, or 0 if it fails the filter.

An expression of one column is evaluated once for each of the column's codes, and not for each row. That is done by
Polars, so the kernel knows nothing of what a label, a key or a threshold means.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.engines.kernel import row_loops
from fourfold.engines.kernel.batch import Batch, evaluate
from fourfold.engines.kernel.dictionary import (
    Array,
    CodedColumn,
    CodeValues,
    Dictionary,
    FixedValues,
    Numbers,
    OneValue,
    encode_booleans,
    to_numbers,
)
from fourfold.engines.kernel.statistics import is_period
from fourfold.engines.kernel.steps import FloatSteps, QuarterHours, find_steps
from fourfold.ir.expressions import Column, Expr

# A grid has four bytes for every combination of codes, though only the pages that are used take memory.
MAX_GRID_BITS = 25
# Integers that span less than this are given codes. For others, evaluating every row costs less.
_MAX_INTEGER_SPAN = 1 << 16
_NO_INPUT = FixedValues(pl.Series([None], dtype=pl.Boolean))


class _Coded(NamedTuple):
    """How an expression's rows are coded: by the values of its input, or by its own values."""

    column: CodedColumn
    is_input: bool


class _Term:
    """A dimension or a condition, and what it comes to for each code of the column that it is computed from."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr
        self.input_names = sorted(expr.columns())
        self._dictionary: CodeValues | None = None
        self._table: Array = np.empty(0, np.uint32)

    def update_table(self, coded: _Coded) -> Array:
        """The table by code, after adding the codes that are new."""
        dictionary = coded.column.dictionary
        if isinstance(dictionary, OneValue):
            whole = coded._replace(column=coded.column._replace(dictionary=dictionary.whole))
            return self.update_table(whole)[dictionary.code : dictionary.code + 1]
        if dictionary is not self._dictionary:
            self._dictionary, self._table = dictionary, self._table[:0]
        if len(self._table) < len(dictionary):
            values = dictionary.values[len(self._table) :]
            if coded.is_input:
                values = evaluate(self.expr, dict.fromkeys(self.input_names, values), len(values))
            self._table = np.concatenate([self._table, self.number_values(values)])
        return self._table

    def number_values(self, values: pl.Series) -> Array:
        """For a condition, 1 where it is true."""
        return values.cast(pl.UInt32).fill_null(0).to_numpy()


class _Dimension(_Term):
    def __init__(self, expr: Expr) -> None:
        super().__init__(expr)
        self.distinct: Dictionary | None = None

    def number_values(self, values: pl.Series) -> Array:
        """Each value's number among the dimension's distinct values."""
        if self.distinct is None:
            self.distinct = Dictionary(values.dtype)
            self.distinct.table.expect(len(values))
        return self.distinct.encode(values).codes


class CodedRows(NamedTuple):
    """A batch as codes. Packed into one integer, a row's codes give its place in a grid.

    Attributes:
        terms: Each dimension's codes and then each condition's, with a table of what the codes stand for.
        axes: The distinct arrays of codes that vary, with the bits that each needs.
        layout: Batches whose layouts are equal give the same meaning to each place.
    """

    size: int
    terms: list[tuple[Array, Array]]
    axes: list[tuple[Array, int]]
    layout: object

    def create_grid(self) -> Array | None:
        """Zeros for every place, or None if those would be too many."""
        bits = sum(bits for _, bits in self.axes)
        return np.zeros(1 << bits, np.uint32) if bits <= MAX_GRID_BITS else None

    def unpack(self, places: Array) -> "CodedRows":
        """A row for each of these places."""
        places = places.astype(np.uint32)
        codes_by_axis = {}
        for codes, bits in reversed(self.axes):
            codes_by_axis[id(codes)] = places & ((1 << bits) - 1)
            places >>= bits
        terms = [(codes_by_axis.get(id(codes), places), table) for codes, table in self.terms]  # Now all are 0.
        return CodedRows(len(places), terms, [], None)


class Grouper:
    """Numbers groups from 1, in the order that they first appear."""

    def __init__(self, dimensions: Mapping[str, Expr], conditions: Sequence[Expr]) -> None:
        self._dimensions = {name: _Dimension(expr) for name, expr in dimensions.items()}
        self._conditions = [_Term(condition) for condition in conditions]
        self._terms = [*self._dimensions.values(), *self._conditions]
        self._coder = _Coder(self._terms)
        self._numberer = row_loops.GroupNumberer(len(dimensions))
        self._memo: Array | None = None
        self._memo_layout: object = None
        self._row_groups: Array = np.empty(0, np.uint32)

    def __len__(self) -> int:
        """The number of groups, with group 0."""
        return self._numberer.groups.size

    def get_cardinalities(self) -> dict[str, int]:
        """How many values each dimension has had, null included, on any row."""
        return {name: len(each.distinct or ()) for name, each in self._dimensions.items()}

    def encode(self, batch: Batch) -> CodedRows:
        coded = self._coder.encode(batch)
        terms = [(each.column.codes, term.update_table(each)) for term, each in zip(self._terms, coded, strict=True)]
        # Terms of the same column share an axis. With the longest last, the commonest cell of all slices is contiguous.
        columns = {id(each.column.codes): each.column for each in coded}.values()
        axes = sorted(((column.codes, _count_bits(column)) for column in columns), key=lambda axis: axis[1])
        layout = [(each.column.dictionary, _count_bits(each.column)) for each in coded]
        return CodedRows(batch.size, terms, [axis for axis in axes if axis[1]], layout)

    def assign(self, rows: CodedRows) -> Array:
        """Each row's group. The next call overwrites the array."""
        if len(self._row_groups) < rows.size:
            self._row_groups = np.empty(rows.size, np.uint32)
        if rows.layout != self._memo_layout:
            self._memo, self._memo_layout = None if rows.layout is None else rows.create_grid(), rows.layout
        groups = self._row_groups[: rows.size]
        self._numberer.assign(rows.terms, rows.axes, self._memo, groups)
        return groups

    def assign_keys(self, keys: Sequence[CodedColumn]) -> Array:
        """The group of each row of some dimensions' values, such as another grouper's `get_keys`."""
        tables = [
            (column.codes, dimension.number_values(column.dictionary.values))
            for dimension, column in zip(self._dimensions.values(), keys, strict=True)
        ]
        groups = np.empty(len(keys[0].codes), np.uint32)
        self._numberer.assign(tables, [], None, groups)
        return groups

    def expect(self, num_groups: int) -> None:
        self._numberer.groups.expect(num_groups)

    def freeze(self) -> None:
        """From now on, leave out the rows of any group that is new."""
        self._numberer.groups.freeze()

    def get_keys(self) -> list[CodedColumn]:
        """Each dimension's value in each group from 1 on. There must be one."""
        numbers = np.frombuffer(self._numberer.groups.copy_keys(1), np.uint32).reshape(-1, len(self._dimensions))
        keys = []
        for codes, dimension in zip(numbers.T, self._dimensions.values(), strict=True):
            assert dimension.distinct is not None
            keys.append(CodedColumn(np.ascontiguousarray(codes), dimension.distinct))
        return keys

    def decode_keys(self) -> pl.DataFrame:
        return pl.DataFrame(
            [key.decode().alias(name) for name, key in zip(self._dimensions, self.get_keys(), strict=True)]
        )


def _count_bits(column: CodedColumn) -> int:
    return (len(column.dictionary) - 1).bit_length()


class _Coder:
    """Finds the cheapest codes for each term's rows."""

    def __init__(self, terms: Sequence[_Term]) -> None:
        self._terms = terms
        self._step_terms = [term for term in terms if len(term.input_names) == 1 and find_steps(term.expr) is not None]
        self._steps: dict[str, FloatSteps] = {}
        self._quarters: dict[tuple[_Term, pl.DataType], QuarterHours] = {}
        self._dictionaries: dict[tuple[str | _Term, pl.DataType], Dictionary] = {}

    def encode(self, batch: Batch) -> list[_Coded]:
        shared: dict[tuple[str, bool], CodedColumn | None] = {}
        results = []
        for term in self._terms:
            column = self._encode_input(batch, term, shared)
            if column is None:
                results.append(_Coded(self._encode_values(term, batch.compute(term.expr)), is_input=False))
            else:
                results.append(_Coded(column, is_input=True))
        return results

    def _encode_input(
        self, batch: Batch, term: _Term, shared: dict[tuple[str, bool], CodedColumn | None]
    ) -> CodedColumn | None:
        """Codes for a term's only input, or None if the term has to be evaluated on every row."""
        if not term.input_names:
            return CodedColumn(np.zeros(batch.size, np.uint8), _NO_INPUT)
        if len(term.input_names) > 1:
            return None
        (name,) = term.input_names
        values = batch.inputs[name]
        if isinstance(values, CodedColumn):
            return values
        if isinstance(values.dtype, pl.Datetime) and is_period(term.expr):
            if (term, values.dtype) not in self._quarters:
                self._quarters[term, values.dtype] = QuarterHours(name, values.dtype, term.expr)
            return self._quarters[term, values.dtype].encode(to_numbers(values))

        is_binned = values.dtype in (pl.Float32, pl.Float64) and term in self._step_terms
        if not is_binned and not isinstance(term.expr, Column) and not _has_few_values(values):
            return None
        if (name, is_binned) not in shared:
            shared[name, is_binned] = self._bin_floats(name, values) if is_binned else self._encode_values(name, values)
        return shared[name, is_binned]

    def _bin_floats(self, name: str, values: pl.Series | Numbers) -> CodedColumn:
        if name not in self._steps:
            exprs = [term.expr for term in self._step_terms if term.input_names == [name]]
            self._steps[name] = FloatSteps(name, values.dtype, exprs)
        return self._steps[name].encode(to_numbers(values))

    def _encode_values(self, owner: str | _Term, values: pl.Series | Numbers) -> CodedColumn:
        if isinstance(values, pl.Series) and values.dtype == pl.Boolean:
            return encode_booleans(values)
        if isinstance(values, pl.Series) and (as_codes := _use_as_codes(values)) is not None:
            return as_codes
        if (owner, values.dtype) not in self._dictionaries:
            self._dictionaries[owner, values.dtype] = Dictionary(values.dtype)
        return self._dictionaries[owner, values.dtype].encode(values)


def _use_as_codes(values: pl.Series) -> CodedColumn | None:
    """Integers from 0 to 255, as most labels are, need no hashing: each is its own code."""
    if not values.dtype.is_integer() or values.has_nulls() or values.is_empty():
        return None
    numbers = values.to_numpy()
    bits = int(np.bitwise_or.reduce(numbers))
    if not 0 <= bits < 256:
        return None
    return CodedColumn(numbers.astype(np.uint8), _list_small_integers(values.dtype, bits.bit_length()))


@cache
def _list_small_integers(dtype: pl.DataType, bits: int) -> FixedValues:
    return FixedValues(pl.Series(range(1 << bits)).cast(dtype))


def _has_few_values(values: pl.Series | Numbers) -> bool:
    """Whether a column surely has, or by its first rows seems to have, few distinct values."""
    if values.dtype == pl.Boolean or isinstance(values.dtype, pl.Enum | pl.Categorical):
        return True
    if values.dtype.is_integer() or values.dtype == pl.Date:
        numbers = to_numbers(values).data
        return int(numbers.max()) - int(numbers.min()) < _MAX_INTEGER_SPAN
    return isinstance(values, pl.Series) and values.dtype == pl.String and values.head(1024).n_unique() <= 256
