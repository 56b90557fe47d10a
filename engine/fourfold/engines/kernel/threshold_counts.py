"""The cumulative table of a block of slices, by sorting each class and searching one in the other."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold.engines.kernel.dict_column import Array
from fourfold.engines.kernel.sorted_runs import Run, run_starts
from fourfold.formulas import columns as n
from fourfold.formulas.ranking import NEGATIVE_SQUARES, POSITIVE_SQUARES, STEPS

NUMBER = "ff_number"  # The slice's.


class _Side:
    """One class's rows in order of key, and their running weights."""

    def __init__(self, keys: Array, amounts: Sequence[Array], *, has_slices: bool) -> None:
        order = np.argsort(keys) if amounts else None
        self.keys = np.sort(keys) if order is None else keys.take(order)
        self._sums = []
        for amount in amounts:
            # The sum starts afresh in each slice, so that a light one keeps its digits after a heavy one.
            rows = pl.DataFrame({"weight": amount[order], "slice": self.keys >> 32 if has_slices else 0})
            through = pl.col("weight").cum_sum()
            sums = rows.select(before=through.shift(1, fill_value=0.0).over("slice"), through=through.over("slice"))
            self._sums.append([np.append(column.to_numpy(), 0.0) for column in sums])

    def between(self, first: Array, last: Array, amount: int = 0) -> Array:
        """The weight of the rows from `first` up to `last`, which lie in one slice."""
        if not self._sums:
            return np.subtract(last, first, dtype=float)
        before, through = self._sums[amount]
        return np.where(last > first, through[last - 1] - before[first], 0.0)


def steps_of_block(runs: Sequence[Run], cuts: Array, block: range, every_score: bool) -> dict[str, Array]:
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
    positives, negatives = (
        _Side(keys[mask], [c[mask] for c in columns[1:]], has_slices=len(block) > 1)
        for mask in (is_positive, ~is_positive)
    )
    at = np.sort(keys) if every_score else positives.keys
    at = at[run_starts(at)]
    steps = {NUMBER: np.full(len(at), block.start) if distinct is None else at >> 32}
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
            start, end = bounds[steps[NUMBER] - block.start], bounds[steps[NUMBER] - block.start + 1]
        steps[own.value], steps[above.value] = side.between(first, last), side.between(first, end)
        steps[whole.value] = side.between(start, end)
        if len(columns) > 2:
            steps[squares] = side.between(first, last, 1)
    return steps
