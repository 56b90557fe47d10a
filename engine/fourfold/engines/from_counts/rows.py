"""Fetching the rows of a table of counts, and checking that their cells are numbers of rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import polars as pl

from fourfold.binding.classes import bind_class
from fourfold.binding.count_columns import (
    COUNT_COLUMNS,
    OPTIONAL_COUNTS,
    WAITING_FLAGS,
    bind_count,
    list_table_keys,
    require_cells,
)
from fourfold.binding.keys import bind_key
from fourfold.binding.labels import TRUE_WORDS, class_text
from fourfold.binding.periods import PROVISIONAL
from fourfold.binding.resolver import ColumnResolver
from fourfold.binding.row_filter import bind_where
from fourfold.binding.weights import COUNT_RULE, is_valid_count
from fourfold.counts.tally import concat_tables
from fourfold.engines.base import Engine
from fourfold.engines.normalize import name_key_bins, normalize_key_types
from fourfold.engines.plan import ScanPlan
from fourfold.engines.source_plan import SourcePlan
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import CELLS
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.inputs.source import FileSource, Source
from fourfold.ir.expressions import Expr, all_of, any_of, column, literal
from fourfold.ir.to_polars import to_polars_expr
from fourfold.notes import warn
from fourfold.options.from_counts import NO_TOTALS
from fourfold.options.keys import KeySpec

# The six counts of a row, under names that no key can have.
AMOUNTS = {name: f"ff_count_{name}" for name in (*CELLS, *OPTIONAL_COUNTS)}
AMOUNT_COLUMNS = tuple(AMOUNTS.values())
IS_WAITING = "ff_is_waiting"
IS_PROVISIONAL = "ff_is_provisional"
PASSES = "ff_passes"
# How many of the log's rows a row stands for.
ROW_TOTAL = pl.sum_horizontal(AMOUNT_COLUMNS)

_N = "ff_count_n"
# PostgreSQL exports true as t.
_TRUE_FLAGS = (*sorted(TRUE_WORDS), "t")


@dataclass(frozen=True, eq=False)
class CountRows:
    """Rows of a table of counts.

    Attributes:
        frame: The call's keys, the table's own keys, AMOUNT_COLUMNS as float64, IS_WAITING, IS_PROVISIONAL, and
            whether the row PASSES the filter. Those that do not are here since a total shows only beside all its parts.
        keys: By the name of each of the table's own keys, its column in the frame.
        origin: What a message calls the table.
        is_whole: False if the table is so large that the rows which fail the filter were not fetched.
    """

    frame: pl.DataFrame
    keys: Mapping[str, str]
    origin: str
    is_whole: bool = True

    @property
    def any_passes(self) -> bool:
        return self.frame[PASSES].any()

    def keep_passing(self) -> Self:
        return self.filter(pl.col(PASSES))

    def filter(self, condition: pl.Expr) -> Self:
        return replace(self, frame=self.frame.filter(condition))

    def without_keys(self, names: Collection[str]) -> Self:
        return replace(self, keys={name: alias for name, alias in self.keys.items() if name not in names})

    def list_category_columns(self) -> list[str]:
        """The frame's columns of those keys that are surely no figures or row numbers."""
        dtypes = (pl.String, pl.Boolean, pl.Date)
        return [alias for alias in self.keys.values() if self.frame.schema[alias] in dtypes]


class _TooManyRowsError(FourfoldError):
    def __init__(self, origin: str, max_rows: int) -> None:
        super().__init__(
            f"A table of counts is checked in memory, and {origin} has over {max_rows:,} rows. Sum it by fewer keys, "
            f"filter it with {format_option('where')}, or raise {format_option('max_slices')}.",
            option="max_slices",
        )


def fetch_count_rows(plan: ScanPlan, unfiltered: Sequence[str], engine: Engine) -> CountRows:
    """The table's rows. Those conditions of the filter that read a column of `unfiltered` play no part in PASSES."""
    log = plan.log
    require_cells(log)
    _warn_of_missing_counts(log)
    keys = {name: f"ff_key_{index}" for index, name in enumerate(list_table_keys(log))}
    origin = log.sources[0].origin if len(log.sources) == 1 else "the table"

    def fetch(*, is_whole: bool) -> CountRows:
        bind = partial(_bind_rows, plan, keys, unfiltered, is_whole=is_whole)
        frames = [_fetch_checked_rows(plan, engine, source, bind) for source in log.sources]
        return CountRows(concat_tables(frames), keys, origin, is_whole)

    if log.settings.where is None:
        return fetch(is_whole=True)
    if plan.spec.totals != NO_TOTALS:
        with suppress(_TooManyRowsError):
            return fetch(is_whole=True)
    return fetch(is_whole=False)


def _warn_of_missing_counts(log: Log) -> None:
    for name in filter(log.has_column, OPTIONAL_COUNTS):
        for source in log.sources:
            if log.find_column(name, source) is None:
                warn(f"{source.origin} lacks the column {name!r} that other files have, so it counts as 0 there.")


