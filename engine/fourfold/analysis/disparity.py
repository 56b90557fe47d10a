"""`disparity`: how each metric differs between groups, as a difference and as a ratio."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from fourfold.analysis.comparison import extremes
from fourfold.analysis.comparison.arm_counts import apply_default_level
from fourfold.analysis.comparison.arms import Arm, describe_key_values, list_key_values
from fourfold.analysis.comparison.binarize import default_to_accuracy
from fourfold.analysis.comparison.criteria import EQUALIZED_ODDS, add_equalized_odds, name_criteria
from fourfold.analysis.comparison.estimates import (
    METRIC,
    OWN,
    REFERENCE,
    check_keys_are_not_reserved,
    look_up_by_metric,
    look_up_range_width,
)
from fourfold.analysis.comparison.extremes import MEASURE, find_extremes
from fourfold.analysis.comparison.groups import (
    GROUP_NAME,
    SLICE_ID,
    GroupCounts,
    GroupSpec,
    check_can_compare_groups,
    list_group_keys,
    resolve_baseline,
)
from fourfold.analysis.comparison.narrow_intervals import report_on_intervals
from fourfold.analysis.comparison.ratios import divide, has_ratio
from fourfold.analysis.comparison.references import IS_BASELINE, add_references
from fourfold.analysis.evaluate import note_clusters
from fourfold.analysis.gates.limits import check_can_judge_clustered, check_size_free
from fourfold.analysis.gates.ratio_checks import build_ratio_checks, check_has_ratios, parse_min_ratio
from fourfold.analysis.gates.verdicts import decide_verdicts
from fourfold.analysis.load_counts import load_counts, uses_binned_scores
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.results import SLICE_ROWS, cast_class, check_key_names, finalize_result, infer_class_type
from fourfold.analysis.tally_checks import check_metrics_against_counts
from fourfold.analysis.unlabelled_rows import lacks_unlabelled_predictions
from fourfold.binding.keys import OVERALL, expand_slicing
from fourfold.binding.task import get_average, get_score_classes
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.columns import CLASS
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.formulas.significance import holm_rejections, significance_level, two_sided_p_value, z_score
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, column
from fourfold.ir.to_polars import col, collect, cols, from_frame
from fourfold.notes import note
from fourfold.options.settings import Settings
from fourfold.options.table import DISPARITY_METRICS, LogInput
from fourfold.phrases import pluralize

_CRITERION = "ff_criterion"
_P_VALUE = "ff_p_value"
_GATE_COLUMNS = {"gate": "ff_gate_verdict", "reason": "ff_gate_reason"}
# The columns of the summary, and the column of the table of extremes that each comes from.
_SUMMARY_COLUMNS = {
    "metric": MEASURE,
    "criterion": _CRITERION,
    "groups": extremes.GROUP_COUNT,
    **extremes.GAP_AND_RATIO,
    "lowest": extremes.LOWEST,
    "highest": extremes.HIGHEST,
    "clearest_gap": extremes.CLEAREST_GAP,
}


@dataclass(frozen=True)
class Disparities:
    """The result of `disparity`, and what the terminal says beside it.

    Attributes:
        table: The result: a row for each group, or the summary.
        overall: The summary of all the rows as one slice, if it was asked for.
        keys: The names of the keys of `by`.
        on: The names of the keys of the groups.
        baseline: The baseline group's name, or None where the reference is the rest.
        level: The confidence level.
        is_sorted: Whether the user chose the table's order.
        tested_count: How many differences from the reference were tested.
        clear_count: How many of those are more than chance, after Holm's correction.
        verdicts: With `min_ratio`, the verdicts of that gate.
    """

    table: pl.DataFrame
    overall: pl.DataFrame | None
    keys: tuple[str, ...]
    on: tuple[str, ...]
    baseline: str | None
    level: float
    is_sorted: bool
    tested_count: int
    clear_count: int
    verdicts: pl.DataFrame | None


def measure_disparities(
    log: LogInput,
    group_spec: GroupSpec,
    settings: Settings,
    *,
    min_ratio: float | None = None,
    summary: bool = False,
    with_overall: bool = False,
) -> Disparities:
    """Compare each group with its reference or, for the `summary`, every group with every other."""
    settings = apply_default_level(settings)
    metric_spec = parse_metrics(settings, DISPARITY_METRICS)
    check_size_free(metric_spec.metrics, "disparity")
    z = metric_spec.z
    assert z is not None and settings.ci is not None
    if min_ratio is not None:
        min_ratio = parse_min_ratio("min_ratio", min_ratio)
        check_has_ratios(metric_spec.metrics)
    if summary and group_spec.baseline and min_ratio is None:
        note(f"{format_option('baseline')} has no effect here: the summary compares every group with every other.")

    needs_rest = not summary and not group_spec.baseline
    with _count_groups(log, group_spec, settings, metric_spec, needs_rest=needs_rest) as groups:
        estimates = groups.estimate_groups()
        by_group = {name: (*keys, *groups.on_names) for name, keys in groups.groupings.items()}
        report_on_intervals([replace(groups.counts, groupings=by_group)], groups.metric_spec, is_test=True)
        baseline = _find_baseline(group_spec, groups, estimates)
        verdicts = None if min_ratio is None else _judge_min_ratio(estimates, groups, baseline, min_ratio)
        if summary:
            rows, columns = _summarize(groups, estimates), dict(_SUMMARY_COLUMNS)
        else:
            rows, columns = _compare_with_references(estimates, groups, baseline, z)
        if groups.counts.tally.spec.cluster:
            _account_for_clusters(groups, is_gated=min_ratio is not None, needs_rest=needs_rest)
        overall = _summarize_overall(groups, estimates) if with_overall else None
    _note_missing_figures(estimates, groups.metric_spec, settings.min_rows)

    if verdicts is not None:
        rows = _add_verdicts(rows, verdicts, summary=summary)
        columns |= _GATE_COLUMNS
    p_values = rows.get_column(_P_VALUE, default=pl.Series(dtype=pl.Float64))
    return Disparities(
        table=_build_result(rows, groups, columns, with_groups=not summary),
        overall=overall,
        keys=tuple(key.name for key in groups.keys),
        on=tuple(groups.on_names),
        baseline=_name_baseline(estimates, groups, baseline),
        level=settings.ci,
        is_sorted=bool(settings.sort),
        tested_count=p_values.count(),
        clear_count=int(holm_rejections(p_values, significance_level(z)).sum()),
        verdicts=None if verdicts is None else verdicts.drop(SLICE_ID, GROUP_NAME, strict=False),
    )


# Counting


@contextmanager
def _count_groups(
    log: LogInput, group_spec: GroupSpec, settings: Settings, metric_spec: MetricSpec, *, needs_rest: bool
) -> Iterator[GroupCounts]:
    """Count all the groups in one scan. The log stays open in the block."""
    for key in group_spec.on:
        if "by" in settings.given and key.text in [each.text for each in settings.by]:
            message = f"{key.text!r} tells the groups apart, so it cannot be in {format_option('by')} as well."
            raise FourfoldError(message, option="by", value=key.text)
    ranking = metric_spec.filter_family("ranking")
    bins_for_rest = needs_rest and bool(ranking) and not uses_binned_scores(log, settings)
    if bins_for_rest:
        settings = replace(settings, approximate=True)
    keys = (*group_spec.on, *settings.by)
    scan_settings = replace(settings.for_verdict(needs_label=metric_spec.needs_label), by=keys, slicing="cross")
    stats = choose_required_stats(metric_spec, settings, binned=uses_binned_scores(log, settings))

    with load_counts(log, scan_settings, stats) as counts:
        spec, on = counts.tally.spec, list_group_keys(counts.tally)
        if bins_for_rest:
            _explain_binned_rest(ranking[0], has_class_scores=bool(get_score_classes(spec.task)))
        if "metrics" not in settings.given and lacks_unlabelled_predictions(counts.tally):
            note("There is no selection_rate, since a table of counts does not say which unlabelled rows were flagged.")
            metric_spec = metric_spec.with_metrics(metric for metric in metric_spec.metrics if metric.needs_label)
        if get_average(spec.task) != "none":
            metric_spec = default_to_accuracy(metric_spec, counts)
        metric_spec = check_metrics_against_counts(counts, metric_spec)
        check_can_compare_groups(metric_spec)
        check_keys_are_not_reserved(counts, metric_spec)
        # A tally's keys are the default, but the one that the groups are binned from would leave each group alone.
        sources = [] if "by" in settings.given else [key.source for key in on]
        by = tuple(key for key in spec.keys if key not in on and key.source not in sources)
        groupings = expand_slicing([key.name for key in by], settings.slicing)
        yield GroupCounts(replace(counts, settings=settings), metric_spec, by, groupings)


def _account_for_clusters(groups: GroupCounts, *, is_gated: bool, needs_rest: bool) -> None:
    counts = replace(groups.counts, groupings={"": groups.counts.tally.spec.key_names})
    if is_gated:
        check_can_judge_clustered(groups.metric_spec, "min_ratio")
    note_clusters(counts, groups.metric_spec, is_gated=is_gated)
    if needs_rest and counts.plan is None:
        note(
            f"For clustered rows, counts give no interval against the rest, but only "
            f"against a {format_option('baseline')}."
        )


def _explain_binned_rest(metric: Metric, *, has_class_scores: bool) -> None:
    """The rest is known only by its counts, and ranking it exactly would take a sort of the log for each group."""
    advice = f"{format_option('baseline')} or {format_option('summary', True)}"
    if has_class_scores:
        message = f"For a multiclass task, {metric.name} cannot be set against the rest. Pass {advice}."
        raise FourfoldError(message, option="metrics", value=metric.name)
    note(f"Against the rest, {metric.name} is from binned scores on both sides. With {advice} it is exact.")


def _find_baseline(group_spec: GroupSpec, groups: GroupCounts, estimates: pl.DataFrame) -> list[Arm]:
    """Resolve the baseline, if there is one. It must occur, and so must a second group."""
    tally = groups.counts.tally
    if tally.get_table("cells", groups.on_names).select(cols(groups.on_names)).n_unique() < 2:
        only = "" if estimates.is_empty() else f", {estimates[GROUP_NAME][0]}"
        raise FourfoldError(f"There is nothing to compare: every row is in one group{only}.", option="on")
    if not group_spec.baseline:
        return []
    baseline = resolve_baseline(group_spec.baseline, tally)
    for arm, key in zip(baseline, groups.on, strict=True):
        if arm.values.is_empty():
            choices = describe_key_values(arm.name, list_key_values(tally, key).drop_nulls())
            message = f"{format_option('baseline', arm.name)} matches no value of {key.name!r}. {choices}"
            raise FourfoldError(message, option="baseline", value=arm.name)
    if _name_baseline(estimates, groups, baseline) is None:
        values = " and ".join(f"{key.name} {arm.name!r}" for arm, key in zip(baseline, groups.on, strict=True))
        raise FourfoldError(f"{format_option('baseline')} names no group: no row has {values}.", option="baseline")
    return baseline


def _name_baseline(estimates: pl.DataFrame, groups: GroupCounts, baseline: Sequence[Arm]) -> str | None:
    names = estimates.filter(groups.is_in_group(baseline))[GROUP_NAME].head(1).to_list() if baseline else []
    return names[0] if names else None


# The two tables


def _compare_with_references(
    estimates: pl.DataFrame, groups: GroupCounts, baseline: Sequence[Arm], z: float
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Set each group against its reference. Also gives the result's columns, and the one that each comes from."""

    rows = add_references(estimates, groups, baseline).filter(pl.col(SLICE_ROWS) >= groups.counts.settings.min_rows)
    difference, ratio = OWN.minus(REFERENCE), divide(OWN, REFERENCE)
    width = look_up_range_width(groups.metric_spec.metrics)
    is_ratio = look_up_by_metric(groups.metric_spec.metrics, has_ratio, pl.Boolean)
    is_tested = ~pl.col(IS_BASELINE) & difference.value.is_not_null()
    z_scores = rows.select(pl.when(is_tested).then(z_score(*difference, z))).to_series()
    figures = {
        "n": pl.col(SLICE_ROWS),
        "value": OWN.value,
        "reference": REFERENCE.value,
        "difference": difference.value,
        "difference_low": pl.when(is_tested).then((difference.value - difference.down).clip(-width, width)),
        "difference_high": pl.when(is_tested).then((difference.value + difference.rise).clip(-width, width)),
        "ratio": pl.when(is_ratio).then(ratio.value),
        "ratio_low": pl.when(is_ratio & is_tested).then(ratio.low),
        "ratio_high": pl.when(is_ratio & is_tested).then(ratio.high),
        "p_value": pl.lit(two_sided_p_value(z_scores)),
    }
    columns = {"metric": METRIC} | {name: f"ff_result_{name}" for name in figures} | {"p_value": _P_VALUE}
    rows = rows.with_columns(figure.alias(columns[name]) for name, figure in figures.items())
    if rows.select((is_ratio & (REFERENCE.value == 0)).any()).item():
        note("A ratio is null where its reference is 0. The difference and its p-value still hold there.")
    return rows, columns


