"""The threshold counts of a block of slices, by sorting each class's scores and searching one class in the other."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold.engines.kernel.dict_column import Array
from fourfold.engines.kernel.sorted_runs import SortedRun, find_run_starts
from fourfold.formulas.columns import SCORE
from fourfold.formulas.ranking import NEGATIVE_SQUARES, POSITIVE_SQUARES, THRESHOLD_COUNTS

SLICE_CODE = "ff_slice_code"

# Where a block has several slices, a row's sort key is its slice's code, followed by this many bits for its score's
# rank among the block's distinct scores. In a block of one slice, the sort key is the score.
_RANK_BITS = 32
_RANK_MASK = (1 << _RANK_BITS) - 1
# The order of a run's amounts.
_WEIGHT, _SQUARED_WEIGHT = 0, 1


class _SortedClass:
    """One class's rows in order of sort key, and their cumulative amounts."""

    def __init__(self, sort_keys: Array, amounts: Sequence[Array], *, has_slices: bool) -> None:
        order = np.argsort(sort_keys) if amounts else None
        self.sort_keys = np.sort(sort_keys) if order is None else sort_keys.take(order)
        self._cumulative = []
        for amount in amounts:
            # The sum starts afresh in each slice, so that a light one keeps its precision after a heavy one.
            rows = pl.DataFrame({"amount": amount[order], "slice": self.sort_keys >> _RANK_BITS if has_slices else 0})
            through = pl.col("amount").cum_sum()
            sums = rows.select(before=through.shift(1, fill_value=0.0).over("slice"), through=through.over("slice"))
            self._cumulative.append([np.append(column.to_numpy(), 0.0) for column in sums])

    def sum_between(self, start: Array, end: Array, amount: int = _WEIGHT) -> Array:
        """The total amount of the rows from each `start` up to its `end`, which lie in one slice."""
        if not self._cumulative:
            return np.subtract(end, start, dtype=float)
        before, through = self._cumulative[amount]
        return np.where(end > start, through[end - 1] - before[start], 0.0)


def count_block_thresholds(
    runs: Sequence[SortedRun], group_bounds: Array, block: range, every_score: bool
) -> dict[str, Array]:
    """The columns of `ThresholdCounts` for a block of slices, at every score or only at the positives' scores.

    `group_bounds` has, for each run, the start and the end of the block's part of `run.groups`.
    """
    groups, group_sizes, (scores, *amounts) = _gather_block(runs, group_bounds)
    is_positive = np.repeat((groups & 1).astype(bool), group_sizes)
    has_slices = len(block) > 1
    if has_slices:
        distinct_scores, ranks = np.unique(scores, return_inverse=True)
        sort_keys = np.repeat((groups >> 1).astype(np.int64) << _RANK_BITS, group_sizes) | ranks
    else:
        sort_keys = scores
    positives, negatives = (
        _SortedClass(sort_keys[mask], [amount[mask] for amount in amounts], has_slices=has_slices)
        for mask in (is_positive, ~is_positive)
    )

    thresholds = np.sort(sort_keys) if every_score else positives.sort_keys
    thresholds = thresholds[find_run_starts(thresholds)]
    if has_slices:
        result = {SLICE_CODE: thresholds >> _RANK_BITS, SCORE: distinct_scores[thresholds & _RANK_MASK]}
    else:
        result = {SLICE_CODE: np.full(len(thresholds), block.start), SCORE: thresholds}

    counts = THRESHOLD_COUNTS
    for rows, at_score, at_or_above, in_slice, squares in (
        (positives, counts.positives, counts.tp, counts.all_positives, POSITIVE_SQUARES),
        (negatives, counts.negatives, counts.fp, counts.all_negatives, NEGATIVE_SQUARES),
    ):
        ties_start = rows.sort_keys.searchsorted(thresholds, "left")
        ties_end = rows.sort_keys.searchsorted(thresholds, "right")
        slice_start, slice_end = _find_slice_bounds(rows.sort_keys, block, result[SLICE_CODE])
        result[at_score.name] = rows.sum_between(ties_start, ties_end)
        result[at_or_above.name] = rows.sum_between(ties_start, slice_end)
        result[in_slice.name] = rows.sum_between(slice_start, slice_end)
        if len(amounts) > _SQUARED_WEIGHT:
            result[squares] = rows.sum_between(ties_start, ties_end, _SQUARED_WEIGHT)
    return result


def _gather_block(runs: Sequence[SortedRun], group_bounds: Array) -> tuple[Array, Array, list[Array]]:
    """Concatenate a block's part of each run: its groups, their sizes, and its columns."""
    parts = [(run, first, end) for run, (first, end) in zip(runs, group_bounds.tolist(), strict=True) if end > first]
    groups = np.concatenate([run.groups[first:end] for run, first, end in parts])
    sizes = np.concatenate([run.starts[first + 1 : end + 1] - run.starts[first:end] for run, first, end in parts])
    columns = [
        np.concatenate([run.columns[index][run.starts[first] : run.starts[end]] for run, first, end in parts])
        for index in range(len(runs[0].columns))
    ]
    return groups, sizes, columns


def _find_slice_bounds(sort_keys: Array, block: range, slice_codes: Array) -> tuple[Array, Array]:
    """Where the rows of each of these slices start and end among a class's sort keys."""
    if len(block) == 1:
        return np.zeros(len(slice_codes), np.intp), np.full(len(slice_codes), len(sort_keys), np.intp)
    bounds = sort_keys.searchsorted(np.arange(block.start, block.stop + 1) << _RANK_BITS)
    offsets = slice_codes - block.start
    return bounds[offsets], bounds[offsets + 1]
