"""The sums by unit of each slice: from the log's rows, or from those that a store has kept."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from fourfold.analysis.load_counts import SlicedCounts, stack_groupings
from fourfold.binding.keys import OVERALL
from fourfold.binding.resolver import TypedExpr
from fourfold.counts.tally import Counts, sum_duplicate_rows
from fourfold.engines.unit_rows import add_up_passes, bind_cell_columns, query_unit_rows
from fourfold.formulas.binary import row_weight
from fourfold.formulas.cluster_intervals import choose_cell_set, list_clustered_metrics
from fourfold.formulas.cluster_sums import (
    CLUSTER_SUM_COLUMNS,
    MAX_UNSUMMED,
    PARTS,
    SINGLE_CELL_SETS,
    Cell,
    CellSet,
    subtract_cluster_changes,
    sum_cluster_changes,
    sum_clusters,
)
from fourfold.formulas.columns import GROUPING, LABEL, PREDICTED
from fourfold.formulas.metric import MetricSpec
from fourfold.ir.expressions import Column, Expr, all_of, column, literal, sum_of
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, cols, from_frame


def without_clusters(counts: SlicedCounts) -> SlicedCounts:
    """The same counts, with their rows taken to be independent."""
    return replace(counts, tally=counts.tally.without_clusters())


def choose_counted_cells(metric_spec: MetricSpec) -> CellSet:
    """The cells whose units a result counts: those of n, or all rows where no metric needs a label."""
    return CellSet("label" if metric_spec.needs_label else "coverage")


def list_cell_sets(metric_spec: MetricSpec) -> tuple[CellSet, ...]:
    wanted = {choose_counted_cells(metric_spec), *map(choose_cell_set, list_clustered_metrics(metric_spec))}
    return tuple(cell_set for cell_set in SINGLE_CELL_SETS if cell_set in wanted)


def load_cluster_sums(counts: SlicedCounts, cell_sets: Sequence[CellSet]) -> Query:
    """A row for each slice, with its `sum_clusters` and what `has_usable_sums` reads. A store's may be null."""
    tables = {
        name: _find_kept_sums(counts.tally, keys) if counts.plan is None else sum_log(counts, keys, cell_sets)
        for name, keys in counts.groupings.items()
    }
    stacked = stack_groupings(tables)
    sums = from_frame(stacked if GROUPING in counts.ids else stacked.drop(GROUPING))

    cells = counts.by_slice("cells")
    label, prediction = (TypedExpr(column(name), "text") for name in (LABEL, PREDICTED))
    cells = cells.add(bind_cell_columns(label, prediction, counts.tally.binary_label_rule))
    weights = {
        _tally_weight(cell_set, cell).name: row_weight(cells).sum(cell_set.condition(cell))
        for cell_set in cell_sets
        for cell in cell_set.cells
    }
    return cells.group(counts.ids, weights).join(sums, counts.ids)


def has_usable_sums(cell_set: CellSet, cells: Sequence[Cell]) -> Expr:
    """Whether a slice's sums were taken over whole units, and over nearly the tally's rows of these cells."""
    conditions = [column(PARTS) <= literal(1)]
    for actual in {cell.actual for cell in cells}:
        of_label = [cell for cell in cell_set.cells if cell.actual == actual]
        gaps = [(cell_set.weight(cell) - _tally_weight(cell_set, cell)).abs() for cell in of_label if cell in cells]
        conditions.append(sum_of(gaps) <= MAX_UNSUMMED * sum_of(_tally_weight(cell_set, cell) for cell in of_label))
    return all_of(conditions).coalesce(False)


def _tally_weight(cell_set: CellSet, cell: Cell) -> Column:
    return Column(f"{cell_set.weight(cell).name}_in_tally")


def sum_log(counts: SlicedCounts, keys: tuple[str, ...], cell_sets: Sequence[CellSet]) -> pl.DataFrame:
    """Scan the log for one grouping's sums, unless an earlier call has."""
    plan, tally = counts.plan, counts.tally
    assert plan is not None
    for (summed_keys, summed_sets), frame in plan.cluster_sums.items():
        if set(summed_keys) == set(keys) and set(cell_sets) <= set(summed_sets):
            return frame
    build_query = partial(sum_clusters, keys=keys, cell_sets=cell_sets)
    frame = add_up_passes(query_unit_rows(plan, tally.binary_label_rule, keys, tally.rows, build_query), keys)
    plan.cluster_sums[keys, tuple(cell_sets)] = frame
    return frame


def sum_rest_of_log(
    counts: SlicedCounts, keys: Sequence[str], within: Sequence[str], cell_sets: Sequence[CellSet]
) -> pl.DataFrame:
    """For each slice, the sums of all the other rows that agree with it in the keys `within`."""
    plan, tally = counts.plan, counts.tally
    assert plan is not None
    build_query = partial(sum_cluster_changes, keys=keys, within=within, cell_sets=cell_sets)
    changes = add_up_passes(query_unit_rows(plan, tally.binary_label_rule, keys, tally.rows, build_query), keys)
    whole = sum_log(counts, tuple(within), cell_sets)
    return collect(subtract_cluster_changes(from_frame(whole), from_frame(changes), within, keys))


def _find_kept_sums(tally: Counts, keys: tuple[str, ...]) -> pl.DataFrame:
    """The kept sums that are nearest to a grouping. Where finer ones had to be added up, PARTS says so."""
    kept = [own for kind, own in tally.tables if kind == "clusters" and set(keys) <= set(own)]
    if not kept:
        key_values = tally.sum_by_grouping("cells", {OVERALL: keys}).clear().select(cols(keys))
        return pl.DataFrame(schema={**key_values.schema, **dict.fromkeys(CLUSTER_SUM_COLUMNS, pl.Float64())})
    table = tally.tables["clusters", min(kept, key=len)]
    sums = table.select(cols(name for name in table.columns if name in (*keys, *CLUSTER_SUM_COLUMNS)))
    return sum_duplicate_rows(sums) if keys else sums.sum()
