"""Exact ranking: the one calculation that sorts rows, and so needs the log rather than its tally."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.binding.labels import Sides, class_text
from fourfold.counts.tally import Tally
from fourfold.engines.base import Engine, FromSteps, ScanError
from fourfold.engines.plan import Plan, Rows
from fourfold.engines.polars_engine import POLARS_ERRORS
from fourfold.engines.scan import engine_of, mapped, plain_keys, suits_kernel
from fourfold.errors import FourfoldError, first_line
from fourfold.formulas import columns as n
from fourfold.formulas.ranking import steps_of
from fourfold.ir.expressions import Formula, Kind, column, literal
from fourfold.ir.queries import Frame, Query, union
from fourfold.ir.to_polars import DTYPES, cols, lazy, table
from fourfold.notes import progress

# Rough peaks, in bytes for each row: of all the rows that Polars ranks, and of one slice in the kernel.
_POLARS_BYTES, _KERNEL_BYTES, _STEP_BYTES = 200, 16, 130


@dataclass(frozen=True)
class Ranking:
    """What to rank. With `every_score` false, steps that hold no positives may be left out."""

    score: str
    sides: Sides
    from_steps: FromSteps
    every_score: bool = False
    # Whether the steps' scores will serve as thresholds.
    as_thresholds: bool = False
    keys: tuple[str, ...] = ()


def ranked_rows(plan: Plan, ranking: Ranking) -> list[Rows]:
    """Each shard's keys, ACTUAL, SCORE and amounts."""
    shards = []
    for shard in plan.log.shards:
        rows = plan.rows(shard, exact_score=ranking.score)
        actual = ranking.sides.of(class_text(rows.columns[n.LABEL], rows.kinds[n.LABEL]))
        rows = replace(rows, columns={**rows.columns, n.ACTUAL: actual})
        shards.append(rows.only({*ranking.keys, n.ACTUAL, n.SCORE, *plan.parts["cells"].amounts}))
    return shards


def rank(plan: Plan, tally: Tally, ranking: Ranking, keys: tuple[str, ...]) -> pl.DataFrame:
    """What `from_steps` makes of each slice's steps, under the tally's keys."""
    progress("Ranking")
    ranking = replace(ranking, keys=keys)
    try:
        result = plain_keys(_rank(plan, tally, ranking), ranking.keys)
    except (ScanError, *POLARS_ERRORS) as error:
        if plan.log.drop_damaged():
            raise FourfoldError("A file's scores are damaged, though its counts are not. Remove it.") from error
        raise FourfoldError(f"The scores could not be ranked: {first_line(error)}. Try more --memory.") from error
    bins = [key for key in plan.recipe.keys if key.edges and key.name in ranking.keys]
    return result.with_columns(mapped(result[key.name], key.named_bins(column(key.name))) for key in bins)


def _rank(plan: Plan, tally: Tally, ranking: Ranking) -> pl.DataFrame:
    log, shards = plan.log, ranked_rows(plan, ranking)
    memory, kinds = log.settings.memory_limit, {rows.kinds[n.SCORE] for rows in shards}
    if len(kinds) > 1 and "float32" in kinds and ranking.as_thresholds:
        return _rank_mixed_widths(plan, shards, ranking)
    if len(kinds) > 1:
        shards = [_with_cast(rows, n.SCORE, "float64") for rows in shards]
    if log.settings.engine not in ("auto", "polars"):
        with engine_of(log) as engine:
            return engine.run(_from_rows(scored_rows(engine, shards, ranking.keys), ranking))
    largest, positives = _largest_slice(tally, ranking)
    are_at_hand = not any(isinstance(shard.frame, pl.LazyFrame) for shard in log.shards)
    if are_at_hand and any(suits_kernel(log, shard) for shard in log.shards):
        row_bytes = _KERNEL_BYTES * (3 if tally.recipe.weight or tally.recipe.count else 1)
        if largest * row_bytes + (largest if ranking.every_score else positives) * _STEP_BYTES < memory / 2:
            from fourfold.engines.kernel.ranking import rank_in_kernel

            result = rank_in_kernel(shards, ranking.keys, ranking.from_steps, ranking.every_score, tally.rows, memory)
            if result is not None:
                return result
    if largest * _POLARS_BYTES < memory:
        return _in_passes(engine_of(log), shards, ranking, math.ceil(2 * tally.rows * _POLARS_BYTES / memory))
    # One slice alone is too large to sort in memory, and DuckDB's sort spills to disk.
    from fourfold.engines.duckdb_engine import DuckDBEngine

    with DuckDBEngine(log) as engine:
        return engine.run(_from_rows(scored_rows(engine, shards, ranking.keys), ranking))


