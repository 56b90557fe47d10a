"""Exact ranking, for ROC AUC and its like. It sorts rows by score, so it needs the log and not only its tally."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import polars as pl

from fourfold.binding.labels import ClassMapping
from fourfold.binding.resolver import ColumnResolver
from fourfold.counts.tally import Counts
from fourfold.engines.base import Engine, ThresholdReducer
from fourfold.engines.kernel_dispatch import suits_kernel, try_kernel
from fourfold.engines.normalize import name_key_bins, normalize_key_types
from fourfold.engines.plan import ScanPlan
from fourfold.engines.ranking_memory import can_rank_slice
from fourfold.engines.registry import choose_engine_class, create_engine, create_spilling_engine
from fourfold.engines.scan_error import SCAN_ERRORS, skip_damaged_files
from fourfold.engines.source_plan import SourcePlan
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import ACTUAL, LABEL, ROWS, SCORE, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.ranking import (
    NEGATIVE_COST,
    NEGATIVE_SQUARES,
    POSITIVE_COST,
    POSITIVE_SQUARES,
    ROW_COST,
    UNLABELLED_WEIGHT,
    ThresholdDetail,
    count_at_thresholds,
)
from fourfold.front_end import format_option
from fourfold.ir.expressions import Column, Expr, column, literal, when
from fourfold.ir.queries import Frame, Query, union
from fourfold.ir.to_polars import DTYPES, cols, from_frame, to_lazy_frame
from fourfold.phrases import summarize_error
from fourfold.progress import report_progress

# A rough peak of memory. Polars holds all the rows of a pass at once.
_POLARS_BYTES_PER_ROW = 200

# Gives ROW_COST on one source, from a row's ACTUAL and its weight.
CostBinder = Callable[[ColumnResolver, Expr, Expr], Expr]


@dataclass(frozen=True)
class RankingSpec:
    """What to rank, and what to compute from the ranking.

    Attributes:
        score: The score's column, or its `name=SQL`.
        class_mapping: Which labels are positive and which negative.
        reducer: What to compute from each slice's threshold counts.
        detail: At which scores that needs the counts.
        as_thresholds: Whether the scores will serve as thresholds.
        with_unlabelled: Whether to rank the unlabelled rows too, as `count_at_thresholds` describes.
        tags: In a multilabel task, the tags whose scores are ranked together, in place of `score`.
        bind_cost: What each row costs, if the counts are to have the costs at each score.
    """

    score: str
    class_mapping: ClassMapping
    reducer: ThresholdReducer
    detail: ThresholdDetail = ThresholdDetail.AT_POSITIVES
    as_thresholds: bool = False
    with_unlabelled: bool = False
    tags: tuple[str, ...] = ()
    bind_cost: CostBinder | None = None


class _SliceSize(NamedTuple):
    rows: int
    positives: int


def rank_scores(plan: ScanPlan, tally: Counts, ranking: RankingSpec, keys: tuple[str, ...]) -> pl.DataFrame:
    """Rank the log's rows in each slice of `keys`. The log's tally gives the slices' sizes, to choose a method by."""
    report_progress("Ranking")
    try:
        result = normalize_key_types(_rank_within_memory(plan, tally, ranking, keys), keys)
    except SCAN_ERRORS as error:
        if skip_damaged_files(plan.log, error):
            raise FourfoldError("A file's scores are damaged, though its counts are not. Remove it.") from error
        raise FourfoldError(
            f"The scores could not be ranked: {summarize_error(error)}. Try more {format_option('memory')}."
        ) from error
    return name_key_bins(result, [key for key in plan.spec.keys if key.name in keys])


def _rank_within_memory(plan: ScanPlan, tally: Counts, ranking: RankingSpec, keys: Sequence[str]) -> pl.DataFrame:
    """Rank by the fastest method that fits in memory: the kernel, Polars in passes, or a sort that spills to disk."""
    log = plan.log
    source_plans = _plan_sources(plan, ranking, keys)
    score_types = {source_plan.types[SCORE] for source_plan in source_plans}
    if len(score_types) > 1:
        if "float32" in score_types and ranking.as_thresholds:
            return _rank_mixed_float_types(plan, source_plans, ranking, keys)
        source_plans = [widen_score(source_plan, SCORE) for source_plan in source_plans]

    engine_class = choose_engine_class(log)
    if not engine_class.spills_to_disk:
        memory = log.settings.memory_limit
        largest = measure_largest_slice(tally, ranking.class_mapping, keys)
        if ranking.tags:  # Each row is ranked once for each tag, and any of those may be a positive.
            largest = _SliceSize(largest.rows * len(ranking.tags), largest.rows * len(ranking.tags))
        result = _rank_in_kernel(source_plans, ranking, keys, largest, memory) if engine_class.uses_kernel else None
        if result is not None:
            return result
        if largest.rows * _POLARS_BYTES_PER_ROW < memory:
            passes = math.ceil(2 * tally.rows * max(len(ranking.tags), 1) * _POLARS_BYTES_PER_ROW / memory)
            with create_engine(log) as engine:
                return _rank_in_passes(engine, source_plans, ranking, keys, passes)

    with create_spilling_engine(log) as engine:
        return engine.run(_build_ranking_query(read_scored_rows(engine, source_plans, keys), ranking, keys))


