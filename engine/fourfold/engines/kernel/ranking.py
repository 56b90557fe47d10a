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
from fourfold.engines.ranking_memory import estimate_ranking_bytes
from fourfold.engines.source_plan import SourcePlan
from fourfold.formulas.columns import SCORE, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.paired_intervals import (
    BASELINE_SCORE,
    NEGATIVE_MOMENTS,
    POSITIVE_MOMENTS,
    PRECISION_CHANGE_VARIANCE,
    needs_corners,
    needs_precision_influence,
    reduce_paired_ranking,
)
from fourfold.formulas.precision_intervals import NEGATIVE_INFLUENCE, POSITIVE_INFLUENCE, add_precision_influence
from fourfold.formulas.ranking import NEGATIVE_SQUARES, POSITIVE_SQUARES, THRESHOLD_COUNTS, ThresholdDetail
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, from_frame

# Slices are ranked in blocks of about this many thresholds, which repay a Polars query and take little memory.
BLOCK_THRESHOLDS = 1 << 17
# And of about this many rows at most, so that both cores have work.
_BLOCK_ROWS = 1 << 20
# NumPy's vectorized sort beats the radix sort on a group of this many rows, where no weights must follow the scores.
NUMPY_SORT_ROWS = 1 << 17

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
    plans: Sequence[SourcePlan], keys: Sequence[str], metric_spec: MetricSpec, memory: int
) -> pl.DataFrame | None:
    """`compute_paired_ranking`, for rows that also have a BASELINE_SCORE."""
    with_influence = needs_precision_influence(metric_spec)
    detail = ThresholdDetail.AT_CORNERS if needs_corners(metric_spec) else ThresholdDetail.AT_POSITIVES

    def rank_block(block: GroupedRows) -> Query:
        differences, above_in_baseline = np.zeros((2, len(block.columns[SCORE])))
        influences = np.zeros_like(differences) if with_influence else None
        candidate = _count_thresholds(block, SCORE, detail, differences, influences)
        if influences is not None:
            influences *= -1  # The baseline's are added next, and the sign of the difference does not matter.
        baseline = _count_thresholds(block, BASELINE_SCORE, detail, above_in_baseline, influences)
        differences -= above_in_baseline
        moments = _sum_moments(block, differences, influences)
        return reduce_paired_ranking(metric_spec, candidate, baseline, moments, [_SLICE])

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


def _sort_groups(block: GroupedRows, scores: Array, *, with_order: bool) -> Array | None:
    """Sort each group in place. With `with_order`, return where each row came from."""
    if with_order:
        return rank_loops.sort_groups(scores, block.starts, block.ends, True)
    is_large = block.ends - block.starts >= NUMPY_SORT_ROWS
    for start, end in zip(block.starts[is_large], block.ends[is_large], strict=True):
        scores[start:end].sort()
    return rank_loops.sort_groups(scores, block.starts, np.where(is_large, block.starts, block.ends), False)


def _count_thresholds(
    block: GroupedRows,
    score: str,
    detail: ThresholdDetail,
    others_above: Array | None = None,
    influences: Array | None = None,
) -> Query:
    """Sort a block by one of its scores, in place, and merge its groups.

    `others_above` gets for each row, in the order before the sort, the weight of the other class with a higher score.
    To `influences` is added each row's influence on average precision. That needs `others_above`, and AT_CORNERS.
    """
    scores = block.columns[score]
    weights, squares = block.columns.get(WEIGHT), block.columns.get(SQUARED_WEIGHT)
    order = _sort_groups(block, scores, with_order=weights is not None or others_above is not None)
    if order is not None:
        weights, squares = (None if amounts is None else amounts.take(order) for amounts in (weights, squares))
    slices, thresholds, counts = rank_loops.count_thresholds(
        scores, weights, squares, block.starts, block.ends, detail, order, others_above
    )
    slices += block.slices.start
    frame = pl.DataFrame({_SLICE: slices, SCORE: thresholds, **dict(zip(_COUNT_NAMES, counts, strict=False))})
    threshold_counts = from_frame(frame.set_sorted(_SLICE))
    if influences is not None:
        assert order is not None
        row_counts = counts[:2]
        if weights is not None:  # Squared weights of 1 count the rows at the same thresholds.
            ones = np.ones_like(weights)
            *_, recounted = rank_loops.count_thresholds(
                scores, weights, ones, block.starts, block.ends, detail, None, None
            )
            row_counts = recounted[-2:]
        _add_influences(influences, block, threshold_counts, row_counts, order)
    return threshold_counts


def _add_influences(
    influences: Array, block: GroupedRows, threshold_counts: Query, row_counts: Array, order: Array
) -> None:
    """Spread each threshold's influence over its rows. `row_counts` has how many positives it has, and negatives."""
    by_class = (POSITIVE_INFLUENCE.name, NEGATIVE_INFLUENCE.name)
    table = collect(add_precision_influence(threshold_counts, [_SLICE]).select(by_class)).fill_null(0.0)
    for first_group, name, counts in zip((1, 0), by_class, row_counts, strict=True):
        ends = block.ends[first_group::2]
        sizes = ends - block.starts[first_group::2]
        # Thresholds run from a slice's highest score down, and its sorted rows from the lowest up.
        places = np.repeat(ends - 1 + sizes.cumsum() - sizes, sizes)
        places -= np.arange(len(places))
        influences[order[places]] += np.repeat(table[name].to_numpy(), counts.astype(np.int64))


def _sum_moments(block: GroupedRows, differences: Array, influences: Array | None) -> Query:
    """Each slice's `PlacementMoments`, from each row's difference in the weight of the other class above it.

    Each row's difference in `influences`, if there are any, gives PRECISION_CHANGE_VARIANCE.
    """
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
    if influences is not None:
        by_group = rank_loops.sum_moments(influences, weights, squares, block.starts, block.ends)[:, -1]
        columns[PRECISION_CHANGE_VARIANCE] = by_group[::2] + by_group[1::2]
    return from_frame(pl.DataFrame(columns, nan_to_null=True).filter(sizes[::2] + sizes[1::2] > 0))