def _summarize(groups: GroupCounts, estimates: pl.DataFrame | None) -> pl.DataFrame:
    """Find the extremes. Any `estimates` that are at hand spare ranking the log again."""
    metric_spec, measures = add_equalized_odds(groups.metric_spec)
    if estimates is None or metric_spec != groups.metric_spec:
        groups = replace(groups, metric_spec=metric_spec)
        estimates = groups.estimate_groups()
    rows = find_extremes(estimates, groups, measures, groups.counts.settings.min_rows)
    criterion = pl.col(MEASURE).replace_strict(name_criteria(metric_spec), default=None, return_dtype=pl.String)
    return rows.with_columns(criterion.alias(_CRITERION))


def _summarize_overall(groups: GroupCounts, estimates: pl.DataFrame) -> pl.DataFrame:
    settings = replace(groups.counts.settings, slicing="cross", sort=(), top=None)
    overall = replace(groups, counts=replace(groups.counts, settings=settings), keys=(), groupings={OVERALL: ()})
    rows = _summarize(overall, None if groups.keys else estimates)
    return _build_result(rows, overall, _SUMMARY_COLUMNS, with_groups=False)


def _note_missing_figures(estimates: pl.DataFrame, metric_spec: MetricSpec, min_rows: int) -> None:
    for metric in metric_spec.metrics:
        rows = estimates.filter(pl.col(METRIC) == metric.name, pl.col(SLICE_ROWS) >= min_rows)
        if undefined := rows.filter(OWN.value.is_null()).height:
            note(
                f"{metric.name} is undefined in {pluralize(undefined, 'group')} of {rows.height:,}: {metric.undefined}."
            )
        if unbounded := rows.filter(OWN.value.is_not_null(), OWN.down.is_null()).height:
            where = "" if unbounded == rows.height - undefined else f" in {pluralize(unbounded, 'group')}"
            note(f"{metric.name} has no interval{where}, so its differences are not tested.")
        if not has_ratio(metric):
            note(f"{metric.name} can be negative, so it has no ratio.")


