"""Exact ranking without sorting the whole log.

Each row group is put in order of slice and class as it is read, which leaves only the scores in memory. Each slice is
then gathered and sorted on its own, in cache, and its positives are located among its negatives by binary search.
"""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.counting.engine import FromSteps
from fourfold.counting.kernel.coded import Array, Coded, Combinations, from_arrow, passing
from fourfold.counting.kernel.readers import Task, reader_of
from fourfold.counting.kernel.units import UNIT_ROWS, Unit
from fourfold.counting.kernel.vocabulary import Vocabulary
from fourfold.counting.kernel.workers import in_parallel
from fourfold.counting.plan import Rows
from fourfold.counting.scan import plain_keys
from fourfold.formulas import names as n
from fourfold.formulas.ranking import NEGATIVE_SQUARES, POSITIVE_SQUARES, STEPS
from fourfold.formulas.to_polars import collect, table

_NUMBER = "ff_number"
_PLACE_BITS = (UNIT_ROWS - 1).bit_length()
# A slice of this many rows is a block of its own; smaller ones share blocks.
BLOCK_ROWS = 1 << 14
_BATCH_STEPS = 1 << 18


class _Run(NamedTuple):
    """A unit's rows in order of group, where a group is twice the slice's number, plus one for positives."""

    groups: Array
    starts: Array
    columns: list[Array]  # The scores, then any weights and squared weights.


class _Slices:
    """Numbers the slices, for all the workers alike."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys, self._lock = keys, threading.Lock()
        self.vocabulary: Vocabulary | None = None

    def groups(self, columns: Sequence[Coded], rows: int) -> Array:
        """From the keys, ACTUAL and the conditions: each row's group, plus one; 0 for a row that is left out."""
        split, groups = len(self.keys), np.zeros(rows, np.uint32)
        actual = columns[split]
        kept = passing([actual._replace(values=actual.values.is_not_null()), *columns[split + 1 :]], rows)
        if kept is not None:
            columns, rows = [column.take(kept) for column in columns[: split + 1]], len(kept)
        if rows:
            keys = [column.series(rows).alias(f"k{index}") for index, column in enumerate(columns[:split])]
            frame = pl.DataFrame(keys or [pl.zeros(rows, pl.Int8, eager=True)])
            frame = plain_keys(frame, frame.columns)
            values = frame.to_struct() if frame.width > 1 else frame.to_series()
            with self._lock:
                self.vocabulary = Vocabulary(values) if self.vocabulary is None else self.vocabulary
                numbers = self.vocabulary.numbers(values)
            groups[slice(None) if kept is None else kept] = 2 * numbers + columns[split].series(rows).to_numpy() + 1
        return groups

    def frame(self, numbers: pl.Series) -> pl.DataFrame:
        assert self.vocabulary is not None
        values = self.vocabulary.values.gather(numbers)
        frame = values.struct.unnest() if len(self.keys) > 1 else values.to_frame()
        return frame.rename(dict(zip(frame.columns, self.keys, strict=False)))


