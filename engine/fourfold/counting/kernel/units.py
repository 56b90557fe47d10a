"""A stretch of a shard's rows, on which the plan's formulas are worked out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl
import pyarrow as pa

from fourfold.counting.kernel.bins import BinTable
from fourfold.counting.kernel.coded import Array, Coded, from_arrow, from_series, is_coded, series_of
from fourfold.counting.plan import Rows
from fourfold.formulas.to_polars import expression
from fourfold.formulas.tree import Formula

UNIT_ROWS = 1 << 20


@dataclass
class Unit:
    """At most UNIT_ROWS rows. A column that is the same on all of them is a series of one value."""

    rows: Rows
    size: int
    columns: Mapping[str, pa.Array | pl.Series]
    _coded: dict[object, Coded] = field(default_factory=dict)

    def coded(self, name: str) -> Coded:
        return self._evaluated(self.rows.columns[name])

    def conditions(self) -> list[Coded]:
        return [self._evaluated(part) for part in self.rows.where.conjuncts()] if self.rows.where else []

    def series(self, name: str) -> pl.Series:
        return self._on_rows(self.rows.columns[name])

    def amount(self, name: str) -> Array | None:
        return self.series(name).to_numpy() if name in self.rows.columns else None

    def _column(self, name: str) -> Coded:
        if name not in self._coded:
            held = self.columns[name]
            self._coded[name] = from_series(held) if isinstance(held, pl.Series) else from_arrow(held)
        return self._coded[name]

    def _evaluated(self, formula: Formula) -> Coded:
        if formula.op == "column":
            return self._column(formula.value)
        if formula not in self._coded:
            varying = [name for name in formula.columns() if len(self.columns[name]) > 1]
            if not varying or (len(varying) == 1 and is_coded(self.columns[varying[0]])):
                # A formula of one dictionary is worked out on the dictionary, and keeps its codes.
                source = self._column(varying[0]) if varying else Coded(None, pl.Series([0]))
                values = {
                    name: source.values if name in varying else self._column(name).series(1)
                    for name in formula.columns()
                }
                self._coded[formula] = source._replace(values=_computed(formula, values, len(source.values)))
            elif formula.op == "bin":
                self._coded[formula] = self._binned(formula)
            else:
                self._coded[formula] = from_series(self._on_rows(formula))
        return self._coded[formula]

    def _binned(self, formula: Formula) -> Coded:
        scores = self._on_rows(formula.args[0])
        numbers = pl.Series(_bin_table(formula).numbers(scores.to_numpy()))
        coded = from_series(
            pl.select(pl.when(scores.is_not_null()).then(numbers)).to_series() if scores.has_nulls() else numbers
        )
        return coded._replace(values=coded.values.cast(pl.UInt32))

    def _on_rows(self, formula: Formula) -> pl.Series:
        values = {}
        for name in formula.columns():
            held = self.columns[name]
            is_dictionary = isinstance(held, pa.DictionaryArray)
            values[name] = self._column(name).series(self.size) if is_dictionary else series_of(held)
        # Looking for NaN once is cheaper than rewriting a column that has none, at each use.
        clean = {name for name, series in values.items() if series.dtype.is_float() and not series.is_nan().any()}

        def unguarded(part: Formula) -> Formula | None:
            is_idle = part.op == "nan_to_null" and part.args[0].op == "column" and part.args[0].value in clean
            return part.args[0] if is_idle else None

        return _computed(formula.substituted(unguarded), values, self.size)


@lru_cache(maxsize=16)
def _bin_table(formula: Formula) -> BinTable:
    return BinTable(formula.value)


def _computed(formula: Formula, values: Mapping[str, pl.Series], size: int) -> pl.Series:
    def whole(series: pl.Series) -> pl.Series:
        return series if len(series) == size else series.new_from_index(0, size)

    if formula.op == "column":
        return whole(values[formula.value])
    frame = pl.DataFrame([whole(series).alias(str(index)) for index, series in enumerate(values.values())])
    columns = {name: pl.col(str(index)) for index, name in enumerate(values)}
    return whole(frame.select(expression(formula, columns)).to_series())