# The gate of `min_ratio`


def _judge_min_ratio(
    estimates: pl.DataFrame, groups: GroupCounts, baseline: Sequence[Arm], min_ratio: float
) -> pl.DataFrame:
    min_rows, z = groups.counts.settings.min_rows, groups.metric_spec.z
    assert z is not None
    against = f"on {','.join(groups.on_names)}"
    if baseline:
        against = f"against {_name_baseline(estimates, groups, baseline)}"
    checks = build_ratio_checks(estimates, groups, baseline, min_ratio, min_rows, f"min_ratio {min_ratio:g} {against}")
    if checks.is_empty():
        message = f"No group has {min_rows:,} rows to gate. Lower {format_option('min_rows')}."
        raise FourfoldError(message, option="min_rows", value=min_rows)
    return decide_verdicts(checks, z)


def _add_verdicts(rows: pl.DataFrame, verdicts: pl.DataFrame, *, summary: bool) -> pl.DataFrame:
    """Give each row the verdict of the check that covers it, or the worst of several."""
    ids = [SLICE_ID, MEASURE if summary else METRIC]
    if GROUP_NAME in verdicts.columns and not summary:
        ids.append(GROUP_NAME)
    reason = pl.col("reason")
    if GROUP_NAME in verdicts.columns and summary:
        reason = pl.format("{}: {}", GROUP_NAME, reason)
    verdict_order = pl.col("verdict").cast(pl.Enum(["fail", "undecided", "pass"]))
    worst_first = verdicts.rename({"metric": ids[1]}).sort(
        verdict_order, "p_value", nulls_last=True, maintain_order=True
    )
    outcomes = worst_first.unique(ids, keep="first").select(
        *ids, pl.col("verdict").alias(_GATE_COLUMNS["gate"]), reason.alias(_GATE_COLUMNS["reason"])
    )
    return rows.join(outcomes, ids, "left", maintain_order="left")