def _rank_in_kernel(
    source_plans: Sequence[SourcePlan], ranking: RankingSpec, keys: Sequence[str], largest: _SliceSize, memory: int
) -> pl.DataFrame | None:
    """Return None where the kernel cannot."""
    reducer, detail = ranking.reducer, ranking.detail
    if ranking.bind_cost:
        if SQUARED_WEIGHT in source_plans[0].columns or ranking.with_unlabelled:
            return None
        source_plans = [_carry_cost_as_squares(source_plan) for source_plan in source_plans]
        reducer = partial(_read_squares_as_costs, ranking.reducer)
    if ranking.with_unlabelled:
        if SQUARED_WEIGHT in source_plans[0].columns:
            return None
        source_plans = [_carry_unlabelled_as_squares(source_plan) for source_plan in source_plans]
        assert detail >= ThresholdDetail.AT_CORNERS, "every row must be in the counts"
        reducer = partial(_read_squares_as_unlabelled, ranking.reducer)
    fits = can_rank_slice(source_plans[0], detail, largest.rows, largest.positives, memory)
    if not fits or not suits_kernel(source_plans):
        return None
    from fourfold.engines.kernel.ranking import rank_in_kernel

    return try_kernel(lambda: rank_in_kernel(source_plans, keys, reducer, detail, memory))


def _get_weight(source_plan: SourcePlan) -> Expr:
    weight = source_plan.weight
    return (literal(1.0) if weight is None else weight).cast("float64")


def _carry_cost_as_squares(source_plan: SourcePlan) -> SourcePlan:
    """The kernel sums two amounts, and the second may be anything."""
    amounts = {WEIGHT: _get_weight(source_plan), SQUARED_WEIGHT: source_plan.columns[ROW_COST]}
    return source_plan.select(source_plan.columns.keys() - {ROW_COST}).with_columns(amounts)


def _read_squares_as_costs(reducer: ThresholdReducer, threshold_counts: Query, keys: Sequence[str]) -> Query:
    kept = [name for name in threshold_counts.names if name not in (POSITIVE_SQUARES, NEGATIVE_SQUARES)]
    costs = {POSITIVE_COST: column(POSITIVE_SQUARES), NEGATIVE_COST: column(NEGATIVE_SQUARES)}
    return reducer(threshold_counts.select(kept, costs), keys)


def _carry_unlabelled_as_squares(source_plan: SourcePlan) -> SourcePlan:
    """The kernel knows two classes and two amounts. An unlabelled row becomes a negative that has only the second."""
    actual = source_plan.columns[ACTUAL]
    weight = _get_weight(source_plan)
    is_labelled = actual.is_not_null()
    amounts = {WEIGHT: when(is_labelled, weight, 0.0), SQUARED_WEIGHT: when(is_labelled, 0.0, weight)}
    return source_plan.with_columns({ACTUAL: actual.coalesce(False), **amounts})


def _read_squares_as_unlabelled(reducer: ThresholdReducer, threshold_counts: Query, keys: Sequence[str]) -> Query:
    kept = [name for name in threshold_counts.names if name not in (POSITIVE_SQUARES, NEGATIVE_SQUARES)]
    return reducer(threshold_counts.select(kept, {UNLABELLED_WEIGHT: column(NEGATIVE_SQUARES)}), keys)


def widen_score(source_plan: SourcePlan, name: str) -> SourcePlan:
    """Cast a score to float64, to rank it beside scores of another type."""
    widened = source_plan.with_columns({name: source_plan.columns[name].cast("float64")})
    return replace(widened, types={**source_plan.types, name: "float64"})


def _plan_sources(plan: ScanPlan, ranking: RankingSpec, keys: Sequence[str]) -> list[SourcePlan]:
    """Each source's keys, ACTUAL, SCORE and amounts."""
    source_plans = []
    for source, tag in product(plan.log.sources, ranking.tags or [None]):
        if tag is None:
            source_plan = plan.plan_ranking(source, ranking.score)
            actual = ranking.class_mapping.binarize(source_plan.format_class(LABEL))
        else:
            source_plan = plan.plan_tag_ranking(source, tag)
            actual = source_plan.columns[LABEL]
        added = {ACTUAL: actual}
        if ranking.bind_cost:
            added[ROW_COST] = ranking.bind_cost(ColumnResolver(plan.log, source), actual, _get_weight(source_plan))
        source_plans.append(source_plan.with_columns(added).select({*keys, *added, SCORE, *plan.amounts}))
    return source_plans


