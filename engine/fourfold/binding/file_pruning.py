"""Ruling files out by `where` before they are opened: by their partitions, and by the bounds in a table's log."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from fourfold.binding.resolver import ColumnResolver
from fourfold.errors import FourfoldError
from fourfold.inputs.files import LogFile, collect_partition_values
from fourfold.inputs.log import Log
from fourfold.inputs.source import FrameSource, flatten_schema
from fourfold.inputs.tables.base import LiveFile, TableSnapshot, get_partition_type, parse_partition
from fourfold.ir.expressions import (
    Call,
    Cast,
    Column,
    Compare,
    CompareOp,
    Expr,
    IsIn,
    Literal,
    Op,
    ToLocalTime,
    Truncate,
    literal,
)
from fourfold.ir.to_polars import col, cols, to_polars_expr
from fourfold.notes import suppress_messages
from fourfold.options.from_counts import NO_TOTALS
from fourfold.options.settings import Settings

# The comparison that holds with its two sides exchanged.
_MIRRORED = {
    CompareOp.EQ: CompareOp.EQ,
    CompareOp.LT: CompareOp.GT,
    CompareOp.LE: CompareOp.GE,
    CompareOp.GT: CompareOp.LT,
    CompareOp.GE: CompareOp.LE,
}


def prune_files(settings: Settings, files: Sequence[LogFile]) -> Sequence[LogFile]:
    """Return the files in which a row may pass `where`."""
    # With `unique`, a row that fails the filter may repeat one that passes it, and that must be found.
    if not settings.where or settings.unique:
        return files
    if settings.from_counts and settings.totals != NO_TOTALS:  # A total shows only beside all its parts.
        return files
    ruled_out = _rule_out_by_partitions(settings, files)
    by_table: dict[TableSnapshot, dict[int, LiveFile]] = defaultdict(dict)
    for index, file in enumerate(files):
        if file.table and file.live and (file.live.bounds or file.live.buckets):
            by_table[file.table][index] = file.live
    for table, by_file in by_table.items():
        ruled_out |= _rule_out_by_bounds(settings, table, by_file)
    return [file for index, file in enumerate(files) if index not in ruled_out]


class _ValuesByFile(FrameSource):
    """A row for each file. Its columns count as partitions, so a condition means on it what it does on the files."""

    def _scan_columns(self, names: Collection[str]) -> pl.LazyFrame:
        return self.frame.lazy().select(cols(names))


def _bind_conditions(settings: Settings, values: pl.DataFrame, untyped: Collection[str] = ()) -> list[Expr]:
    """Those of the filter's conditions that read only these columns."""
    from fourfold.binding.sql_subset.parser import bind_conjuncts

    assert settings.where
    columns = {name: replace(each, stored_as=()) for name, each in flatten_schema(values.schema, untyped).items()}
    source = _ValuesByFile(columns, frame=values)
    return bind_conjuncts(settings.where, ColumnResolver(Log(settings, [source]), source))


def _rule_out_by_partitions(settings: Settings, files: Sequence[LogFile]) -> set[int]:
    columns, untyped = {}, []
    for name, texts in collect_partition_values(files).items():
        dtype, *others = {file.get_table_type(name) for file in files if name in file.partition}
        if others:  # The log's type for it is not known until the files are opened.
            continue
        columns[name] = parse_partition(texts, get_partition_type(dtype))
        if dtype is None:
            untyped.append(name)
    ruled_out: set[int] = set()
    if not columns:
        return ruled_out
    values = pl.DataFrame(columns)
    for condition in _bind_conditions(settings, values, untyped):
        passes = values.with_columns(ff_passes=to_polars_expr(condition).fill_null(False))["ff_passes"]
        needed = condition.columns()
        # A file that is not partitioned by one of the columns may store that column, so it has to be read.
        ruled_out.update(index for index in (~passes).arg_true() if needed <= files[index].partition.keys())
    return ruled_out