# The result


def _build_result(
    rows: pl.DataFrame, groups: GroupCounts, columns: Mapping[str, str], *, with_groups: bool
) -> pl.DataFrame:
    """Select the result's columns. Within a slice, its rows go by class, metric and group."""
    counts, tally = groups.counts, groups.counts.tally
    on = groups.on if with_groups else ()
    selected: dict[str, Expr] = {name: column(source) for name, source in columns.items()}
    if groups.metric_spec.average == "none":
        class_type = infer_class_type(tally.list_result_classes())
        selected = {"class": cast_class(column(CLASS), class_type), **selected}
    check_key_names(on, [*selected] if counts.settings.slicing == "cross" else [*selected, "slice"])
    selected = {key.name: column(key.name) for key in on} | selected

    # As enums, bins sort by their edges, and metrics in the order in which they were asked for.
    orders = {key.name: key.bin_names for key in on if key.edges}
    for key in on:
        if key.order:  # Ordered categories, and after them any values that another file brought.
            orders[key.name] = [*key.order, *sorted(set(rows[key.name].drop_nulls()) - set(key.order))]
    orders[columns["metric"]] = [*(metric.name for metric in groups.metric_spec.metrics), EQUALIZED_ODDS]
    rows = rows.with_columns(col(name).cast(pl.Enum(order)) for name, order in orders.items())
    within = ["metric", *(key.name for key in on)]
    if groups.metric_spec.average == "none":
        within.insert(0, "class")
    settings = replace(counts.settings, min_rows=0)
    result = collect(finalize_result(from_frame(rows), groups.keys, groups.groupings, settings, selected, within))
    return counts.mark_provisional(result.cast({pl.Enum: pl.String}))