def _fetch_checked_rows(
    plan: ScanPlan, engine: Engine, source: Source, bind: Callable[[Source], SourcePlan]
) -> pl.DataFrame:
    try:
        rows = _fetch_rows(plan, engine, bind(source))
        _check_counts(rows.filter(PASSES), source.origin)
    except FourfoldError as error:
        if error.file == source.origin and isinstance(source, FileSource) and len(source.files) > 1:
            middle = len(source.files) // 2  # Halving finds the file at fault.
            for files in (source.files[:middle], source.files[middle:]):
                _fetch_checked_rows(plan, engine, source.with_files(files), bind)
        raise
    rows = rows.with_columns(pl.lit(0.0).alias(alias) for alias in AMOUNT_COLUMNS if alias not in rows.columns)
    # A row that fails the filter may hold anything.
    return rows.filter(map(_is_count, AMOUNT_COLUMNS)).drop(_N, strict=False)


def _bind_rows(
    plan: ScanPlan, keys: Mapping[str, str], unfiltered: Sequence[str], source: Source, *, is_whole: bool
) -> SourcePlan:
    log = plan.log
    resolver = ColumnResolver(log, source)
    columns = {key.name: bind_key(key, resolver).expr for key in plan.spec.keys}
    columns |= {alias: bind_key(KeySpec.for_column(name), resolver).expr for name, alias in keys.items()}
    for name in COUNT_COLUMNS:
        if log.find_column(name, source) is not None:
            columns[AMOUNTS.get(name, _N)] = bind_count(resolver, name)
    columns[IS_WAITING] = bind_flags(resolver, WAITING_FLAGS)
    columns[IS_PROVISIONAL] = bind_flags(resolver, [PROVISIONAL])

    skipped = {log.find_column(name, source) for name in unfiltered}
    conditions = SourcePlan(source, columns, where=bind_where(resolver)).conditions
    kept = [condition for condition in conditions if skipped.isdisjoint(condition.columns())]
    where = all_of(kept) if kept else None
    if is_whole and where is not None:
        return SourcePlan(source, {**columns, PASSES: where.coalesce(False)})
    return SourcePlan(source, {**columns, PASSES: literal(True)}, where=where)


def _fetch_rows(plan: ScanPlan, engine: Engine, source_plan: SourcePlan) -> pl.DataFrame:
    max_rows = plan.log.settings.max_slices
    rows = engine.run(engine.read_rows(source_plan).order(top=max_rows + 1))
    if rows.height > max_rows:
        raise _TooManyRowsError(source_plan.source.origin, max_rows)
    flags = (IS_WAITING, IS_PROVISIONAL, PASSES)
    key_names = [name for name in source_plan.columns if name not in (*AMOUNT_COLUMNS, _N, *flags)]
    return name_key_bins(normalize_key_types(rows, key_names), plan.spec.keys)


def bind_flags(resolver: ColumnResolver, names: Sequence[str]) -> Expr:
    flags = [bind_class(resolver, name, "from_counts") for name in names if resolver.log.has_column(name)]
    texts = [class_text(flag.expr, flag.kind).lower() for flag in flags]
    return any_of([literal(False), *(text.is_in(_TRUE_FLAGS) for text in texts)]).coalesce(False)


def _is_count(alias: str) -> pl.Expr:
    return to_polars_expr(is_valid_count(column(alias)).coalesce(False))


def _check_counts(rows: pl.DataFrame, origin: str) -> None:
    for name, alias in {**AMOUNTS, "n": _N}.items():
        if alias in rows.columns:
            invalid = rows.filter(~_is_count(alias))
            if invalid.height:
                raise _invalid_count_error(name, invalid[alias][0], origin)
    if _N not in rows.columns:
        return
    cells = pl.sum_horizontal(AMOUNTS[name] for name in CELLS)
    all_rows = pl.sum_horizontal(alias for alias in AMOUNT_COLUMNS if alias in rows.columns)
    # A query may well have count(*) as its n, which includes the rows that are in no cell.
    unequal = rows.filter(pl.col(_N) != cells, pl.col(_N) != all_rows).select(_N, cells)
    if unequal.height:
        n, cell_sum = unequal.row(0)
        raise _unequal_cells_error(n, cell_sum, origin)


def _invalid_count_error(name: str, value: float | None, origin: str) -> FourfoldError:
    if value is None:
        shown, advice = "a missing value", "If it means no rows, write 0, as coalesce(..., 0) does."
    elif 0 < value < 2**53:
        shown = f"{value:.15g}"
        advice = "Weighted or estimated cells do not say how many rows they rest on, so use the log itself."
    else:
        shown, advice = f"{value:.15g}", f"Fix that row, or leave it out with {format_option('where')}."
    message = f"Column {name!r} of {origin} holds {shown}, and {COUNT_RULE}. {advice}"
    return FourfoldError(message, option="from_counts", file=origin, value=value)


def _unequal_cells_error(n: float, cells: float, origin: str) -> FourfoldError:
    if cells < n:
        advice = "If the other rows have no label or no prediction, count them in a column unlabelled or unscored."
    else:
        advice = f"For a row of each class, write the table with {format_option('average', 'none')}."
    return FourfoldError(
        f"In a row of {origin}, tp, fp, tn and fn add up to {cells:,.0f}, and n is {n:,.0f}. Cells that are weighted, "
        f"or summed over classes, are not numbers of rows, and would give wrong intervals. {advice}",
        option="from_counts",
        file=origin,
        value=n,
    )
