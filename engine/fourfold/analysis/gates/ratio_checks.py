"""The checks of `min_ratio`: of two groups' values, the lower must be at least that share of the higher.

With a baseline, each group is checked against it. With none, a slice has one check, of all its pairs of groups. The
rest is never the reference here, since a mix of high and low groups would hide the ratio between them.
"""

from collections.abc import Iterable, Sequence

import polars as pl

from fourfold.analysis.comparison.arms import Arm
from fourfold.analysis.comparison.estimates import BASELINE_SIZE, METRIC, OWN, REFERENCE, Estimate, look_up_by_metric
from fourfold.analysis.comparison.extremes import (
    GROUP_COUNT,
    PAIR_COUNT,
    PAIR_Z,
    RATIO,
    RATIO_HIGH,
    RATIO_LOW,
    UNDEFINED_COUNT,
    find_extremes,
)
from fourfold.analysis.comparison.groups import GROUP_NAME, SLICE_ID, GroupCounts
from fourfold.analysis.comparison.ratios import divide, has_ratio
from fourfold.analysis.comparison.references import IS_BASELINE, REFERENCE_NAME, add_references
from fourfold.analysis.gates.evidence import EVIDENCE_COLUMNS, add_ratio_evidence
from fourfold.analysis.gates.reasons import NO_INTERVAL, format_number
from fourfold.analysis.results import SLICE_ROWS
from fourfold.errors import FourfoldError
from fourfold.formulas.metric import Metric
from fourfold.front_end import format_option
from fourfold.options.checks import number_check

parse_min_ratio = number_check("a ratio between 0 and 1, such as 0.8", lambda ratio: 0 < ratio < 1)

_REASON = "ff_reason"


def check_has_ratios(metrics: Iterable[Metric]) -> None:
    for metric in metrics:
        if not has_ratio(metric):
            raise FourfoldError(
                f"{metric.name} can be negative, so it has no ratio for {format_option('min_ratio')}. Gate on a rate, "
                "such as selection_rate or fpr.",
                option="min_ratio",
                value=metric.name,
            )


def build_ratio_checks(
    estimates: pl.DataFrame, groups: GroupCounts, baseline: Sequence[Arm], min_ratio: float, min_rows: int, gate: str
) -> pl.DataFrame:
    """Build checks as `build_checks` does, from group estimates. They keep SLICE_ID, and with a baseline GROUP_NAME."""
    if baseline:
        compared = add_references(estimates, groups, baseline).filter(~pl.col(IS_BASELINE))
        evidence = _weigh_against_baseline(compared.filter(pl.col(SLICE_ROWS) >= min_rows), groups, min_ratio)
    else:
        measures = {metric.name: [metric.name] for metric in groups.metric_spec.metrics}
        evidence = _weigh_all_pairs(find_extremes(estimates, groups, measures, min_rows), groups, min_ratio)
    ids = [SLICE_ID, GROUP_NAME] if baseline else [SLICE_ID]
    return evidence.with_columns(groups.format_slice(with_group=bool(baseline)).alias("ff_segment")).select(
        *ids,
        *EVIDENCE_COLUMNS,
        gate=pl.lit(gate),
        period=pl.lit(None),
        segment="ff_segment",
        metric=METRIC,
        value=RATIO,
        reference=pl.lit(min_ratio, pl.Float64),
        reason=_REASON,
        rows=SLICE_ROWS,
        possible_drop=pl.lit(None, pl.Float64),
        period_sd=pl.lit(None, pl.Float64),
    )


