"""Counting one source's tables on an engine, for one plan or for several in the same scan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from fourfold.engines.base import Engine
from fourfold.engines.cardinality import CardinalityGuard, check_estimated_limits
from fourfold.engines.kernel_dispatch import suits_kernel, try_kernel
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.progress import report_progress

# SQL's GROUPING takes at most 64 columns, and each plan brings up to five.
_MAX_PLANS_PER_SCAN = 8


class SourceCount(NamedTuple):
    """The tables to count of a source, and how to compute their columns."""

    plan: SourcePlan
    tables: Sequence[Aggregation]

    def without_unused_columns(self) -> "SourceCount":
        return SourceCount(self.plan.select({name for table in self.tables for name in table.columns}), self.tables)


def count_source(engine: Engine, count: SourceCount, groupings: Sequence[tuple[str, ...]]) -> list[pl.DataFrame]:
    """Count the tables in the kernel if it can, and otherwise on the engine. `groupings` are the sets of their keys."""
    source_plan, tables = count.without_unused_columns()
    max_slices = engine.log.settings.max_slices
    report_progress("Counting")
    if engine.uses_kernel and suits_kernel([source_plan]):
        from fourfold.engines.kernel.counting import count_in_kernel

        counts = try_kernel(lambda: count_in_kernel(source_plan, tables, CardinalityGuard(groupings, max_slices)))
        if counts is not None:
            return counts
    # A distributed engine checks the limits on its cluster, before it collects.
    if not engine.is_distributed:
        check_estimated_limits(source_plan, groupings, max_slices)
    return engine.count_tables(source_plan, tables)


def count_source_together(
    engine: Engine, counts: Sequence[SourceCount], groupings: Sequence[tuple[str, ...]]
) -> list[list[pl.DataFrame]]:
    """`count_source` of plans that have the same source and filter, such as one for each model, in few scans."""
    if len(counts) == 1 or any(count.plan.lookup is not None for count in counts):  # A scan joins one table at most.
        return [count_source(engine, count, groupings) for count in counts]
    size = _MAX_PLANS_PER_SCAN if engine.runs_sql else 4 * _MAX_PLANS_PER_SCAN
    results = []
    for start in range(0, len(counts), size):
        batch = [count.without_unused_columns() for count in counts[start : start + size]]
        merged, positions = _merge(batch)
        frames = count_source(engine, merged, groupings)
        for count, own_positions in zip(batch, positions, strict=True):
            pairs = zip(own_positions, count.tables, strict=True)
            results.append([_restore_names(frames[at], merged.tables[at], table) for at, table in pairs])
    return results


def _merge(counts: Sequence[SourceCount]) -> tuple[SourceCount, list[list[int]]]:
    """One count of all their tables, and where in it each one's are. A column that several share is computed once."""
    first = counts[0].plan
    columns, types = dict(first.columns), dict(first.types)
    known = {(name, repr(expr)): name for name, expr in first.columns.items()}
    tables: dict[Aggregation, int] = {}
    positions = []
    for index, (plan, own_tables) in enumerate(counts):
        aliases = {name: known.setdefault((name, repr(expr)), f"{name}_{index}") for name, expr in plan.columns.items()}
        for name, alias in aliases.items():
            columns.setdefault(alias, plan.columns[name])
            if name in plan.types:
                types[alias] = plan.types[name]
        positions.append([tables.setdefault(table.rename(aliases), len(tables)) for table in own_tables])
    return SourceCount(replace(first, columns=columns, types=types), list(tables)), positions


def _restore_names(frame: pl.DataFrame, merged: Aggregation, own: Aggregation) -> pl.DataFrame:
    return frame.rename(dict(zip(merged.columns, own.columns, strict=True)))
