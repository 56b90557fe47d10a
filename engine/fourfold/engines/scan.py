"""One scan of a log: count each source on the engine, and add the counts up into a tally."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import polars as pl

from fourfold.binding.column_options import bind_column_option
from fourfold.binding.keys import expand_slicing, list_finest_groupings
from fourfold.binding.lists import check_list_lengths
from fourfold.binding.resolver import ColumnResolver
from fourfold.binding.row_filter import bind_where
from fourfold.binding.task import Multilabel
from fourfold.binding.weights import COUNT_RULE, WEIGHT_RULE, is_valid_count, is_valid_weight
from fourfold.counts.spec import TableKind
from fourfold.counts.tally import (
    Counts,
    TableId,
    check_row_total,
    concat_tables,
    sum_duplicate_rows,
    too_many_rows_error,
)
from fourfold.engines.base import Engine
from fourfold.engines.cardinality import check_class_limit, check_slice_limit
from fourfold.engines.from_counts.cells import build_counts
from fourfold.engines.from_counts.rows import CountRows, fetch_count_rows
from fourfold.engines.normalize import map_distinct_values, normalize_key_types
from fourfold.engines.plan import CountedValue, ScanPlan
from fourfold.engines.registry import create_engine
from fourfold.engines.scan_error import POLARS_ERRORS, SCAN_ERRORS, ScanError, skip_damaged_files
from fourfold.engines.score_check import warn_of_misread_score, warn_of_reversed_flags
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.engines.source_scan import SourceCount, count_source_together
from fourfold.engines.tag_scan import count_tagged_source
from fourfold.engines.unique.repeats import leave_out_repeats
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import (
    CALIBRATION_BIN,
    CLASS,
    LABEL,
    PREDICTED,
    ROWS,
    SCORE,
    SCORED,
    SQUARED_WEIGHT,
    TRUE_CLASS_RANK,
    WEIGHT,
)
from fourfold.front_end import format_option
from fourfold.inputs.databases.source import DatabaseSource
from fourfold.inputs.source import LocalSource, Source
from fourfold.inputs.spark_int96 import OVERFLOWED_BEFORE_YEAR
from fourfold.ir.expressions import Expr, column
from fourfold.ir.to_polars import to_lazy_frame
from fourfold.notes import warn
from fourfold.phrases import summarize_error

_Result = TypeVar("_Result")


def count_log(plan: ScanPlan, groupings_by_kind: Mapping[TableKind, Sequence[tuple[str, ...]]] | None = None) -> Counts:
    """Scan the plan's log, and return its tally.

    Each kind of table is counted by the finest groupings of the slicing, or by those in `groupings_by_kind`. With
    `unique`, the log's repeats are left out first, and stay so for the scans that follow.
    """
    return count_logs([plan], groupings_by_kind)[0]


def count_logs(
    plans: Sequence[ScanPlan], groupings_by_kind: Mapping[TableKind, Sequence[tuple[str, ...]]] | None = None
) -> list[Counts]:
    """`count_log` of several plans in one scan. They have the same log, keys and filter, as several models do."""
    aggregations = [_list_aggregations(plan, groupings_by_kind or {}) for plan in plans]
    if plans[0].spec.from_counts:
        key_sets = [keys for _, keys in aggregations[0]]
        return [_read_table_of_counts(plans[0], key_sets, takes_fewer_keys=bool(groupings_by_kind))]
    for plan in plans:
        _warn_of_missing_columns(plan)
        check_list_lengths(plan.log, plan.spec.list_lengths)
    if plans[0].spec.unique:
        leave_out_repeats(_with_values_of_others(plans))
    by_source = _count_sources(plans, aggregations)
    return [
        _build_tally(plan, _add_source_counts([counts[index] for counts in by_source]))
        for index, plan in enumerate(plans)
    ]


def _read_table_of_counts(plan: ScanPlan, key_sets: Sequence[tuple[str, ...]], *, takes_fewer_keys: bool) -> Counts:
    def fetch_rows(unfiltered: Sequence[str]) -> CountRows:
        return _scan_until_readable(plan, partial(fetch_count_rows, plan, unfiltered))

    return build_counts(plan, fetch_rows, key_sets, takes_fewer_keys=takes_fewer_keys)


def _with_values_of_others(plans: Sequence[ScanPlan]) -> ScanPlan:
    """The first plan, for which two rows are the same only if they are for every plan."""

    def bind_values(resolver: ColumnResolver) -> dict[str, CountedValue]:
        return {
            f"{name} of {plan.model}": value
            for plan in plans[1:]
            for name, value in plan.bind_counted_values(resolver.source).items()
            if value.output is not None
        }

    return plans[0] if len(plans) == 1 else replace(plans[0], paired_values=bind_values)


def _build_tally(plan: ScanPlan, tables: dict[TableId, pl.DataFrame]) -> Counts:
    for kind, keys in list(tables):
        if kind == "scores" and plan.stats.sweeps_thresholds and ("cells", keys) not in tables:
            tables["cells", keys] = _derive_cells(tables["scores", keys])
    tally = Counts(plan.spec, tables)
    for classes in tally.distinct_classes.values():
        check_class_limit(classes)
    for (kind, keys), table in tables.items():
        if kind == "cells":
            check_slice_limit(table, keys, plan.log.settings.max_slices)
    warn_of_misread_score(plan, tally)
    warn_of_reversed_flags(tally)
    return tally


def _list_aggregations(
    plan: ScanPlan, groupings_by_kind: Mapping[TableKind, Sequence[tuple[str, ...]]]
) -> dict[TableId, Aggregation]:
    """Each of the plan's tables by each of its groupings.

    Cells that have no prediction in them need no counting where there are binned scores, of which they are sums.
    """
    finest = list_finest_groupings(expand_slicing(plan.spec.key_names, plan.spec.slicing).values())
    aggregations = {
        (kind, keys): Aggregation((*keys, *table.dimensions), table.amounts)
        for kind, table in plan.tables.items()
        for keys in groupings_by_kind.get(kind, finest)
    }
    if not plan.stats.sweeps_thresholds:
        return aggregations
    return {
        (kind, keys): table
        for (kind, keys), table in aggregations.items()
        if kind != "cells" or ("scores", keys) not in aggregations
    }


def _derive_cells(binned_scores: pl.DataFrame) -> pl.DataFrame:
    is_scored = pl.col(SCORE).is_not_null().alias(SCORED)
    return sum_duplicate_rows(binned_scores.with_columns(is_scored).drop(SCORE))


def _warn_of_missing_columns(plan: ScanPlan) -> None:
    """Warn where some of the log's files lack the label, the prediction or a score."""
    log = plan.log
    if len(log.sources) < 2:
        return
    outcomes = [(name, "unscored") for name in plan.spec.decision_columns]
    if plan.stats.needs_label:
        outcomes.insert(0, (plan.spec.label, "unlabelled"))
    for name, outcome in outcomes:
        if not log.has_column(name):  # It is `name=SQL`.
            continue
        for source in log.sources:
            if log.find_column(name, source) is None:
                warn(f"{source.origin} has no column {name!r}, so its rows are {outcome}.")


