"""The largest gap and the smallest ratio between any two groups of a slice.

The extreme pair is most often two small groups, and its own interval misleads. So the end that says "at least this
unequal" holds for all ordered pairs at once, by Bonferroni's correction. The other end is the farthest of any pair's.

A table of extremes has a row for each slice and MEASURE.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist

import polars as pl

from fourfold.analysis.comparison.estimates import (
    MARGIN_HIGH,
    MARGIN_LOW,
    METRIC,
    OWN,
    REFERENCE,
    VALUE,
    look_up_range_width,
    name_baseline_column,
)
from fourfold.analysis.comparison.groups import GROUP_NAME, SLICE_ID, GroupCounts
from fourfold.analysis.comparison.ratios import divide, has_ratio
from fourfold.analysis.comparison.references import REFERENCE_NAME
from fourfold.analysis.results import SLICE_ROWS
from fourfold.formulas.significance import significance_level
from fourfold.ir.to_polars import cols

# A metric's name, or a name for several whose extremes are taken together, such as equalized odds.
MEASURE = "ff_measure"
# How many groups have a value, and how many have none.
GROUP_COUNT = "ff_group_count"
UNDEFINED_COUNT = "ff_undefined_count"
# The names of the groups with the lowest and the highest value.
LOWEST = "ff_lowest"
HIGHEST = "ff_highest"
GAP, GAP_LOW, GAP_HIGH = "ff_gap", "ff_gap_low", "ff_gap_high"
RATIO, RATIO_LOW, RATIO_HIGH = "ff_ratio", "ff_ratio_low", "ff_ratio_high"
# Those six, by the names that a result gives them.
GAP_AND_RATIO = {
    "gap": GAP,
    "gap_low": GAP_LOW,
    "gap_high": GAP_HIGH,
    "ratio": RATIO,
    "ratio_low": RATIO_LOW,
    "ratio_high": RATIO_HIGH,
}
# The pair of groups that GAP_LOW comes from, as text.
CLEAREST_GAP = "ff_clearest_gap"
# How many ordered pairs there are, and the normal quantile that allows for as many.
PAIR_COUNT = "ff_pair_count"
PAIR_Z = "ff_pair_z"

# Each quantile costs a pass over the counts. Where slices need more than this many, some take the next larger one.
_MAX_QUANTILES = 8
# Up to this many pairs, trying them all is faster than ruling some out.
_FEW_PAIRS = 40
_ROW = "ff_row"
_IDS = [SLICE_ID, MEASURE]
_METRIC_IDS = [*_IDS, METRIC]
_PAIR_COLUMNS = (GROUP_NAME, VALUE, MARGIN_LOW, MARGIN_HIGH)


def find_extremes(
    estimates: pl.DataFrame, groups: GroupCounts, measures: Mapping[str, Sequence[str]], min_rows: int
) -> pl.DataFrame:
    """Find the extremes among the groups with `min_rows` rows. `measures` gives the names of each one's metrics.

    `estimates` are those of `groups`, all of them. The result also has the pair that RATIO_HIGH comes from, with its
    margins at PAIR_Z: the lower group in the columns of an estimate, and the higher in those of a baseline.
    """
    members = pl.DataFrame(
        [(name, each) for name in measures for each in measures[name]], [MEASURE, METRIC], orient="row"
    )
    numbered = estimates.with_row_index(_ROW).filter(pl.col(SLICE_ROWS) >= min_rows)
    candidates = numbered.join(members, METRIC, maintain_order="left")
    defined = _keep_comparable(candidates)
    widened = _widen_for_all_pairs(defined, groups)

    extremes = _count_groups(candidates, groups)
    for figures in (_measure_extremes(defined), _find_near_ends(widened), _find_far_ends(defined)):
        extremes = extremes.join(figures, _IDS, "left")
    order = pl.col(MEASURE).cast(pl.Enum(list(measures)))
    return _clip_to_ranges(extremes, groups).sort(SLICE_ID, order)


def _count_groups(candidates: pl.DataFrame, groups: GroupCounts) -> pl.DataFrame:
    by_metric = candidates.group_by(_METRIC_IDS, maintain_order=True).agg(
        *(each.first() for each in cols(groups.slice_columns)),
        pl.col(SLICE_ROWS).sum(),
        pl.col(VALUE).count().cast(pl.Int64).alias(GROUP_COUNT),
        pl.col(VALUE).null_count().cast(pl.Int64).alias(UNDEFINED_COUNT),
    )
    return by_metric.sort(GROUP_COUNT, maintain_order=True).unique(_IDS, keep="first")


def _keep_comparable(candidates: pl.DataFrame) -> pl.DataFrame:
    """Keep the values of the measures whose every metric has two or more, and add PAIR_COUNT."""
    counted = candidates.with_columns((pl.col(VALUE).count().over(_METRIC_IDS).cast(pl.Int64) - 1).alias(PAIR_COUNT))
    kept = counted.filter(pl.col(PAIR_COUNT).min().over(_IDS) > 0).drop_nulls(VALUE)
    return kept.select(_ROW, *_METRIC_IDS, *_PAIR_COLUMNS, pl.col(PAIR_COUNT).sum().over(_IDS))


def _widen_for_all_pairs(defined: pl.DataFrame, groups: GroupCounts) -> pl.DataFrame:
    """Estimate the margins again at PAIR_Z. They do not grow in proportion to it, least of all in small groups."""
    z = groups.metric_spec.z
    assert z is not None
    # Two groups make two ordered pairs, which a two-sided interval allows for already.
    tables = [defined.filter(pl.col(PAIR_COUNT) == 2).with_columns(pl.lit(z).alias(PAIR_Z))]
    remaining = defined.filter(pl.col(PAIR_COUNT) > 2)
    pair_counts = remaining[PAIR_COUNT].unique().sort(descending=True)
    step = max(1, math.ceil(len(pair_counts) / _MAX_QUANTILES))
    for start in range(0, len(pair_counts), step):
        pair_z = -NormalDist().inv_cdf(significance_level(z) / pair_counts[start])
        wider = replace(groups, metric_spec=replace(groups.metric_spec, z=pair_z)).estimate_groups()
        rows = remaining.filter(pl.col(PAIR_COUNT).is_in(pair_counts.slice(start, step).implode()))
        margins = wider.select(MARGIN_LOW, MARGIN_HIGH)[rows[_ROW]]
        tables.append(rows.with_columns(*margins, pl.lit(pair_z).alias(PAIR_Z)))
    return pl.concat(tables)


def _measure_extremes(defined: pl.DataFrame) -> pl.DataFrame:
    value = pl.col(VALUE)
    by_metric = (
        defined.sort(VALUE, _ROW)
        .group_by(_METRIC_IDS, maintain_order=True)
        .agg(
            pl.col(GROUP_NAME).first().alias(LOWEST),
            pl.col(GROUP_NAME).last().alias(HIGHEST),
            (value.max() - value.min()).alias(GAP),
            (value.min() / value.max()).fill_nan(None).alias(RATIO),
        )
    )
    widest_first = by_metric.sort(GAP, descending=True, maintain_order=True)
    return widest_first.group_by(_IDS).agg(pl.col(LOWEST, HIGHEST, GAP).first(), pl.col(RATIO).min())


def _find_near_ends(widened: pl.DataFrame) -> pl.DataFrame:
    """The gap that some pair surely has, and the ratio that some pair is surely under."""
    pairs = _pair_contenders(widened, as_lower=-pl.col(MARGIN_HIGH), as_higher=-pl.col(MARGIN_LOW))
    gap = REFERENCE.minus(OWN)
    pairs = pairs.with_columns((gap.value - gap.down).alias(GAP_LOW), divide(OWN, REFERENCE).high.alias(RATIO_HIGH))

    by_gap = pairs.sort(GAP_LOW, descending=True, maintain_order=True).unique(_IDS, keep="first")
    of_metric = pl.when(pl.col(METRIC) != pl.col(MEASURE)).then(" in " + pl.col(METRIC)).otherwise(pl.lit(""))
    clearest = pl.when(pl.col(GAP_LOW) > 0).then(pl.format("{} above {}{}", REFERENCE_NAME, GROUP_NAME, of_metric))
    gaps = by_gap.select(*_IDS, pl.col(GAP_LOW).clip(lower_bound=0.0), clearest.alias(CLEAREST_GAP))
    by_ratio = pairs.sort(RATIO_HIGH, nulls_last=True, maintain_order=True).unique(_IDS, keep="first")
    ratios = by_ratio.with_columns(pl.col(RATIO_HIGH).clip(upper_bound=1.0)).drop(_ROW, METRIC, GAP_LOW)
    return gaps.join(ratios, _IDS)


def _find_far_ends(defined: pl.DataFrame) -> pl.DataFrame:
    """The largest gap and the smallest ratio that are not ruled out. A group with no interval rules nothing out."""
    bounded = defined.filter(~pl.any_horizontal(pl.col(MARGIN_LOW, MARGIN_HIGH).is_null()).any().over(_IDS))
    pairs = _pair_contenders(bounded, as_lower=pl.col(MARGIN_LOW), as_higher=pl.col(MARGIN_HIGH))
    gap = REFERENCE.minus(OWN)
    ends = pairs.with_columns((gap.value + gap.rise).alias(GAP_HIGH), divide(OWN, REFERENCE).low.alias(RATIO_LOW))
    return ends.group_by(_IDS).agg(pl.col(GAP_HIGH).max(), pl.col(RATIO_LOW).min())


def _pair_contenders(estimates: pl.DataFrame, *, as_lower: pl.Expr, as_higher: pl.Expr) -> pl.DataFrame:
    """Pair the groups that could be the lower of the extreme pair with those that could be the higher.

    A group is the better candidate for a side the further out its value is, and the larger that side's expression.
    """
    estimates = estimates.drop_nulls([MARGIN_LOW, MARGIN_HIGH])
    lower = _keep_contenders(estimates, -pl.col(VALUE), as_lower)
    higher = _keep_contenders(estimates, pl.col(VALUE), as_higher).select(
        *_METRIC_IDS, *(pl.col(name).alias(name_baseline_column(name)) for name in (_ROW, *_PAIR_COLUMNS))
    )
    other_row = name_baseline_column(_ROW)
    pairs = lower.join(higher, _METRIC_IDS, maintain_order="left_right")
    return pairs.filter(pl.col(_ROW) != pl.col(other_row)).drop(other_row)


def _keep_contenders(estimates: pl.DataFrame, first: pl.Expr, second: pl.Expr) -> pl.DataFrame:
    """Keep the groups that no other beats on both figures, which spares trying every pair of thousands of groups.

    The runners-up stay too, since the best group for both sides cannot be paired with itself.
    """
    has_few_pairs = pl.col(PAIR_COUNT) <= _FEW_PAIRS
    ordered = estimates.filter(~has_few_pairs).sort(first, second, descending=True, maintain_order=True)
    is_unbeaten = (second > second.cum_max().shift().over(_METRIC_IDS)).fill_null(True)
    runners_up = ordered.filter(~is_unbeaten).filter(is_unbeaten)
    return pl.concat([estimates.filter(has_few_pairs), ordered.filter(is_unbeaten), runners_up])


def _clip_to_ranges(extremes: pl.DataFrame, groups: GroupCounts) -> pl.DataFrame:
    metrics = groups.metric_spec.metrics
    is_ratio = pl.col(METRIC).is_in([metric.name for metric in metrics if has_ratio(metric)])
    return extremes.with_columns(
        pl.col(GAP_HIGH).clip(upper_bound=look_up_range_width(metrics)),
        pl.when(is_ratio).then(pl.col(RATIO, RATIO_LOW, RATIO_HIGH)).name.keep(),
    )
