"""Exact ranking without sorting the whole log.

The scores are put in order of slice and class as they are read. Each group is then sorted by itself, in cache, and one
merge of a slice's two groups gives its threshold counts. Polars computes the metrics from those, a block at a time.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from fourfold.engines.base import ThresholdReducer
from fourfold.engines.kernel import rank_loops
from fourfold.engines.kernel.dictionary import Array
from fourfold.engines.kernel.scattering import (
    GroupedRows,
    choose_column_types,
    keep_labelled_rows,
    measure_slices,
    read_grouped_rows,
)
from fourfold.engines.kernel.workers import run_on_all_cores
from fourfold.engines.plan import SourcePlan
from fourfold.engines.ranking_memory import estimate_ranking_bytes
from fourfold.formulas.columns import SCORE, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.paired_intervals import BASELINE_SCORE, NEGATIVE_MOMENTS, POSITIVE_MOMENTS, PairReducer
from fourfold.formulas.ranking import NEGATIVE_SQUARES, POSITIVE_SQUARES, THRESHOLD_COUNTS, ThresholdDetail
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, from_frame

# Slices are ranked in blocks of about this many thresholds, which repay a Polars query and take little memory.
BLOCK_THRESHOLDS = 1 << 17
# And of about this many rows at most, so that both cores have work.
_BLOCK_ROWS = 1 << 20

_SLICE = "ff_slice_number"
_COUNT_NAMES = (*(count.name for count in THRESHOLD_COUNTS), POSITIVE_SQUARES, NEGATIVE_SQUARES)


def rank_in_kernel(
    plans: Sequence[SourcePlan], keys: Sequence[str], reducer: ThresholdReducer, detail: ThresholdDetail, memory: int
) -> pl.DataFrame | None:
    """What `reducer` makes of each slice's threshold counts, or None where no row has a label."""

    def rank_block(block: GroupedRows) -> Query:
        return reducer(_count_thresholds(block, SCORE, detail), [_SLICE])

    return _rank_blocks(plans, keys, rank_block, detail, memory)


def rank_pairs_in_kernel(
    plans: Sequence[SourcePlan], keys: Sequence[str], reducer: PairReducer, memory: int
) -> pl.DataFrame | None:
    """The same for rows that also have a BASELINE_SCORE, with the moments of the difference in placement values."""

    def rank_block(block: GroupedRows) -> Query:
        differences, above_in_baseline = np.zeros((2, len(block.columns[SCORE])))
        candidate = _count_thresholds(block, SCORE, ThresholdDetail.AT_POSITIVES, differences)
        baseline = _count_thresholds(block, BASELINE_SCORE, ThresholdDetail.AT_POSITIVES, above_in_baseline)
        differences -= above_in_baseline
        return reducer(candidate, baseline, _sum_moments(block, differences), [_SLICE])

    return _rank_blocks(plans, keys, rank_block, ThresholdDetail.AT_CORNERS, memory)


def _rank_blocks(
    plans: Sequence[SourcePlan],
    keys: Sequence[str],
    rank_block: Callable[[GroupedRows], Query],
    detail: ThresholdDetail,
    memory: int,
) -> pl.DataFrame | None:
    """If the rows would take over half of `memory`, the log is read in passes, for some slices each."""
    plans = [keep_labelled_rows(plan) for plan in plans]
    slices = measure_slices(plans, keys)
    if slices is None:
        return None
    negatives, positives = slices.sizes.reshape(-1, 2).T
    rows = negatives + positives
    work = np.maximum(detail.estimate_thresholds(rows, positives) / BLOCK_THRESHOLDS, rows / _BLOCK_ROWS)
    row_bytes = sum(dtype.itemsize for dtype in choose_column_types(plans[0]).values())
    max_threads = memory / 2 / estimate_ranking_bytes(plans[0], detail, rows, positives).max()

    def rank_pass(wanted: range) -> list[pl.DataFrame]:
        grouped = read_grouped_rows(plans, keys, slices, wanted)

        def add_result(results: list[pl.DataFrame], block: range) -> None:
            results.append(collect(rank_block(grouped.select(block))))

        by_worker = run_on_all_cores(_split_slices(wanted, work), list, add_result, "Ranking", max_threads=max_threads)
        return [frame for results in by_worker for frame in results]

    passes = _split_slices(range(len(rows)), rows * row_bytes / (memory / 2))
    result = pl.concat([frame for wanted in passes for frame in rank_pass(wanted)])
    numbers = result[_SLICE].to_numpy()
    key_values = [key._replace(codes=key.codes[numbers]).decode() for key in slices.keys]
    return result.drop(_SLICE).hstack([values.alias(name) for name, values in zip(keys, key_values, strict=True)])


def _split_slices(slices: range, costs: Array) -> list[range]:
    """Cut slices into ranges that cost about 1 each. A slice that costs that much is a range of its own."""
    costs = costs[slices.start : slices.stop]
    large = np.flatnonzero(costs >= 1)
    crossings = np.flatnonzero(np.diff(costs.cumsum().astype(np.int64))) + 1
    bounds = sorted({0, len(costs), *crossings.tolist(), *large.tolist(), *(large + 1).tolist()})
    return [slices[start:end] for start, end in pairwise(bounds)]


def _count_thresholds(
    block: GroupedRows, score: str, detail: ThresholdDetail, others_above: Array | None = None
) -> Query:
    """Sort a block by one of its scores, in place, and merge its groups.

    `others_above` gets for each row, in the order before the sort, the weight of the other class with a higher score.
    """
    scores = block.columns[score]
    weights, squares = block.columns.get(WEIGHT), block.columns.get(SQUARED_WEIGHT)
    order = rank_loops.sort_groups(scores, block.starts, block.ends, weights is not None or others_above is not None)
    if order is not None:
        weights, squares = (None if amounts is None else amounts.take(order) for amounts in (weights, squares))
    slices, thresholds, counts = rank_loops.count_thresholds(
        scores, weights, squares, block.starts, block.ends, detail, order, others_above
    )
    slices += block.slices.start
    frame = pl.DataFrame({_SLICE: slices, SCORE: thresholds, **dict(zip(_COUNT_NAMES, counts, strict=False))})
    return from_frame(frame.set_sorted(_SLICE))


def _sum_moments(block: GroupedRows, differences: Array) -> Query:
    """Each slice's `PlacementMoments`, from each row's difference in the weight of the other class above it."""
    weights = block.columns.get(WEIGHT)
    squares = block.columns.get(SQUARED_WEIGHT, weights)
    moments = rank_loops.sum_moments(differences, weights, squares, block.starts, block.ends).T
    # A placement value is the share of the positives above a negative, or of the negatives not above a positive.
    other_weight = (moments[0].reshape(-1, 2)[:, ::-1] * [1, -1]).ravel()
    other_weight[other_weight == 0] = np.nan
    moments[2:] /= [other_weight, other_weight, other_weight**2]
    sizes = block.ends - block.starts
    columns = {_SLICE: np.arange(block.slices.start, block.slices.stop, dtype=np.uint32)}
    for first_group, names in enumerate((NEGATIVE_MOMENTS, POSITIVE_MOMENTS)):
        columns |= {name.name: moment[first_group::2] for name, moment in zip(names, moments, strict=True)}
    return from_frame(pl.DataFrame(columns, nan_to_null=True).filter(sizes[::2] + sizes[1::2] > 0))