def _count_sources(
    plans: Sequence[ScanPlan], aggregations: Sequence[Mapping[TableId, Aggregation]]
) -> list[list[dict[TableId, pl.DataFrame]]]:
    """Count every source, for each plan."""
    log = plans[0].log
    return _scan_until_readable(
        plans[0], lambda engine: [_count_source(plans, engine, source, aggregations) for source in log.sources]
    )


def _scan_until_readable(plan: ScanPlan, scan: Callable[[Engine], _Result]) -> _Result:
    """Scan a log on its engine. After a failure, start again if its files can be repaired or skipped."""
    log = plan.log
    with create_engine(log) as engine:
        while True:
            try:
                return scan(engine)
            except SCAN_ERRORS as error:
                _check_weights(plan)
                if not log.repair_files() and not skip_damaged_files(log, error):
                    raise FourfoldError(f"The log could not be counted: {summarize_error(error)}.") from error


def _add_source_counts(counts: Sequence[dict[TableId, pl.DataFrame]]) -> dict[TableId, pl.DataFrame]:
    first_table = next(iter(counts[0]))
    check_row_total(pl.concat(tables[first_table].select(ROWS) for tables in counts))
    if len(counts) == 1:
        return counts[0]
    return {
        table_id: sum_duplicate_rows(concat_tables([tables[table_id] for tables in counts])) for table_id in counts[0]
    }


def _count_source(
    plans: Sequence[ScanPlan], engine: Engine, source: Source, aggregations: Sequence[Mapping[TableId, Aggregation]]
) -> list[dict[TableId, pl.DataFrame]]:
    if isinstance(plans[0].spec.task, Multilabel):
        return [_count_tags(plan, engine, source, own) for plan, own in zip(plans, aggregations, strict=True)]
    counts = [
        SourceCount(plan.plan_counting(source, searches_edges=engine.searches_edges), list(own.values()))
        for plan, own in zip(plans, aggregations, strict=True)
    ]
    results = count_source_together(engine, counts, list(dict.fromkeys(keys for _, keys in aggregations[0])))
    return [
        {table_id: to_tally_table(frame, plan, count.plan) for table_id, frame in zip(own, frames, strict=True)}
        for plan, own, count, frames in zip(plans, aggregations, counts, results, strict=True)
    ]


