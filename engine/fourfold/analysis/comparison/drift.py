"""How far each candidate's scores are from the baseline's, over all rows that have a score.

Scores are always taken from the bins of the fixed grid, so a log, its tally and its store give the same distance. In a
table of changes a distance is the CHANGE. Neither side has a value of its own.
"""

from collections.abc import Collection, Sequence
from datetime import date

import polars as pl

from fourfold.analysis.comparison.arms import BASELINE_ARM, assign_to_arm, split_arms
from fourfold.analysis.comparison.estimates import (
    BASELINE_SIZE,
    BASELINE_VALUE,
    CHANGE,
    CHANGE_MARGIN_HIGH,
    CHANGE_MARGIN_LOW,
    METRIC,
    VALUE,
    name_baseline_column,
)
from fourfold.analysis.comparison.narrow_intervals import NARROW_REASON
from fourfold.analysis.results import SLICE_ROWS
from fourfold.binding.periods import PERIOD
from fourfold.counts.tally import Counts
from fourfold.engines.pair_join import ARM
from fourfold.formulas.catalogue.drift_metrics import PSI, SCORE_DRIFT
from fourfold.formulas.columns import ROWS, SCORE, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.metric import Metric, ScoreShares
from fourfold.formulas.significance import DEFAULT_LEVEL, ks_critical_z, normal_quantile, significance_level
from fourfold.ir.to_polars import cols, join_nulls_equal, to_polars_expr

# The most that sampling moves a gap between the two sides' cumulative shares, as a standard deviation. It is the unit
# of the Kolmogorov-Smirnov test, and null for a metric that has no test.
DISTANCE_ERROR = "ff_distance_error"

_SHARES = ScoreShares()
_BASELINE, _CANDIDATE = _SHARES.baseline.name, _SHARES.candidate.name
# Kish's effective sample size, which with no weights is the number of rows.
_EFFECTIVE_ROWS = "ff_effective_rows"
_BASELINE_EFFECTIVE_ROWS = name_baseline_column(_EFFECTIVE_ROWS)
# Whether some cumulative share varies by over so many times the most that this size allows for.
_IS_LOPSIDED = "ff_is_lopsided"
_MAX_VARIANCE_RATIO = 1.5
_BAND = "ff_tenth"
_PSI_BANDS = 10
# Keeps a cumulative share of exactly 0.3 out of the band below, however its sum was rounded.
_ROUNDING_ERROR = 1e-9


def compute_drift_changes(
    scores: pl.DataFrame, slice_columns: Sequence[str], metrics: Sequence[Metric], candidate_count: int, z: float
) -> pl.DataFrame:
    """Compute a table of changes from a tally's binned scores by ARM. A slice that only one arm has gets nulls."""
    ids = [*slice_columns, ARM]
    bins = _sum_bins(scores, ids)
    sizes = _measure_sizes(bins, ids, candidate_count, weighted=WEIGHT in scores.columns)
    shares = _compute_shares(bins, ids, candidate_count)
    has_both_sides = (pl.col(_EFFECTIVE_ROWS) > 0) & (pl.col(_BASELINE_EFFECTIVE_ROWS) > 0)
    error = pl.when(has_both_sides).then(
        (1 / pl.col(_EFFECTIVE_ROWS) + 1 / pl.col(_BASELINE_EFFECTIVE_ROWS)).sqrt() / 2
    )
    is_lopsided = pl.col(_IS_LOPSIDED) | pl.col(name_baseline_column(_IS_LOPSIDED))
    nothing = pl.lit(None, pl.Float64)

    tables = []
    for metric in metrics:
        bands = _merge_into_tenths(shares, ids) if metric is PSI else shares
        distances = bands.group_by(cols(ids)).agg(to_polars_expr(metric.formula(_SHARES)).alias(CHANGE))
        metric_error = error if metric.has_interval else nothing
        margin = metric_error * ks_critical_z(significance_level(z))
        tables.append(
            join_nulls_equal(sizes, distances, ids, "left").select(
                *cols(ids),
                pl.lit(metric.name).alias(METRIC),
                pl.col(SLICE_ROWS, BASELINE_SIZE).fill_null(0),
                nothing.alias(VALUE),
                nothing.alias(BASELINE_VALUE),
                pl.when(has_both_sides).then(CHANGE).alias(CHANGE),
                margin.alias(CHANGE_MARGIN_LOW),
                margin.alias(CHANGE_MARGIN_HIGH),
                metric_error.alias(DISTANCE_ERROR),
                pl.when(is_lopsided)
                .then(pl.lit("the heaviest weights lie at one end of the scores"))
                .alias(NARROW_REASON),
            )
        )
    return pl.concat(tables)


