"""The default engine's fast path. The Polars engine is its plain twin, and the tests hold them equal.

What makes it fast: text stays as the file's dictionary codes, a row's codes are packed into one narrow integer, and
counting is one indexed add. Each core takes whole row groups and shares nothing with the others until the end.

`readers` cuts a source into batches, `batch` evaluates the plan on each, and `accumulator` sums them. Exact ranking
starts in `ranking`.
"""

from collections.abc import Sequence

import polars as pl

from fourfold.engines.cardinality import CardinalityGuard
from fourfold.engines.kernel.accumulator import Accumulator
from fourfold.engines.kernel.readers import ReadJob, create_reader
from fourfold.engines.kernel.workers import run_on_all_cores
from fourfold.engines.plan import Aggregation, SourcePlan


def count_in_kernel(
    source_plan: SourcePlan, tables: Sequence[Aggregation], guard: CardinalityGuard
) -> list[pl.DataFrame] | None:
    """Count the tables. Return None where the kernel would be slower than Polars, or no row passes the filter."""
    reader = create_reader(source_plan)
    if not reader.is_worthwhile():
        return None

    def create_accumulators() -> list[Accumulator]:
        return [Accumulator(table, guard) for table in tables]

    def add_batches(accumulators: list[Accumulator], read_batches: ReadJob) -> None:
        for batch in read_batches():
            for accumulator in accumulators:
                accumulator.add(batch)

    totals, *other_workers = run_on_all_cores(
        reader.iter_jobs(), create_accumulators, add_batches, "Counting", lambda: reader.fraction_done
    )
    for accumulators in other_workers:
        for total, accumulator in zip(totals, accumulators, strict=True):
            total.merge(accumulator)
    frames = [frame for frame in map(Accumulator.to_frame, totals) if frame is not None]
    return frames if len(frames) == len(tables) else None
