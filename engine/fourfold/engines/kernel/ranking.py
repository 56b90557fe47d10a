"""Exact ranking without sorting the whole log.

Each row group is put in order of slice and class as it is read, which leaves only the scores in memory. Each slice is
then gathered and sorted on its own, in cache, and its positives are located among its negatives by binary search.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from fourfold.engines.base import ThresholdReducer
from fourfold.engines.kernel.dict_column import Array
from fourfold.engines.kernel.readers import ReadJob, create_reader
from fourfold.engines.kernel.sorted_runs import SliceEncoder, SortedRun, find_run_starts, sort_batch
from fourfold.engines.kernel.threshold_counts import SLICE_CODE, count_block_thresholds
from fourfold.engines.kernel.workers import run_on_all_cores
from fourfold.engines.plan import SourcePlan
from fourfold.formulas.columns import ROWS, SCORE, SQUARED_WEIGHT, WEIGHT
from fourfold.ir.to_polars import collect, from_frame

# A slice of this many rows is a block of its own. Smaller ones share blocks.
BLOCK_ROWS = 1 << 14
# Threshold counts wait until they have this many rows, which repay a Polars query.
_MIN_ROWS_TO_REDUCE = 1 << 18
_ALL_SLICES = range(2**30)


def rank_in_kernel(
    source_plans: Sequence[SourcePlan],
    keys: Sequence[str],
    reducer: ThresholdReducer,
    every_score: bool,
    num_rows: int,
    memory: int,
) -> pl.DataFrame | None:
    """What `reducer` makes of each slice's threshold counts, or None where no row has both a label and a score.

    If the scores of all `num_rows` would take over half of `memory`, the log is read in passes, for some slices each.
    """
    reader = _RunReader(source_plans, keys)
    max_rows = memory // 2 // _estimate_row_bytes(source_plans)
    passes = [_ALL_SLICES] if num_rows <= max_rows else _split_slices(reader.count_slice_rows(), max_rows)
    frames = []
    for wanted in passes:
        frames += _rank_runs(reader.read_runs(wanted), reader.slices, reducer, every_score)
    if not frames:
        return None
    result = pl.concat(frames)
    if keys:
        result = result.hstack(reader.slices.decode(result[SLICE_CODE]))
    return result.drop(SLICE_CODE)


def _estimate_row_bytes(source_plans: Sequence[SourcePlan]) -> int:
    score_bytes = 4 if all(plan.types[SCORE] == "float32" for plan in source_plans) else 8
    return score_bytes + 8 * len({ROWS, WEIGHT, SQUARED_WEIGHT} & source_plans[0].columns.keys())


class _RunReader:
    """Reads a log's sources as sorted runs, as many times as it is asked to."""

    def __init__(self, source_plans: Sequence[SourcePlan], keys: Sequence[str]) -> None:
        self.slices = SliceEncoder(keys)
        self._readers = [create_reader(plan) for plan in source_plans]

    def read_runs(self, wanted: range) -> list[SortedRun]:
        """A run for each batch, with the rows of the wanted slices."""

        def add_runs(runs: list[SortedRun], read_batches: ReadJob) -> None:
            runs.extend(sort_batch(batch, self.slices, wanted, sizes_only=False) for batch in read_batches())

        last_reader = self._readers[-1]
        by_worker = run_on_all_cores(self._iter_jobs(), list, add_runs, "Ranking", lambda: last_reader.fraction_done)
        return [run for runs in by_worker for run in runs]

    def count_slice_rows(self) -> Array:
        """How many rows each slice has to rank. No scores are kept."""

        def add_sizes(sizes: _SliceSizes, read_batches: ReadJob) -> None:
            runs = [sort_batch(batch, self.slices, _ALL_SLICES, sizes_only=True) for batch in read_batches()]
            sizes.add(_count_slice_rows(runs, self.slices))

        by_worker = run_on_all_cores(self._iter_jobs(), _SliceSizes, add_sizes, "Ranking")
        total = np.zeros(self.slices.num_slices, np.int64)
        for sizes in by_worker:
            total[: len(sizes.rows)] += sizes.rows
        return total

    def _iter_jobs(self) -> Iterator[ReadJob]:
        for reader in self._readers:
            yield from reader.iter_jobs()


@dataclass
class _SliceSizes:
    """A running count of each slice's rows, by its code."""

    rows: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def add(self, rows: Array) -> None:
        """Add counts that have at least as many slices as were seen before. Their array is taken over."""
        rows[: len(self.rows)] += self.rows
        self.rows = rows


def _count_slice_rows(runs: Sequence[SortedRun], slices: SliceEncoder) -> Array:
    sizes = np.zeros(slices.num_slices, np.int64)
    for run in runs:
        np.add.at(sizes, run.groups >> 1, np.diff(run.starts).astype(np.int64))
    return sizes


def _split_slices(sizes: Array, target_rows: int) -> list[range]:
    """Ranges of slices with about `target_rows` rows each. A slice of that many is a range of its own."""
    range_indices = np.cumsum(sizes) // target_rows
    large = np.flatnonzero(sizes >= target_rows)
    bounds = np.unique(np.concatenate([find_run_starts(range_indices), large, large + 1, [len(sizes)]])).tolist()
    return [range(start, end) for start, end in pairwise(bounds) if sizes[start:end].any()]


@dataclass
class _BufferedReducer:
    """One worker's results, and the threshold counts that wait to be reduced."""

    reducer: ThresholdReducer
    pending: list[dict[str, Array]] = field(default_factory=list)
    results: list[pl.DataFrame] = field(default_factory=list)

    def add(self, threshold_counts: dict[str, Array]) -> None:
        self.pending.append(threshold_counts)
        if sum(len(counts[SLICE_CODE]) for counts in self.pending) >= _MIN_ROWS_TO_REDUCE:
            self.flush()

    def flush(self) -> None:
        if not self.pending:
            return
        columns = {name: np.concatenate([counts[name] for counts in self.pending]) for name in self.pending[0]}
        self.results.append(collect(self.reducer(from_frame(pl.DataFrame(columns)), [SLICE_CODE])))
        self.pending = []


def _rank_runs(
    runs: Sequence[SortedRun], slices: SliceEncoder, reducer: ThresholdReducer, every_score: bool
) -> list[pl.DataFrame]:
    """Rank the slices in the runs, a block at a time on each core."""
    blocks = _split_slices(_count_slice_rows(runs, slices), BLOCK_ROWS)
    block_groups = np.array([[2 * block.start, 2 * block.stop] for block in blocks], np.uint32)
    group_bounds = np.array([run.groups.searchsorted(block_groups) for run in runs], np.int32)
    group_bounds = group_bounds.reshape(len(runs), len(blocks), 2)

    def rank_block(worker: _BufferedReducer, index: int) -> None:
        worker.add(count_block_thresholds(runs, group_bounds[:, index], blocks[index], every_score))

    workers = run_on_all_cores(range(len(blocks)), lambda: _BufferedReducer(reducer), rank_block, "Ranking")
    for worker in workers:
        worker.flush()
    return [frame for worker in workers for frame in worker.results]
