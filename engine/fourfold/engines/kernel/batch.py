"""A stretch of a shard's rows, on which the plan's formulas are worked out."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from fourfold.engines.kernel.bins import BinTable
from fourfold.engines.kernel.dict_column import Array, Coded, from_arrow, from_series, is_coded, series_of, with_nulls
from fourfold.engines.kernel.statistics import Range
from fourfold.engines.kernel.time_buckets import is_period, periods
from fourfold.engines.plan import Rows
from fourfold.ir.expressions import Formula, literal
from fourfold.ir.to_polars import expression

UNIT_ROWS = 1 << 20
_LOGIC: dict[str, Callable[[list[bool]], bool]] = {"and": all, "or": any, "not": lambda truths: not truths[0]}


@dataclass
class Unit:
    """At most UNIT_ROWS rows. A column that is the same on all of them is a series of one value."""

    rows: Rows
    size: int
    columns: Mapping[str, pa.Array | pl.Series]
    ranges: Mapping[str, Range] = field(default_factory=dict)
    _coded: dict[object, Coded] = field(default_factory=dict)
    _series: dict[str, pl.Series] = field(default_factory=dict)
    _clean: dict[str, bool] = field(default_factory=dict)

    def coded(self, name: str) -> Coded:
        return self._evaluated(self.rows.columns[name])

    def conditions(self) -> list[Coded]:
        return [self._evaluated(part) for part in self.rows.where.conjuncts()] if self.rows.where else []

    def series(self, name: str) -> pl.Series:
        return self._on_rows(self._simplified(self.rows.columns[name]))

    def amount(self, name: str) -> Array | None:
        return self.series(name).to_numpy() if name in self.rows.columns else None

    def _column(self, name: str) -> Coded:
        if name not in self._coded:
            held = self.columns[name]
            self._coded[name] = from_series(held) if isinstance(held, pl.Series) else from_arrow(held)
        return self._coded[name]

    def _evaluated(self, formula: Formula) -> Coded:
        if formula not in self._coded:
            self._coded[formula] = self._worked_out(self._simplified(formula))
        return self._coded[formula]

    def _worked_out(self, formula: Formula) -> Coded:
        if formula.op == "column":
            return self._column(formula.value)
        if formula.op == "literal" and isinstance(formula.value, bool):
            return Coded(None, pl.Series([formula.value]))
        varying = [name for name in formula.columns() if len(self.columns[name]) > 1]
        if not varying or (len(varying) == 1 and is_coded(self.columns[varying[0]])):
            # A formula of one dictionary is worked out on the dictionary, and keeps its codes.
            source = self._column(varying[0]) if varying else Coded(None, pl.Series([0]))
            values = {
                name: source.values if name in varying else self._column(name).series(1) for name in formula.columns()
            }
            return source._replace(values=_computed(formula, values, len(source.values)))
        if is_period(formula):
            (name,) = varying
            if coded := periods(self._plain(name), lambda times: _computed(formula, {name: times}, len(times))):
                return coded
        return self._binned(formula) if formula.op == "bin" else from_series(self._on_rows(formula))

    def _binned(self, formula: Formula) -> Coded:
        scores = self._on_rows(formula.args[0])
        numbers = _bin_table(formula.value).numbers(scores.to_numpy())
        values = pl.Series(np.arange(len(formula.value) + 1, dtype=np.uint32))
        if scores.has_nulls():
            return with_nulls(numbers, values, scores.is_not_null().to_numpy())
        low, high = int(numbers.min()), int(numbers.max())
        return Coded(numbers, values[low : high + 1], low) if high > low else Coded(None, values[low : low + 1])

    def _plain(self, name: str) -> pl.Series:
        if name not in self._series:
            held = self.columns[name]
            is_dictionary = isinstance(held, pa.DictionaryArray)
            self._series[name] = self._column(name).series(self.size) if is_dictionary else series_of(held)
        return self._series[name]

    def _on_rows(self, formula: Formula) -> pl.Series:
        return _computed(formula, {name: self._plain(name) for name in formula.columns()}, self.size)

    def _lacks_nan(self, name: str) -> bool:
        if name not in self._clean:
            # A sum is the quickest look. Infinities of both signs pass for NaN, which only costs time.
            self._clean[name] = self._plain(name).dtype.is_float() and not math.isnan(self._plain(name).sum())
        return self._clean[name]

    def _simplified(self, formula: Formula) -> Formula:
        """The formula without the guards that these rows do not need, each of which would be a pass over them."""
        if not formula.args:
            return formula
        op, args = formula.op, tuple(map(self._simplified, formula.args))
        if op == "case" and args[-1].op == "invalid" and args[0].value is True:
            return args[1]
        if op in _LOGIC and all(arg.op == "literal" and isinstance(arg.value, bool) for arg in args):
            return literal(_LOGIC[op]([arg.value for arg in args]))
        formula = formula if args == formula.args else Formula(op, args, formula.value)
        if args[0].op != "column" or is_coded(self.columns[args[0].value]):
            return formula
        name = args[0].value
        if op == "nan_to_null" and self._lacks_nan(name):
            return args[0]
        if (op, formula.value) == ("cast", "float64") and self._plain(name).dtype == pl.Float64:
            return args[0]
        truth = self.ranges[name].settles(formula) if name in self.ranges and self._clean.get(name) else None
        return formula if truth is None else literal(truth)


@lru_cache(maxsize=16)
def _bin_table(edges: tuple[float, ...]) -> BinTable:
    return BinTable(edges)


def _computed(formula: Formula, values: Mapping[str, pl.Series], size: int) -> pl.Series:
    def whole(series: pl.Series) -> pl.Series:
        return series if len(series) == size else series.new_from_index(0, size)

    if formula.op == "column":
        return whole(values[formula.value])
    frame = pl.DataFrame([whole(series).alias(str(index)) for index, series in enumerate(values.values())])
    columns = {name: pl.col(str(index)) for index, name in enumerate(values)}
    return whole(frame.select(expression(formula, columns)).to_series())