def _run(unit: Unit, slices: _Slices, wanted: range, *, sizes_only: bool) -> _Run:
    scores = unit.series(n.SCORE)
    amounts = [unit.amount(name) for name in (n.WEIGHT if n.WEIGHT in unit.rows.columns else n.ROWS, n.SQUARES)]
    columns = [*map(unit.coded, (*slices.keys, n.ACTUAL)), *unit.conditions()]
    if scores.has_nulls():
        columns.append(from_arrow(scores.is_not_null().to_arrow()))
    if n.ROWS in unit.rows.columns:
        columns.append(from_arrow((unit.series(n.ROWS) > 0).to_arrow()))

    def narrowed(groups: Array) -> Array:
        return np.where((groups > 2 * wanted.start) & (groups <= 2 * wanted.stop), groups, np.uint32(0))

    if (combinations := Combinations.of(columns, unit.size)) is not None:
        numbers = combinations.numbers()
        present = np.flatnonzero(np.bincount(numbers))
        lookup = np.zeros(combinations.size, np.uint32)
        lookup[present] = narrowed(slices.groups(combinations.columns(columns, present), len(present)))
        groups, highest = lookup.take(numbers), int(lookup.max())
    else:
        groups = narrowed(slices.groups(columns, unit.size))
        highest = int(groups.max())
    # Sorting the group and the row's place as one integer is several times faster than an argsort.
    keyed = groups.astype(np.uint32 if highest < 1 << (32 - _PLACE_BITS) else np.uint64, copy=False)
    keyed <<= _PLACE_BITS
    keyed |= np.arange(unit.size, dtype=keyed.dtype)
    keyed.sort()
    keyed = keyed[keyed.searchsorted(keyed.dtype.type(UNIT_ROWS)) :]
    ordered = keyed >> _PLACE_BITS
    starts = _run_starts(ordered)
    places = (keyed & (UNIT_ROWS - 1)).astype(np.intp)
    held = [scores.fill_null(0).to_numpy(), *(amount for amount in amounts if amount is not None)]
    taken = [] if sizes_only else [values.take(places) for values in held]
    return _Run((ordered[starts] - 1).astype(np.uint32), np.append(starts, len(keyed)).astype(np.int32), taken)


def _run_starts(ordered: Array) -> Array:
    return np.flatnonzero(np.concatenate([np.ones(min(len(ordered), 1), bool), ordered[1:] != ordered[:-1]]))


class _Side:
    """One class's rows in order of key, and the weight before each."""

    def __init__(self, keys: Array, amounts: Sequence[Array]) -> None:
        order = np.argsort(keys) if amounts else None
        self.keys = np.sort(keys) if order is None else keys.take(order)
        self._before = [np.concatenate([[0.0], np.cumsum(amount[order])]) for amount in amounts]

    def between(self, first: Array, last: Array, amount: int = 0) -> Array:
        weights: Array = self._before[amount][last] - self._before[amount][first] if self._before else last - first
        return weights.astype(float, copy=False)


def _steps(runs: Sequence[_Run], cuts: Array, block: range, every_score: bool) -> dict[str, Array]:
    """The steps of a block of slices. `cuts` says which of each run's groups are the block's."""
    held = [(run, first, last) for run, (first, last) in zip(runs, cuts.tolist(), strict=True) if last > first]
    columns = [
        np.concatenate([run.columns[index][run.starts[first] : run.starts[last]] for run, first, last in held])
        for index in range(len(runs[0].columns))
    ]
    sizes = np.concatenate([run.starts[first + 1 : last + 1] - run.starts[first:last] for run, first, last in held])
    groups = np.concatenate([run.groups[first:last] for run, first, last in held])
    is_positive, keys, distinct = np.repeat((groups & 1).astype(bool), sizes), columns[0], None
    if len(block) > 1:  # A key then holds the slice, and the score's rank among the block's.
        distinct, ranks = np.unique(keys, return_inverse=True)
        keys = np.repeat((groups >> 1).astype(np.int64) << 32, sizes) | ranks
    positives, negatives = (_Side(keys[mask], [c[mask] for c in columns[1:]]) for mask in (is_positive, ~is_positive))
    at = np.sort(keys) if every_score else positives.keys
    at = at[_run_starts(at)]
    steps = {_NUMBER: np.full(len(at), block.start) if distinct is None else at >> 32}
    steps[n.SCORE] = at if distinct is None else distinct[at & 0xFFFFFFFF]
    s = STEPS
    for side, own, above, whole, squares in (
        (positives, s.positives, s.tp, s.all_positives, POSITIVE_SQUARES),
        (negatives, s.negatives, s.fp, s.all_negatives, NEGATIVE_SQUARES),
    ):
        first, last = side.keys.searchsorted(at, "left"), side.keys.searchsorted(at, "right")
        if distinct is None:
            start, end = np.zeros_like(first), np.full_like(first, len(side.keys))
        else:
            bounds = side.keys.searchsorted(np.arange(block.start, block.stop + 1) << 32)
            start, end = bounds[steps[_NUMBER] - block.start], bounds[steps[_NUMBER] - block.start + 1]
        steps[own.value], steps[above.value] = side.between(first, last), side.between(first, end)
        steps[whole.value] = side.between(start, end)
        if len(columns) > 2:
            steps[squares] = side.between(first, last, 1)
    return steps