def _weigh_against_baseline(compared: pl.DataFrame, groups: GroupCounts, min_ratio: float) -> pl.DataFrame:
    is_lower = OWN.value <= REFERENCE.value
    lower, higher = OWN.where(is_lower, REFERENCE), REFERENCE.where(is_lower, OWN)
    ratio = divide(lower, higher)
    measured = pl.format(
        "{} against {} for {}, so the lower is {} of the higher, where {} is required",
        format_number(OWN.value),
        format_number(REFERENCE.value),
        REFERENCE_NAME,
        _format_interval(*ratio),
        pl.lit(f"{min_ratio:g}"),
    )
    cause = _name_cause(groups)
    unmeasured = (
        pl.when(pl.col(BASELINE_SIZE).fill_null(0) == 0)
        .then(pl.lit("the baseline group has no rows to measure"))
        .when(OWN.value.is_null())
        .then("undefined: " + cause)
        .when(REFERENCE.value.is_null())
        .then("undefined in the baseline group: " + cause)
        .when(higher.value == 0)
        .then(pl.lit("it is 0, as in the baseline group, so there is no ratio"))
        .otherwise(pl.lit(NO_INTERVAL))
    )
    evidence = add_ratio_evidence(
        compared,
        _measure_shortfall(lower, higher, min_ratio),
        is_within=(ratio.low >= min_ratio) & (ratio.high <= 1 / min_ratio),
        z=pl.lit(groups.metric_spec.z),
        pair_count=pl.lit(2),
    )
    return evidence.with_columns(ratio.value.alias(RATIO), pl.coalesce(measured, unmeasured).alias(_REASON))


def _weigh_all_pairs(extremes: pl.DataFrame, groups: GroupCounts, min_ratio: float) -> pl.DataFrame:
    pair = pl.format(
        "{} for {} against {} for {}",
        format_number(OWN.value),
        GROUP_NAME,
        format_number(REFERENCE.value),
        REFERENCE_NAME,
    )
    measured = pl.format(
        "the smallest ratio among {} groups is {} where {} is required; the clearest pair is {}",
        GROUP_COUNT,
        _format_interval(pl.col(RATIO), pl.col(RATIO_LOW).fill_null(0.0), pl.col(RATIO_HIGH)),
        pl.lit(f"{min_ratio:g}"),
        pair,
    )
    unmeasured = (
        pl.when(pl.col(GROUP_COUNT) < 2)
        .then(pl.lit("fewer than two groups have a value"))
        .when(pl.col(RATIO).is_null())
        .then(pl.lit("it is 0 in every group, so there is no ratio"))
        .otherwise(pl.lit(NO_INTERVAL))
    )
    undefined = pl.col(UNDEFINED_COUNT)
    left_out = pl.format(
        "undefined in {} of all {} ({})", undefined, undefined + pl.col(GROUP_COUNT), _name_cause(groups)
    )
    reason = pl.concat_str(
        pl.coalesce(measured, unmeasured), pl.when(undefined > 0).then(left_out), separator="; ", ignore_nulls=True
    )
    evidence = add_ratio_evidence(
        extremes,
        _measure_shortfall(OWN, REFERENCE, min_ratio),
        # A group with no value, such as the precision of one that is never flagged, may be the one that differs.
        is_within=(pl.col(RATIO_LOW) >= min_ratio) & (undefined == 0),
        z=pl.col(PAIR_Z),
        pair_count=pl.col(PAIR_COUNT),
    )
    return evidence.with_columns(reason.alias(_REASON))


def _measure_shortfall(lower: Estimate, higher: Estimate, min_ratio: float) -> Estimate:
    """How far the lower value is under its limit. Its interval is above 0 just where the ratio's is too low."""
    shortfall = higher.times(min_ratio).minus(lower)
    is_defined = (higher.value > 0) & lower.value.is_not_null()
    return Estimate(*(pl.when(is_defined).then(figure) for figure in shortfall))


def _format_interval(value: pl.Expr, low: pl.Expr, high: pl.Expr) -> pl.Expr:
    return pl.format("{} [{}, {}]", *map(format_number, (value, low, high)))


def _name_cause(groups: GroupCounts) -> pl.Expr:
    """Why each row's metric may be undefined."""
    return look_up_by_metric(groups.metric_spec.metrics, lambda metric: metric.undefined, pl.String)