def _rule_out_by_bounds(settings: Settings, table: TableSnapshot, by_file: Mapping[int, LiveFile]) -> set[int]:
    from fourfold.binding.sql_subset.parser import list_sql_columns

    assert settings.where
    ends = {}
    for name in table.column_types.keys() & list_sql_columns(settings.where, "where"):
        dtype = table.column_types[name]
        if dtype is not None and dtype == get_partition_type(dtype):
            pairs = [file.bounds.get(name, (None, None)) for file in by_file.values()]
            ends[name] = [pl.Series(values, dtype=dtype) for values in zip(*pairs, strict=True)]
    if not ends:
        return set()
    lows, highs = (pl.DataFrame({name: pair[end] for name, pair in ends.items()}) for end in (0, 1))
    conditions: list[Expr] = []
    # Bounds are no values of the log, so what is wrong with the filter is said once the files are open.
    with suppress_messages(), suppress(FourfoldError):
        conditions = _bind_conditions(settings, lows)
    evaluator = _BoundsEvaluator(lows, highs, list(by_file.values()))
    indexes = pl.Series(list(by_file))
    return {index for condition in conditions for index in indexes.filter(~evaluator.may_hold(condition))}


class _BoundsEvaluator:
    """Evaluates conditions on each file's least and greatest values, which are null where they are not known."""

    def __init__(self, lows: pl.DataFrame, highs: pl.DataFrame, files: Sequence[LiveFile]) -> None:
        self._lows = lows
        self._highs = highs
        self._files = files

    def may_hold(self, condition: Expr) -> pl.Series:
        """For each file, false only if the condition is true for none of its rows."""
        match condition:
            case Call(Op.AND, (left, right)):
                return self.may_hold(left) & self.may_hold(right)
            case Call(Op.OR, (left, right)):
                return self.may_hold(left) | self.may_hold(right)
            case IsIn(value, constants) if constants:
                results = (self._may_compare(CompareOp.EQ, value, literal(each)) for each in constants)
                return pl.select(pl.any_horizontal(results)).to_series()
            case Compare(op, value, constant) if op in _MIRRORED and not constant.columns():
                return self._may_compare(op, value, constant)
            case Compare(op, constant, value) if op in _MIRRORED and not constant.columns():
                return self._may_compare(_MIRRORED[op], value, constant)
        return pl.repeat(True, self._lows.height, eager=True)

    def _may_compare(self, op: CompareOp, value: Expr, constant: Expr) -> pl.Series:
        if op is CompareOp.EQ:
            at_most, at_least = (self._may_compare(each, value, constant) for each in (CompareOp.LE, CompareOp.GE))
            return at_most & at_least & self._may_be_in_bucket(value, constant)
        steps = self._list_monotone_steps(value)
        if steps is None:
            return pl.repeat(True, self._lows.height, eager=True)
        is_upper_limit = op in (CompareOp.LT, CompareOp.LE)
        ends = self._lows if is_upper_limit else self._highs
        if any(isinstance(step, ToLocalTime) and step.zone != "UTC" for step in steps):
            # A local clock may have been put back between the two ends, though never by more than a day.
            [name] = value.columns()
            ends = ends.with_columns(col(name) + pl.duration(days=-1 if is_upper_limit else 1))
        return ends.select(to_polars_expr(Compare(op, value, constant)).fill_null(True)).to_series()

    def _may_be_in_bucket(self, value: Expr, constant: Expr) -> pl.Series:
        match value, constant:
            case Column(name) | Cast(Column(name), "integer"), Literal(wanted):
                return pl.Series([name not in file.buckets or file.buckets[name](wanted) for file in self._files])
        return pl.repeat(True, self._lows.height, eager=True)

    def _list_monotone_steps(self, value: Expr) -> list[Expr] | None:
        """The steps from a column to a value, or None unless the value never falls as the column rises."""
        match value:
            case Column():
                return []
            case Call(Op.NAN_TO_NULL, (Column(),)):
                return [value]
            case Cast(Column(name), "integer" | "float64") if self._lows.schema[name].is_integer():
                return [value]
            case Truncate(time) | ToLocalTime(time) | Cast(time, "date" | "timestamp"):
                steps = self._list_monotone_steps(time)
                if steps is not None and all(self._lows.schema[name].is_temporal() for name in time.columns()):
                    return [*steps, value]
        return None