def _count_tags(
    plan: ScanPlan, engine: Engine, source: Source, aggregations: Mapping[TableId, Aggregation]
) -> dict[TableId, pl.DataFrame]:
    return {
        table_id: concat_tables([to_tally_table(frame, plan, source_plan) for frame, source_plan in parts])
        for table_id, parts in count_tagged_source(plan, engine, source, aggregations).items()
    }


def to_tally_table(table: pl.DataFrame, plan: ScanPlan, source_plan: SourcePlan) -> pl.DataFrame:
    """Give an engine's counts the types and the values that a tally has."""
    _check_overflow(table)
    table = normalize_key_types(
        table, [*plan.spec.key_names, CLASS, LABEL, PREDICTED, CALIBRATION_BIN, TRUE_CLASS_RANK]
    )
    formatted = [
        map_distinct_values(table[name], expr)
        for name, expr in plan.format_dimensions(source_plan).items()
        if name in table.columns
    ]
    if SCORE in table.columns:
        binning = plan.choose_binning(source_plan.types[SCORE])
        formatted.append(binning.find_lower_edges(table[SCORE]).alias(SCORE))
    table = table.with_columns(*formatted, pl.col(ROWS).cast(pl.Int64))
    return table.filter(pl.col(ROWS) > 0) if plan.spec.count else table


def _check_overflow(table: pl.DataFrame) -> None:
    """Refuse an engine's counts if a sum, or a time among the keys, has overflowed."""
    # Polars cannot raise from an expression, so an invalid weight also shows here, as NaN.
    if not all(table[name].is_finite().all() for name in (ROWS, WEIGHT, SQUARED_WEIGHT) if name in table.columns):
        raise ScanError("the weights are too large to add")
    for values in table:
        if values.dtype in (pl.Date, pl.Datetime) and (values.alias("").dt.year() < OVERFLOWED_BEFORE_YEAR).any():
            raise ScanError(f"a key holds a time before the year {OVERFLOWED_BEFORE_YEAR:,}")
    # Repeat counts are summed as floats, which hold every whole number only up to this.
    if (table[ROWS] >= 2**53).any():
        raise too_many_rows_error()


class _AmountRule(NamedTuple):
    option: str
    is_valid: Callable[[Expr], Expr]
    description: str


_WEIGHT = _AmountRule("weight", is_valid_weight, WEIGHT_RULE)
_COUNT = _AmountRule("count", is_valid_count, COUNT_RULE)


def _check_weights(plan: ScanPlan) -> None:
    """After a failed scan, look for an invalid weight or repeat count, to name its value and its file."""
    with contextlib.suppress(*POLARS_ERRORS):  # A damaged file fails here too, and is looked for next.
        for text, rule in ((plan.spec.weight, _WEIGHT), (plan.spec.count, _COUNT)):
            if not text:
                continue
            for source in plan.log.sources:
                if isinstance(source, LocalSource | DatabaseSource):
                    _check_amount(plan, ColumnResolver(plan.log, source), text, rule)


def _check_amount(plan: ScanPlan, resolver: ColumnResolver, text: str, rule: _AmountRule) -> None:
    amount = bind_column_option(resolver, text, rule.option)
    if amount.kind not in ("float32", "float64"):  # Reading a float as a number would show its NaN as a null.
        amount = resolver.to_number(amount, rule.option)
    source_plan = SourcePlan(
        resolver.source, {"ff_value": plan.fill_unlabelled(amount.expr.cast("float64"))}, where=bind_where(resolver)
    )
    is_invalid = ~rule.is_valid(column("ff_value")).coalesce(False)
    source = resolver.source
    if isinstance(source, DatabaseSource):
        rows = source_plan.build_query(source.read_columns(source_plan.input_columns))
        first = source.run(rows.where(is_invalid).order(top=1))
    else:
        first = to_lazy_frame(source_plan.read_in_polars().where(is_invalid)).head(1).collect(engine="streaming")
    if first.is_empty():
        return
    value = first.item()
    shown = "a null" if value is None else f"{value:g}"
    files = resolver.source.parts
    raise FourfoldError(
        f"{format_option(rule.option, text)} holds {shown} in {resolver.source.origin}, and {rule.description}. "
        f"Fix those rows, or leave them out with {format_option('where')}.",
        option=rule.option,
        file=files[0].path if len(files) == 1 else None,
        value=value,
    )