def _with_cast(rows: Rows, name: str, kind: Kind) -> Rows:
    return replace(rows, columns={**rows.columns, name: rows.columns[name].cast(kind)})


def scored_rows(engine: Engine, shards: Sequence[Rows], keys: Sequence[str]) -> Query:
    parts = []
    for rows in shards:
        for key in keys if len(shards) > 1 else ():
            rows = _with_cast(rows, key, rows.kinds[key]) if rows.kinds[key] in DTYPES else rows  # type: ignore[arg-type]
        once: dict[str, Formula] = {} if n.ROWS in rows.columns else {n.ROWS: literal(1)}
        query = engine.read(rows).add(once)
        parts.append(query.where(column(n.ROWS) > 0).select(query.names) if not once else query)
    return union(parts)


def _from_rows(rows: Query, ranking: Ranking) -> Query:
    return ranking.from_steps(steps_of(rows, ranking.keys), ranking.keys)


def _in_passes(engine: Engine, shards: Sequence[Rows], ranking: Ranking, passes: int) -> pl.DataFrame:
    """Polars sorts in memory, so each pass takes a share of the slices."""
    frame = lazy(scored_rows(engine, shards, ranking.keys))
    if passes <= 1 or not ranking.keys:
        return engine.run(_from_rows(Frame(frame), ranking))
    share = pl.struct(cols(ranking.keys)).hash() % passes
    return pl.concat(engine.run(_from_rows(Frame(frame.filter(share == index)), ranking)) for index in range(passes))


def _largest_slice(tally: Tally, ranking: Ranking) -> tuple[int, int]:
    """The most rows, and the most positives, that any slice has."""
    rows = pl.col(n.ROWS)
    sums = [rows.sum(), rows.filter(pl.col(n.LABEL).is_in(ranking.sides.positive)).sum().alias("ff_positives")]
    cells = tally.table("cells", ranking.keys)
    sizes = cells.group_by(cols(ranking.keys)).agg(sums) if ranking.keys else cells.select(sums)
    largest, positives = sizes.select(n.ROWS, "ff_positives").max().row(0)
    return largest or 0, positives or 0


def _rank_mixed_widths(plan: Plan, shards: Sequence[Rows], ranking: Ranking) -> pl.DataFrame:
    """Beside wider scores, a float32 one stands for the highest threshold that it passes, so that cuts are exact."""
    import numpy as np

    parts = []
    with engine_of(plan.log) as engine:
        for rows in shards:
            sums = rows.sums(plan.parts["cells"].amounts)
            part = plain_keys(
                engine.run(engine.read(rows).group([*ranking.keys, n.ACTUAL, n.SCORE], sums)), ranking.keys
            )
            scores = part[n.SCORE].cast(pl.Float64)
            if rows.kinds[n.SCORE] == "float32":
                own = part[n.SCORE].to_numpy()
                with np.errstate(all="ignore"):
                    midway = (own.astype(float) + np.nextafter(own, np.inf).astype(float)) / 2
                    highest = np.where(midway.astype(np.float32) == own, midway, np.nextafter(midway, -np.inf))
                scores = pl.Series(n.SCORE, highest, nan_to_null=True)
            parts.append(part.with_columns(scores).filter(pl.col(n.ROWS) > 0))
        return lazy(_from_rows(table(pl.concat(parts, how="vertical_relaxed")), ranking)).collect()
