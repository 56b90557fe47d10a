"""Counting a source's tables in one scan. Each core takes whole row groups, and shares nothing until the end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from fourfold.engines.cardinality import CardinalityGuard
from fourfold.engines.kernel.accumulator import Accumulator
from fourfold.engines.kernel.joining import create_joining_reader
from fourfold.engines.kernel.readers import BATCH_ROWS, Decoders, ReadJob
from fourfold.engines.kernel.workers import run_on_all_cores
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.inputs.source import FileSource, FrameSource, Source

# Many files this small are mostly work for Python, and threads would only take the GIL from each other.
_TINY_FILE_BYTES = 64 << 10
_MANY_FILES = 64


@dataclass
class _Worker:
    accumulators: list[Accumulator]
    decoders: Decoders = field(default_factory=dict)

    def count(self, read_batches: ReadJob) -> None:
        for batch in read_batches(self.decoders):
            for accumulator in self.accumulators:
                accumulator.add(batch)


def count_in_kernel(
    source_plan: SourcePlan, tables: Sequence[Aggregation], guard: CardinalityGuard | None = None
) -> list[pl.DataFrame] | None:
    """Count the tables, or return None if no row passes the filter."""
    reader = create_joining_reader(source_plan)

    def create_worker() -> _Worker:
        return _Worker([Accumulator(source_plan, table, guard) for table in tables])

    workers = run_on_all_cores(
        reader.iter_jobs(),
        create_worker,
        _Worker.count,
        "Counting",
        lambda: reader.fraction_done,
        max_threads=1 if _suits_one_thread(source_plan.source) else math.inf,
    )
    return merge_accumulators([worker.accumulators for worker in workers])


def _suits_one_thread(source: Source) -> bool:
    """Whether a source is many tiny files, or a single batch."""
    match source:
        case FileSource():
            return len(source.files) > max(_MANY_FILES, source.total_bytes // _TINY_FILE_BYTES)
        case FrameSource(frame=pl.DataFrame() as frame):
            return frame.height <= BATCH_ROWS
    return False


def merge_accumulators(by_worker: Sequence[Sequence[Accumulator]]) -> list[pl.DataFrame] | None:
    """Add up the workers' sums of each table. The result is None if some table has no row."""
    first, *others = by_worker
    accumulators = [accumulator for own in by_worker for accumulator in own]
    run_on_all_cores(
        accumulators, lambda: None, lambda _, accumulator: accumulator.flush(), "Counting", max_threads=len(by_worker)
    )
    for own in others:
        for total, accumulator in zip(first, own, strict=True):
            total.merge(accumulator)
    frames = [frame for frame in map(Accumulator.to_frame, first) if frame is not None]
    return frames if len(frames) == len(first) else None