def _ranges(sizes: Array, most: int, offset: int = 0) -> list[range]:
    """Runs of slices with about `most` rows between them. A slice of that many is a run of its own."""
    shares = np.cumsum(sizes) // most
    large = np.flatnonzero(sizes >= most)
    ends = np.unique(np.concatenate([_run_starts(shares), large, large + 1, [len(sizes)]])).tolist()
    return [range(offset + a, offset + b) for a, b in pairwise(ends) if sizes[a:b].any()]


def _sizes(runs: Sequence[_Run], slices: _Slices) -> Array:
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
        if sum(len(held[_NUMBER]) for held in self.waiting) >= _BATCH_STEPS:
            self.finish()

    def finish(self) -> list[pl.DataFrame]:
        if self.waiting:
            steps = pl.DataFrame(
                {name: np.concatenate([held[name] for held in self.waiting]) for name in self.waiting[0]}
            )
            self.done.append(collect(self.from_steps(table(steps), [_NUMBER])))
            self.waiting = []
        return self.done


def rank_in_kernel(
    shards: Sequence[Rows], keys: Sequence[str], from_steps: FromSteps, every_score: bool, rows: int, memory: int
) -> pl.DataFrame | None:
    """None where no row has both a label and a score."""
    slices, readers = _Slices(keys), [reader_of(shard) for shard in shards]

    def tasks() -> Iterator[Task]:
        return (task for reader in readers for task in reader.tasks())

    def read(wanted: range) -> list[_Run]:
        def add(runs: list[_Run], task: Task) -> None:
            runs.extend(_run(unit, slices, wanted, sizes_only=False) for unit in task())

        return [
            run for runs in in_parallel(tasks(), list, add, "Ranking", lambda: readers[-1].share_done) for run in runs
        ]

    def count(sizes: list[Array], task: Task) -> None:
        runs = [_run(unit, slices, everything, sizes_only=True) for unit in task()]
        more = _sizes(runs, slices)
        more[: len(sizes[0])] += sizes[0]
        sizes[0] = more

    def ranked(wanted: range) -> list[pl.DataFrame]:
        runs = read(wanted)
        blocks = _ranges(_sizes(runs, slices), BLOCK_ROWS)
        edges = np.array([[2 * block.start, 2 * block.stop] for block in blocks], np.uint32)
        cuts = np.stack([run.groups.searchsorted(edges).astype(np.int32) for run in runs] or [edges], axis=1)
        workers = in_parallel(
            enumerate(blocks),
            lambda: _Results(from_steps),
            lambda results, task: results.add(_steps(runs, cuts[task[0]], task[1], every_score)),
            "Ranking",
        )
        return [frame for results in workers for frame in results.finish()]

    everything = range(2**30)
    amounts = len({n.ROWS, n.WEIGHT, n.SQUARES} & shards[0].columns.keys())
    row_bytes = (4 if all(shard.kinds[n.SCORE] == "float32" for shard in shards) else 8) + 8 * amounts
    passes = [everything]
    if rows > (most := memory // 2 // row_bytes):
        counted = [sizes[0] for sizes in in_parallel(tasks(), lambda: [np.zeros(0, np.int64)], count, "Ranking")]
        passes = _ranges(sum(np.pad(sizes, (0, max(map(len, counted)) - len(sizes))) for sizes in counted), most)
    if not (frames := [frame for wanted in passes for frame in ranked(wanted)]):
        return None
    result = pl.concat(frames)
    return (result.hstack(slices.frame(result[_NUMBER])) if keys else result).drop(_NUMBER)