def _sum_bins(scores: pl.DataFrame, ids: Sequence[str]) -> pl.DataFrame:
    """Sum each bin over the labels. Rows with no score count for nothing, but their slice stays."""
    is_weighted = WEIGHT in scores.columns
    amounts = {
        ROWS: pl.col(ROWS).cast(pl.Int64),
        WEIGHT: pl.col(WEIGHT if is_weighted else ROWS).cast(pl.Float64),
        SQUARED_WEIGHT: pl.col(SQUARED_WEIGHT if is_weighted else ROWS).cast(pl.Float64),
    }
    sums = scores.group_by(cols([*ids, SCORE])).agg(amount.sum().alias(name) for name, amount in amounts.items())
    return sums.with_columns(pl.col(*amounts) * pl.col(SCORE).is_not_null())


def _measure_sizes(bins: pl.DataFrame, ids: Sequence[str], candidate_count: int, *, weighted: bool) -> pl.DataFrame:
    sizes = bins.group_by(cols(ids)).agg(
        pl.col(ROWS).sum().alias(SLICE_ROWS),
        (pl.col(WEIGHT).sum() ** 2 / pl.col(SQUARED_WEIGHT).sum()).fill_nan(0.0).alias(_EFFECTIVE_ROWS),
        (_exceeds_kish_variance() if weighted else pl.lit(False)).alias(_IS_LOPSIDED),
    )
    baseline, candidates = split_arms(sizes, candidate_count)
    baseline = baseline.rename(
        {name: name_baseline_column(name) for name in (SLICE_ROWS, _EFFECTIVE_ROWS, _IS_LOPSIDED)}
    )
    return join_nulls_equal(candidates, baseline, ids, "full")


def _exceeds_kish_variance() -> pl.Expr:
    """_IS_LOPSIDED, as an aggregate over one side's bins. With even weights, `variance` is at most a quarter."""
    share, squares = (pl.col(name).sort_by(SCORE).cum_sum() / pl.col(name).sum() for name in (WEIGHT, SQUARED_WEIGHT))
    variance = squares * (1 - share) ** 2 + (1 - squares) * share**2
    return variance.fill_nan(0.0).max() > _MAX_VARIANCE_RATIO / 4


def _compute_shares(bins: pl.DataFrame, ids: Sequence[str], candidate_count: int) -> pl.DataFrame:
    """The columns of `ScoreShares`, for each bin that either side has. A side with no weight has null shares."""
    baseline, candidates = split_arms(bins.drop_nulls(SCORE).select(cols([*ids, SCORE, WEIGHT])), candidate_count)
    sides = [baseline.rename({WEIGHT: _BASELINE}), candidates.rename({WEIGHT: _CANDIDATE})]
    weights = pl.concat(sides, how="diagonal").group_by(cols([*ids, SCORE])).agg(pl.col(_BASELINE, _CANDIDATE).sum())

    baseline_weight, candidate_weight = pl.col(_BASELINE), pl.col(_CANDIDATE)
    # Dividing last keeps whole counts exact, so that equal shares are 0 apart.
    shares = {
        _BASELINE: baseline_weight / baseline_weight.sum(),
        _CANDIDATE: candidate_weight / candidate_weight.sum(),
        _SHARES.baseline_cumulative.name: baseline_weight.cum_sum() / baseline_weight.sum(),
        _SHARES.candidate_cumulative.name: candidate_weight.cum_sum() / candidate_weight.sum(),
    }
    by_bin = weights.sort(SCORE).group_by(cols(ids)).agg(**shares).explode(list(shares))
    return by_bin.with_columns(pl.col(*shares).fill_nan(None).clip(upper_bound=1.0))


def _merge_into_tenths(shares: pl.DataFrame, ids: Sequence[str]) -> pl.DataFrame:
    """Merge bins into bands that end at the baseline's deciles. A bin is never split, so ties leave fewer than ten."""
    share_below = pl.col(_SHARES.baseline_cumulative.name) - pl.col(_BASELINE)
    band = (_PSI_BANDS * share_below + _ROUNDING_ERROR).floor().clip(upper_bound=_PSI_BANDS - 1)
    return shares.group_by(*cols(ids), band.alias(_BAND)).agg(pl.col(_BASELINE, _CANDIDATE).sum())


def compute_period_drift(tally: Counts, period: date, baseline: Collection[date]) -> float | None:
    """The overall `score_drift` of one period from some others, in a tally that has the key PERIOD.

    It is None if the tally keeps no binned scores, or if either side has no score.
    """
    if not tally.has_table("scores"):
        return None
    scores = tally.sum_by_grouping("scores", {"": (PERIOD,)})
    arms = {BASELINE_ARM: list(set(baseline) - {period}), 1: [period]}
    lookup = pl.concat(assign_to_arm(pl.Series(PERIOD, arms[arm], scores.schema[PERIOD]), arm) for arm in arms)
    by_arm = scores.join(lookup, PERIOD)
    changes = compute_drift_changes(by_arm, (), [SCORE_DRIFT], 1, normal_quantile(DEFAULT_LEVEL)).drop_nulls(CHANGE)
    return None if changes.is_empty() else float(changes[CHANGE][0])
