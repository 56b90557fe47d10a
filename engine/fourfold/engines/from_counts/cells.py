"""From the rows of a table of counts to a tally's cells: each of a row's six counts is a label and a prediction."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import polars as pl

from fourfold.binding.column_options import list_key_columns, list_slicing_columns
from fourfold.binding.count_columns import CLASS_COLUMNS, THRESHOLD_COLUMNS
from fourfold.binding.keys import list_finest_groupings
from fourfold.counts.tally import Counts, TableId, check_row_total
from fourfold.engines.from_counts.double_counting import check_repeats, warn_of_hidden_slices
from fourfold.engines.from_counts.groupings import (
    Grouping,
    TableGroupings,
    read_stated_groupings,
)
from fourfold.engines.from_counts.rows import AMOUNT_COLUMNS, AMOUNTS, ROW_TOTAL, CountRows
from fourfold.engines.from_counts.totals import separate_totals
from fourfold.engines.from_counts.waiting import find_provisional, leave_out_waiting
from fourfold.engines.plan import ScanPlan
from fourfold.errors import FourfoldError
from fourfold.formulas.cluster_sums import N_CLUSTERS
from fourfold.formulas.columns import LABEL, PREDICTED, ROWS
from fourfold.front_end import format_option
from fourfold.ir.to_polars import cols
from fourfold.notes import collect_messages, suppress_messages
from fourfold.options.from_counts import NO_TOTALS
from fourfold.options.keys import normalize_name, parse_keys

# Fetches the rows. The filter's conditions on the columns that are given play no part in which of them pass.
RowFetcher: TypeAlias = Callable[[Sequence[str]], CountRows]

# The label and the prediction behind each count. An unscored row's label is not known, and no metric reads it.
_CLASSES = {
    "tp": ("true", "true"),
    "fp": ("false", "true"),
    "tn": ("false", "false"),
    "fn": ("true", "false"),
    "unlabelled": (None, None),
    "unscored": ("false", None),
}


def build_counts(
    plan: ScanPlan, fetch_rows: RowFetcher, key_sets: Sequence[tuple[str, ...]], *, takes_fewer_keys: bool
) -> Counts:
    """The tally of a table of counts, by each of these sets of the plan's keys.

    With `takes_fewer_keys`, keys that the table does not cross are given one by one, as a report can do with.
    """
    log = plan.log
    rows = fetch_rows(())
    _check_rows_are_independent(plan, rows)
    filter_columns = list_slicing_columns(replace(log.settings, by=()), log)
    unsummed = [key.source for key in parse_keys(log.settings.unsummed_keys, log) if not key.edges]
    checks_repeats = plan.spec.totals != NO_TOTALS and rows.any_passes
    # A filter that picks one class or threshold hides the slices which have no row for it.
    picked = [name for name in filter_columns if normalize_name(name) in (*CLASS_COLUMNS, *THRESHOLD_COLUMNS)]
    unpicked = _try_to_read_groupings(plan, fetch_rows, picked) if picked and checks_repeats else None

    tables: dict[TableId, pl.DataFrame] = {}
    read = []
    repeats_rows = False
    with collect_messages():  # Each set of keys would repeat them.
        groupings = _read_groupings(plan, rows)
        if takes_fewer_keys:
            key_sets = _split_uncrossed_keys(plan, groupings, key_sets)
        for keys in key_sets:
            columns = _list_columns(plan, keys)
            chosen = groupings.choose(columns, filter_columns)
            if checks_repeats:
                repeats_rows |= check_repeats(chosen, columns, unsummed)
            if unpicked is not None:
                _compare_with_unpicked(chosen, unpicked, columns, filter_columns)
            counted = leave_out_waiting(plan, chosen, rows.keep_passing()).frame
            tables["cells", keys] = _sum_cells(counted, keys)
            read.append(counted)
    return Counts(plan.spec, tables, find_provisional(plan, pl.concat(read)), repeats_rows=repeats_rows)


def _try_to_read_groupings(plan: ScanPlan, fetch_rows: RowFetcher, unfiltered: Sequence[str]) -> TableGroupings | None:
    """The table with less of a filter. What is wrong with the rows that the call does not read is no error."""
    with suppress(FourfoldError), suppress_messages():
        return _read_groupings(plan, fetch_rows(unfiltered))
    return None


def _compare_with_unpicked(
    chosen: CountRows, unpicked: TableGroupings, columns: Sequence[str], filter_columns: Sequence[str]
) -> None:
    """Warn of the slices that only the rows of other classes or thresholds show, if the table has such a grouping."""
    with suppress(FourfoldError):
        with suppress_messages():
            whole = unpicked.choose(columns, filter_columns)
        warn_of_hidden_slices(chosen, whole, columns)


def _list_columns(plan: ScanPlan, keys: Sequence[str]) -> list[str]:
    return [name for key in plan.spec.keys if key.name in keys for name in list_key_columns(key, plan.log)]


def _split_uncrossed_keys(
    plan: ScanPlan, table: TableGroupings, key_sets: Sequence[tuple[str, ...]]
) -> list[tuple[str, ...]]:
    split: list[tuple[str, ...]] = []
    for keys in key_sets:
        is_held = any(grouping.has_columns(_list_columns(plan, keys)) for grouping in table.groupings)
        split += [keys] if is_held else [(key,) for key in keys]
    return list_finest_groupings(split)


def _check_rows_are_independent(plan: ScanPlan, rows: CountRows) -> None:
    if plan.stats.squared_weights and plan.log.has_column(N_CLUSTERS):
        raise FourfoldError(
            f"There is a column {N_CLUSTERS} in {rows.origin}, so its rows cluster, and intervals from its counts "
            f"would be too narrow. Use the log itself, with {format_option('cluster')}.",
            option="from_counts",
            value=N_CLUSTERS,
        )


def _read_groupings(plan: ScanPlan, rows: CountRows) -> TableGroupings:
    """The groupings of the rows that pass the filter. They are told apart before it, on the whole table."""
    table = TableGroupings([Grouping(rows, frozenset())])
    if rows.any_passes:
        table = read_stated_groupings(rows) or table
        if plan.spec.totals != NO_TOTALS:
            table = separate_totals(table, plan.spec.totals)
    return table.keep_passing()


def _sum_cells(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    check_row_total(rows.select(ROW_TOTAL.alias(ROWS)))
    sums = pl.col(AMOUNT_COLUMNS).cast(pl.Int64).sum()
    slices = rows.group_by(cols(keys)).agg(sums) if keys else rows.select(sums)
    parts = [
        slices.select(*cols(keys), pl.col(AMOUNTS[name]).alias(ROWS))
        .filter(pl.col(ROWS) > 0)
        .with_columns(pl.lit(label, pl.String).alias(LABEL), pl.lit(predicted, pl.String).alias(PREDICTED))
        for name, (label, predicted) in _CLASSES.items()
    ]
    return pl.concat(parts).select(cols([*keys, LABEL, PREDICTED, ROWS]))
