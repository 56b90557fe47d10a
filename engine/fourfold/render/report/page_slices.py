"""The slices that a page carries, with their figures over all periods and in each. The page knows each by a number."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from fourfold.analysis.report.report_counts import Slice, TablesByKeys
from fourfold.analysis.report.report_data import ReportData
from fourfold.binding.periods import PROVISIONAL
from fourfold.formulas.columns import CELLS
from fourfold.formulas.label_free import list_size_columns
from fourfold.formulas.metric import Metric
from fourfold.ir.to_polars import col, join_nulls_equal
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.formatting import format_metric_heading, format_metric_name, format_slice_name, format_text
from fourfold.render.report.formula_steps import compile_formula
from fourfold.render.report.scope import name_all_rows
from fourfold.render.report.trend_chart import TimeAxis, to_milliseconds

ALL_ROWS = Slice((), ())

_NUMBER = "ff_number"
_POSITION = "ff_position"
_SIGNIFICANT_DIGITS = 7


class PageSlices:
    """Sections add the slices that they show. Number 0 is that of all rows."""

    def __init__(self, data: ReportData, limits: DisplayLimits) -> None:
        self._data = data
        self._limits = limits
        self._numbers = {ALL_ROWS: 0}
        self._named = {0}

    def add(self, chosen: Slice, *, is_named: bool = False) -> int:
        """A slice's number. One that the page names, or always draws, is the last to lose its history for room."""
        number = self._numbers.setdefault(chosen, len(self._numbers))
        if is_named:
            self._named.add(number)
        return number

    @cached_property
    def periods(self) -> pl.Series:
        """Every period with rows, provisional ones too."""
        table, time = self._data.figures.over_time.get(()), self._data.roles.time
        if table is None or time is None:
            return pl.Series()
        return table[time].alias("period").drop_nulls().sort()

    @cached_property
    def axis(self) -> TimeAxis | None:
        """None where there are too few periods to draw."""
        return TimeAxis(self.periods.tail(self._limits.periods)) if len(self.periods) > 1 else None

    def to_script_data(self) -> dict[str, Any]:
        """What figures.js reads. Figures are stored as a list for each column, which keeps the page small."""
        data = self._data
        pooled = [self._select_figures(table) for _, table in self._join(data.figures.pooled)]
        numbers = pl.int_range(len(self._numbers), eager=True).alias(_NUMBER).to_frame()
        figures = numbers.join(pl.concat(pooled, how="diagonal_relaxed"), _NUMBER, "left", maintain_order="left")
        names = [format_slice_name(chosen.to_row(), chosen.keys) for chosen in self._numbers]
        return {
            "metrics": {metric.name: self._describe_metric(metric) for metric in data.figures.metrics},
            "names": [name_all_rows(data), *names[1:]],
            "pooled": figures.drop(_NUMBER).to_dict(as_series=False),
            "time": self.axis and self._describe_axis(self.axis),
            "histories": self._list_histories(self.axis) if self.axis else {},
        }

    def _describe_metric(self, metric: Metric) -> dict[str, Any]:
        is_from_cells = metric in self._data.figures.from_cells
        return {
            "label": format_metric_name(metric.name),
            "heading": format_metric_heading(metric.name),
            "best": metric.best,
            "range": [end if math.isfinite(end) else None for end in metric.range],
            "whyUndefined": metric.undefined,
            "dependsOnSize": metric.depends_on_size,
            "needsLabel": metric.needs_label,
            "sizeColumns": list_size_columns(metric),
            "formula": compile_formula(metric, self._data.metric_spec) if is_from_cells else None,
        }

    def _describe_axis(self, axis: TimeAxis) -> dict[str, Any]:
        """Its times include the start of each gap, which has no label."""
        table, time = self._data.figures.over_time[()], self._data.roles.time
        assert time is not None
        provisional = table.filter(PROVISIONAL)[time].drop_nulls() if PROVISIONAL in table.columns else pl.Series()
        labels = {to_milliseconds(period): format_text(period) for period in axis.periods}
        return {
            "times": axis.list_times(),
            "labels": [labels.get(moment) for moment in axis.list_times()],
            "provisionalFrom": min(map(to_milliseconds, provisional), default=None),
            "parameters": axis.parameters,
        }

    def _join(self, tables: TablesByKeys) -> Iterator[tuple[tuple[str, ...], pl.DataFrame]]:
        """Each grouping's keys, and those of its rows that are of the page's slices, with their numbers."""
        by_keys: dict[tuple[str, ...], list[Slice]] = defaultdict(list)
        for chosen in self._numbers:
            by_keys[chosen.keys].append(chosen)
        for keys, slices in by_keys.items():
            if keys not in tables:
                continue
            table = tables[keys]
            numbers = pl.Series(_NUMBER, [self._numbers[chosen] for chosen in slices])
            values = [_list_values(slices, index, table.schema[key]).alias(key) for index, key in enumerate(keys)]
            wanted = pl.DataFrame([numbers, *values])
            yield keys, join_nulls_equal(table, wanted, keys, "inner") if keys else table.join(wanted, how="cross")

    def _select_figures(self, table: pl.DataFrame, *kept: str) -> pl.DataFrame:
        """The cells, from which the page computes some metrics, and the columns of all the others."""
        figures, metric_spec = self._data.figures, self._data.metric_spec
        names = [name for metric in figures.metrics for name in list_size_columns(metric)]
        if figures.from_cells:
            names += CELLS
        for metric in figures.metrics:
            if metric not in figures.from_cells:
                names += metric_spec.columns(metric)
        table = table.select(_NUMBER, *kept, *(name for name in dict.fromkeys(names) if name in table.columns))
        floats = pl.col(pl.Float64)
        return table.with_columns(pl.when(floats.is_finite()).then(floats.round_sig_figs(_SIGNIFICANT_DIGITS)))

    def _list_histories(self, axis: TimeAxis) -> dict[int, dict[str, list[Any]]]:
        """Each slice's figures by period, while there is room: the named slices first, and then the broadest."""
        time = self._data.roles.time
        assert time is not None
        position_of = {moment: position for position, moment in enumerate(axis.list_times())}
        positions = [position_of[to_milliseconds(period)] for period in axis.periods]
        position = col(time).replace_strict(axis.periods, positions, default=None, return_dtype=pl.Int64)
        lists = []
        for keys, table in self._join(self._data.figures.over_time):
            drawn = table.with_columns(position.alias(_POSITION)).drop_nulls(_POSITION).sort(_POSITION)
            by_slice = self._select_figures(drawn, _POSITION).group_by(_NUMBER).agg(pl.all())
            lists.append((len(keys), by_slice.rename({_POSITION: "period"}).sort(_NUMBER)))

        sizes = [
            (number not in self._named, key_count, number, length * (table.width - 1))
            for key_count, table in lists
            for number, length in zip(table[_NUMBER], table["period"].list.len(), strict=True)
        ]
        room = self._limits.history_numbers
        kept = []
        for is_optional, _, number, size in sorted(sizes):
            room -= size
            if room >= 0 or not is_optional:
                kept.append(number)
        rows = (row for _, table in lists for row in table.filter(pl.col(_NUMBER).is_in(kept)).to_dicts())
        return {row.pop(_NUMBER): row for row in rows}


def _list_values(slices: Sequence[Slice], index: int, dtype: pl.DataType) -> pl.Series:
    return pl.Series([chosen.values[index] for chosen in slices], dtype=dtype)
