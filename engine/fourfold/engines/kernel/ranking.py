"""Exact ranking without sorting the whole log.

Each row group is put in order of slice and class as it is read, which leaves only the scores in memory. Each slice is
then gathered and sorted on its own, in cache, and its positives are located among its negatives by binary search.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from fourfold.engines.base import FromSteps
from fourfold.engines.kernel.dict_column import Array
from fourfold.engines.kernel.readers import Task, reader_of
from fourfold.engines.kernel.sorted_runs import Run, Slices, run_of, run_starts
from fourfold.engines.kernel.threshold_counts import NUMBER, steps_of_block
from fourfold.engines.kernel.workers import in_parallel
from fourfold.engines.plan import Rows
from fourfold.formulas import columns as n
from fourfold.ir.to_polars import collect, table

# A slice of this many rows is a block of its own; smaller ones share blocks.
BLOCK_ROWS = 1 << 14
_BATCH_STEPS = 1 << 18


def _ranges(sizes: Array, most: int) -> list[range]:
    """Runs of slices with about `most` rows between them. A slice of that many is a run of its own."""
    shares = np.cumsum(sizes) // most
    large = np.flatnonzero(sizes >= most)
    ends = np.unique(np.concatenate([run_starts(shares), large, large + 1, [len(sizes)]])).tolist()
    return [range(a, b) for a, b in pairwise(ends) if sizes[a:b].any()]


def _sizes(runs: Sequence[Run], slices: Slices) -> Array:
    sizes = np.zeros(len(slices.vocabulary or ()), np.int64)
    for run in runs:
        np.add.at(sizes, run.groups >> 1, np.diff(run.starts).astype(np.int64))
    return sizes


@dataclass
class _Results:
    """A worker's results. Steps wait until there are enough of them to repay a Polars query."""

    from_steps: FromSteps
    waiting: list[dict[str, Array]] = field(default_factory=list)
    done: list[pl.DataFrame] = field(default_factory=list)

    def add(self, steps: dict[str, Array]) -> None:
        self.waiting.append(steps)
        if sum(len(held[NUMBER]) for held in self.waiting) >= _BATCH_STEPS:
            self.finish()

    def finish(self) -> list[pl.DataFrame]:
        if self.waiting:
            steps = pl.DataFrame(
                {name: np.concatenate([held[name] for held in self.waiting]) for name in self.waiting[0]}
            )
            self.done.append(collect(self.from_steps(table(steps), [NUMBER])))
            self.waiting = []
        return self.done


def rank_in_kernel(
    shards: Sequence[Rows], keys: Sequence[str], from_steps: FromSteps, every_score: bool, rows: int, memory: int
) -> pl.DataFrame | None:
    """None where no row has both a label and a score."""
    slices, readers = Slices(keys), [reader_of(shard) for shard in shards]

    def tasks() -> Iterator[Task]:
        return (task for reader in readers for task in reader.tasks())

    def read(wanted: range) -> list[Run]:
        def add(runs: list[Run], task: Task) -> None:
            runs.extend(run_of(unit, slices, wanted, sizes_only=False) for unit in task())

        return [
            run for runs in in_parallel(tasks(), list, add, "Ranking", lambda: readers[-1].share_done) for run in runs
        ]

    def count(sizes: list[Array], task: Task) -> None:
        runs = [run_of(unit, slices, everything, sizes_only=True) for unit in task()]
        more = _sizes(runs, slices)
        more[: len(sizes[0])] += sizes[0]
        sizes[0] = more

    def ranked(wanted: range) -> list[pl.DataFrame]:
        runs = read(wanted)
        blocks = _ranges(_sizes(runs, slices), BLOCK_ROWS)
        edges = np.array([[2 * block.start, 2 * block.stop] for block in blocks], np.uint32)
        cuts = np.array([run.groups.searchsorted(edges) for run in runs], np.int32).reshape(len(runs), len(blocks), 2)
        workers = in_parallel(
            enumerate(blocks),
            lambda: _Results(from_steps),
            lambda results, task: results.add(steps_of_block(runs, cuts[:, task[0]], task[1], every_score)),
            "Ranking",
        )
        return [frame for results in workers for frame in results.finish()]

    everything = range(2**30)
    amounts = len({n.ROWS, n.WEIGHT, n.SQUARES} & shards[0].columns.keys())
    row_bytes = (4 if all(shard.kinds[n.SCORE] == "float32" for shard in shards) else 8) + 8 * amounts
    passes = [everything]
    if rows > (most := memory // 2 // row_bytes):
        counted = [sizes[0] for sizes in in_parallel(tasks(), lambda: [np.zeros(0, np.int64)], count, "Ranking")]
        passes = _ranges(np.sum([np.pad(own, (0, max(map(len, counted)) - len(own))) for own in counted], axis=0), most)
    if not (frames := [frame for wanted in passes for frame in ranked(wanted)]):
        return None
    result = pl.concat(frames)
    return (result.hstack(slices.frame(result[NUMBER])) if keys else result).drop(NUMBER)