def measure_largest_slice(tally: Counts, class_mapping: ClassMapping, keys: Sequence[str]) -> _SliceSize:
    """The most rows, and the most positives, that any slice has."""
    is_positive = pl.col(LABEL).is_in(class_mapping.positive)
    sums = [pl.col(ROWS).sum(), pl.col(ROWS).filter(is_positive).sum().alias("ff_positives")]
    cells = tally.get_table("cells", keys)
    sizes = cells.group_by(cols(keys)).agg(sums) if keys else cells.select(sums)
    rows, positives = sizes.select(ROWS, "ff_positives").max().row(0)
    return _SliceSize(rows or 0, positives or 0)


def read_scored_rows(engine: Engine, source_plans: Sequence[SourcePlan], keys: Sequence[str]) -> Query:
    """The rows of all the sources as one query, each with its repeat count as ROWS. Those of count 0 are left out."""
    queries: list[Query] = []
    if len(source_plans) > 1:
        # A key that is UInt64 everywhere needs no cast, and may not fit an Int64.
        keys = [key for key in keys if not all(_is_uint64(source_plan, key) for source_plan in source_plans)]
        source_plans = [_cast_keys(source_plan, keys) for source_plan in source_plans]
    for source_plan in source_plans:
        rows = engine.read_rows(source_plan)
        if ROWS in source_plan.columns:
            queries.append(rows.where(column(ROWS) > 0).select(rows.names))
        else:
            queries.append(rows.add({ROWS: literal(1)}))
    return union(queries)


def _is_uint64(source_plan: SourcePlan, key: str) -> bool:
    expr = source_plan.columns[key]
    return isinstance(expr, Column) and source_plan.source.columns[expr.name].dtype == pl.UInt64


def _cast_keys(source_plan: SourcePlan, keys: Sequence[str]) -> SourcePlan:
    """Cast keys to their full types, since a union needs the same ones and files may store narrower integers."""
    casts = {key: source_plan.columns[key].cast(dtype) for key in keys if (dtype := source_plan.types[key]) in DTYPES}
    return source_plan.with_columns(casts)


def _build_ranking_query(rows: Query, ranking: RankingSpec, keys: Sequence[str]) -> Query:
    return ranking.reducer(count_at_thresholds(rows, keys, with_unlabelled=ranking.with_unlabelled), keys)


def _rank_in_passes(
    engine: Engine, source_plans: Sequence[SourcePlan], ranking: RankingSpec, keys: Sequence[str], passes: int
) -> pl.DataFrame:
    """Polars sorts in memory, so each pass reads the log again and ranks only some of the slices."""
    rows = to_lazy_frame(read_scored_rows(engine, source_plans, keys))
    if passes <= 1 or not keys:
        return engine.run(_build_ranking_query(Frame(rows), ranking, keys))
    pass_index = pl.struct(cols(keys)).hash() % passes
    return pl.concat(
        engine.run(_build_ranking_query(Frame(rows.filter(pass_index == index)), ranking, keys))
        for index in range(passes)
    )


def _rank_mixed_float_types(
    plan: ScanPlan, source_plans: Sequence[SourcePlan], ranking: RankingSpec, keys: Sequence[str]
) -> pl.DataFrame:
    """Rank float32 scores beside wider ones, so that the counts at each threshold are those that `evaluate` gives."""
    tables = []
    amounts = (*plan.amounts, ROW_COST) if ranking.bind_cost else plan.amounts
    with create_engine(plan.log) as engine:
        for source_plan in source_plans:
            by_score = engine.read_rows(source_plan).group([*keys, ACTUAL, SCORE], source_plan.build_sums(amounts))
            table = normalize_key_types(engine.run(by_score), keys)
            if source_plan.types[SCORE] == "float32":
                scores = _to_highest_threshold_met(table[SCORE])
            else:
                scores = table[SCORE].cast(pl.Float64)
            tables.append(table.with_columns(scores).filter(pl.col(ROWS) > 0))
    rows = from_frame(pl.concat(tables, how="vertical_relaxed"))
    return to_lazy_frame(_build_ranking_query(rows, ranking, keys)).collect()


def _to_highest_threshold_met(scores: pl.Series) -> pl.Series:
    """For each float32 score, the highest float64 that rounds to it. A threshold is rounded before it is compared."""
    import numpy as np

    values = scores.to_numpy()
    with np.errstate(all="ignore"):
        midpoints = (values.astype(float) + np.nextafter(values, np.inf).astype(float)) / 2
        highest = np.where(midpoints.astype(np.float32) == values, midpoints, np.nextafter(midpoints, -np.inf))
    return pl.Series(scores.name, highest, nan_to_null=True)
