"""`compare`: how each metric changed in each slice, and whether the change is more than chance.

Each change gets a two-sided z-test from its interval, and a score drift the Kolmogorov-Smirnov test. Holm's correction
over the whole table then gives the verdicts.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import polars as pl

from fourfold.analysis.clusters.cluster_notes import (
    note_metrics_without_interval,
    note_rows_without_unit,
    note_units_on_both_sides,
    note_widening,
)
from fourfold.analysis.clusters.sums import without_clusters
from fourfold.analysis.comparison.arm_counts import ArmCounts, apply_default_level, count_arms
from fourfold.analysis.comparison.arms import Arm, ArmKind, ComparisonSpec
from fourfold.analysis.comparison.clustered_pairs import widen_paired_changes
from fourfold.analysis.comparison.drift import DISTANCE_ERROR
from fourfold.analysis.comparison.estimates import (
    BASELINE_SIZE,
    BASELINE_VALUE,
    CHANGE,
    CHANGE_MARGIN_HIGH,
    CHANGE_MARGIN_LOW,
    METRIC,
    VALUE,
    build_metric_enum,
    list_class_columns,
    look_up_by_metric,
    look_up_range_width,
)
from fourfold.analysis.comparison.narrow_intervals import add_narrow_reasons, note_on_classes, warn_of_narrow_intervals
from fourfold.analysis.comparison.paired_changes import compute_paired_changes
from fourfold.analysis.comparison.unpaired_changes import compute_unpaired_changes
from fourfold.analysis.gates.limits import (
    Limit,
    check_can_judge,
    check_can_judge_clustered,
    check_max_drop,
    check_size_free,
    parse_max_drop,
)
from fourfold.analysis.gates.verdicts import build_checks, decide_verdicts
from fourfold.analysis.load_counts import read_count_spec
from fourfold.analysis.results import SLICE_ROWS, cast_class, check_key_names, finalize_result, infer_class_type
from fourfold.analysis.slice_names import SLICE_NAME, format_slice
from fourfold.binding.models import name_models
from fourfold.counts.metric_checks import check_drift_has_one_score, has_scores_out_of_range
from fourfold.engines.pair_join import ARM
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.cluster_intervals import list_clustered_metrics
from fourfold.formulas.columns import CLASS, LABEL, MODEL
from fourfold.formulas.metric import Metric, MetricSpec, has_interval_with_average
from fourfold.formulas.paired_intervals import BROKE, FIXED
from fourfold.formulas.significance import holm_rejections, ks_p_value, significance_level, two_sided_p_value, z_score
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, column, null
from fourfold.ir.to_polars import col, collect, cols, from_frame, join_nulls_equal
from fourfold.notes import collect_messages, note, suppress_messages
from fourfold.options.keys import KeySpec
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.phrases import describe_choices

_CANDIDATE = "ff_candidate"  # The candidate's name.
_CHANGE_LOW = "ff_change_low"
_CHANGE_HIGH = "ff_change_high"
_P_VALUE = "ff_p_value"
_VERDICT = "ff_verdict"
_GATE_VERDICT = "ff_gate_verdict"
_GATE_REASON = "ff_gate_reason"

# The columns that every result has, and the column of the table of changes that each comes from.
_RESULT_COLUMNS = {
    "metric": METRIC,
    "baseline": BASELINE_VALUE,
    "candidate": VALUE,
    "change": CHANGE,
    "change_low": _CHANGE_LOW,
    "change_high": _CHANGE_HIGH,
    "p_value": _P_VALUE,
    "verdict": _VERDICT,
}


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`, and what a summary of it needs.

    Attributes:
        table: The result.
        overall: The same comparison over all the rows.
        findings: Every change whose verdict is not "unclear", with the lowest p-value first. `top` does not limit it.
        tested_count: How many changes were tested.
        untested_count: How many had no value or no interval to test.
        keys: The names of the keys of `by`.
        on: The name of the key that tells the arms apart, if one does.
        arm_names: The baseline's name, and then each candidate's.
        level: The confidence level.
        is_sorted: Whether the user chose the table's order.
        verdicts: With `max_drop`, the verdicts of that gate.
    """

    table: pl.DataFrame
    overall: pl.DataFrame
    findings: pl.DataFrame
    tested_count: int
    untested_count: int
    keys: tuple[str, ...]
    on: str | None
    arm_names: tuple[str, ...]
    level: float
    is_sorted: bool
    verdicts: pl.DataFrame | None


def compare_arms(
    log: LogInput, comparison: ComparisonSpec, max_drop: float | None, settings: Settings, *, with_overall: bool = True
) -> Comparison:
    """Compare each candidate with the baseline. Without `with_overall`, the result's `overall` is left empty."""
    settings = apply_default_level(settings)
    metric_spec = parse_metrics(settings, two_sides=True)
    z = metric_spec.z
    assert z is not None and settings.ci is not None
    if metric_spec.filter_family("drift"):
        _check_can_measure_drift(log, comparison, metric_spec, settings)
    if max_drop is not None:
        max_drop = parse_max_drop("max_drop", max_drop)
        check_can_judge(metric_spec, "max_drop")
        check_max_drop(metric_spec.metrics, max_drop)

    measure = partial(_measure_changes, log, metric_spec, is_gated=max_drop is not None, with_overall=with_overall)
    measured = _compare_models(comparison, settings, measure) if settings.models else measure(comparison, settings)
    arm_counts, changes, overall_changes = measured
    note_untested_metrics(arm_counts.metric_spec, arm_counts.counts.tally.spec.cluster)

    verdicts = None
    if max_drop is not None:
        changes = _sort_for_gate(changes, arm_counts)
        verdicts = _judge_max_drop(changes, arm_counts, max_drop, z)
        changes = changes.with_columns(verdicts["verdict"].alias(_GATE_VERDICT), verdicts["reason"].alias(_GATE_REASON))

    tested = changes[_P_VALUE].count()
    return Comparison(
        table=_build_result(changes, arm_counts),
        overall=_build_result(overall_changes, arm_counts.to_overall()) if with_overall else pl.DataFrame(),
        findings=_list_findings(changes, arm_counts),
        tested_count=tested,
        untested_count=changes.height - tested,
        keys=arm_counts.key_names,
        on=arm_counts.on.name if arm_counts.on else None,
        arm_names=arm_counts.names,
        level=settings.ci,
        is_sorted=bool(settings.sort),
        verdicts=verdicts,
    )


class _Changes(NamedTuple):
    """The arms, and the tested changes in each slice and over all the rows."""

    arm_counts: ArmCounts
    by_slice: pl.DataFrame
    overall: pl.DataFrame


def _measure_changes(
    log: LogInput,
    metric_spec: MetricSpec,
    comparison: ComparisonSpec,
    settings: Settings,
    *,
    is_gated: bool,
    with_overall: bool,
) -> _Changes:
    with count_arms(log, comparison, settings, metric_spec) as arm_counts:
        if not arm_counts.pairs:
            check_size_free(metric_spec.metrics, "this comparison")
        changes = _test_changes(_compute_changes(arm_counts), arm_counts)
        if arm_counts.counts.tally.spec.cluster:
            _note_clusters(changes, arm_counts, is_gated=is_gated)
        changes = add_narrow_reasons(changes, arm_counts.counts, arm_counts.metric_spec)
        warn_of_narrow_intervals(changes.drop_nulls(_P_VALUE), "comparison")
        note_on_classes(arm_counts.counts, arm_counts.metric_spec)
        if not with_overall or not (arm_counts.keys or settings.min_rows):
            return _Changes(arm_counts, changes, changes)
        return _Changes(arm_counts, changes, _test_changes(_compute_changes(arm_counts.to_overall()), arm_counts))


def _compare_models(
    comparison: ComparisonSpec, settings: Settings, measure: Callable[[ComparisonSpec, Settings], _Changes]
) -> _Changes:
    """Pair each model's column with the baseline's, and then test all their changes as one table."""
    models = name_models(settings)
    names = _choose_models(comparison, list(models))
    against = ComparisonSpec(against=models[names[0]])
    with collect_messages():  # Each pair would repeat the same notes.
        parts = [measure(against, replace(settings, models=(models[name],))) for name in names[1:]]
    arms = tuple(Arm(name, pl.Series("value", [name])) for name in names)
    arm_counts = replace(parts[0].arm_counts, names=names, on=KeySpec.for_column(MODEL, "models"), arms=arms)
    check_key_names(arm_counts.keys, [MODEL])

    def combine(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
        named = (
            table.with_columns(pl.lit(arm, pl.Int64).alias(ARM), pl.lit(names[arm]).alias(_CANDIDATE))
            for arm, table in enumerate(tables, 1)
        )
        return _test_changes(pl.concat(named, how="diagonal_relaxed"), arm_counts)

    return _Changes(arm_counts, combine(part.by_slice for part in parts), combine(part.overall for part in parts))


def _choose_models(comparison: ComparisonSpec, models: Sequence[str]) -> tuple[str, ...]:
    """The baseline's name, and then each candidate's."""
    baseline = str(comparison.baseline)
    for option, name in (("baseline", baseline), *(("candidate", name) for name in comparison.candidates)):
        if name not in models:
            message = f"{format_option(option, name)} is none of the models. {describe_choices(name, models, 'models')}"
            raise FourfoldError(message, option=option, value=name)
    candidates = [name for name in comparison.candidates or models if name != baseline]
    if not candidates:
        raise FourfoldError(f"There is no model to compare with the baseline {baseline!r}.", option="models")
    return (baseline, *candidates)


def _check_can_measure_drift(
    log: LogInput, comparison: ComparisonSpec, metric_spec: MetricSpec, settings: Settings
) -> None:
    name = metric_spec.filter_family("drift")[0].name
    if settings.models:
        raise FourfoldError(f"{name} compares two separate sets of rows, and models share theirs.", option="models")
    if comparison.against or comparison.pair_by:
        option = "against" if comparison.against else "pair_by"
        advice = f"Tell the sides apart with {format_option('on')}" if comparison.against else "Leave that out"
        raise FourfoldError(
            f"{name} compares two separate sets of rows, and {format_option(option)} pairs them. {advice}.",
            option=option,
        )
    if spec := read_count_spec(log):
        check_drift_has_one_score(metric_spec, spec)


def note_untested_metrics(metric_spec: MetricSpec, cluster: str | None) -> None:
    if cluster:
        note_metrics_without_interval(cluster, metric_spec, "no change of it is tested")
        return
    for metric in metric_spec.metrics:
        if not has_interval_with_average(metric, metric_spec.average):
            note(f"{metric.name} has no sound interval in closed form, so its changes are not tested.")


def _note_clusters(changes: pl.DataFrame, arm_counts: ArmCounts, *, is_gated: bool) -> None:
    """Say what `cluster` does to the intervals of these changes."""
    counts = arm_counts.counts
    if is_gated:
        check_can_judge_clustered(arm_counts.metric_spec, "max_drop")
    metric_spec = arm_counts.metric_spec.with_metrics(list_clustered_metrics(arm_counts.metric_spec))
    if not metric_spec.metrics:
        return
    if not arm_counts.pairs:
        note_rows_without_unit(counts, arm_counts.metric_spec)
        note_units_on_both_sides(counts)
    with suppress_messages():
        independent = _compute_changes(replace(arm_counts, counts=without_clusters(counts), metric_spec=metric_spec))
    ids = [*counts.ids, METRIC]
    width = pl.col(CHANGE_MARGIN_LOW) + pl.col(CHANGE_MARGIN_HIGH)
    widths = join_nulls_equal(
        independent.select(*cols(ids), ff_independent=width), changes.select(*cols(ids), ff_clustered=width), ids
    )
    by_metric = {metric.name: widths.filter(pl.col(METRIC) == metric.name) for metric in metric_spec.metrics}
    note_widening(
        counts,
        {name: (rows["ff_independent"], rows["ff_clustered"]) for name, rows in by_metric.items()},
        is_gated=is_gated,
    )


def _compute_changes(arm_counts: ArmCounts) -> pl.DataFrame:
    """Compute a table of changes, for the slices whose larger arm has `min_rows` rows."""
    counts = arm_counts.counts
    if arm_counts.pairs:
        changes = compute_paired_changes(arm_counts.pairs, without_clusters(counts), arm_counts.metric_spec)
        if counts.tally.spec.cluster:
            changes = widen_paired_changes(changes, arm_counts.pairs, counts, arm_counts.metric_spec)
    else:
        changes = compute_unpaired_changes(counts, arm_counts.metric_spec, arm_counts.candidate_count)
    candidate_name = pl.col(ARM).replace_strict(dict(enumerate(arm_counts.names)), return_dtype=pl.String)
    is_large = pl.max_horizontal(SLICE_ROWS, BASELINE_SIZE) >= counts.settings.min_rows
    return changes.filter(is_large).with_columns(candidate_name.alias(_CANDIDATE))


def _test_changes(changes: pl.DataFrame, arm_counts: ArmCounts) -> pl.DataFrame:
    """Add each change's interval, p-value and verdict."""
    z = arm_counts.metric_spec.z
    assert z is not None

    metrics = arm_counts.metric_spec.metrics
    change = pl.col(CHANGE)
    margin_low = pl.col(CHANGE_MARGIN_LOW)
    margin_high = pl.col(CHANGE_MARGIN_HIGH)
    p_values = two_sided_p_value(changes.select(z_score(change, margin_low, margin_high, z)).to_series())
    if DISTANCE_ERROR in changes.columns:
        is_distance = changes[DISTANCE_ERROR].is_not_null()
        p_values = ks_p_value(changes[CHANGE] / changes[DISTANCE_ERROR]).zip_with(is_distance, p_values)
    verdict = (
        pl.when(~holm_rejections(p_values, significance_level(z)))
        .then(pl.lit("unclear"))
        .when(change > 0)
        .then(look_up_by_metric(metrics, partial(_name_verdict, is_increase=True), pl.String))
        .otherwise(look_up_by_metric(metrics, partial(_name_verdict, is_increase=False), pl.String))
    )
    largest_change = look_up_range_width(metrics)
    is_signed = look_up_by_metric(metrics, lambda metric: metric.family != "drift", pl.Boolean)
    lowest_change = pl.when(is_signed).then(-largest_change).otherwise(0.0)
    return changes.with_columns(
        (change - margin_low).clip(lowest_change, largest_change).alias(_CHANGE_LOW),
        (change + margin_high).clip(-largest_change, largest_change).alias(_CHANGE_HIGH),
        p_values.alias(_P_VALUE),
        verdict.alias(_VERDICT),
    )


def _name_verdict(metric: Metric, *, is_increase: bool) -> str:
    """Name the verdict on a significant change."""
    if metric.family == "drift":
        return "drifted"  # It need be no harm.
    if metric.best is None:
        return "higher" if is_increase else "lower"
    return "better" if is_increase == (metric.best == "high") else "worse"


def _list_naming_columns(arm_counts: ArmCounts) -> list[str]:
    """List the columns that name a change: the keys, and the class and the candidate where there are several."""
    columns = [*arm_counts.key_names, *list_class_columns(arm_counts.metric_spec)]
    if arm_counts.candidate_count > 1:
        columns.append(_CANDIDATE)
    return columns


def _slice_name(arm_counts: ArmCounts) -> pl.Expr:
    return format_slice(_list_naming_columns(arm_counts), arm_counts.groupings)


def _list_findings(changes: pl.DataFrame, arm_counts: ArmCounts) -> pl.DataFrame:
    significant = changes.filter(pl.col(_VERDICT) != "unclear").with_columns(_slice_name(arm_counts).alias(SLICE_NAME))
    return significant.sort(_P_VALUE, SLICE_NAME).select(segment=SLICE_NAME, **_RESULT_COLUMNS)


# The gate of `max_drop`


def _sort_for_gate(changes: pl.DataFrame, arm_counts: ArmCounts) -> pl.DataFrame:
    """Put the changes in the order of the gate's verdicts: by metric, and then by slice."""
    metric_order = pl.col(METRIC).cast(build_metric_enum(arm_counts.metric_spec.metrics))
    return changes.sort(metric_order, *cols(_list_naming_columns(arm_counts)), nulls_last=True)


def _judge_max_drop(changes: pl.DataFrame, arm_counts: ArmCounts, max_drop: float, z: float) -> pl.DataFrame:
    """Give a verdict on each change. The changes must be sorted by metric, and the verdicts are in the same order."""
    if changes.is_empty():
        min_rows = arm_counts.counts.settings.min_rows
        message = f"No slice has {min_rows:,} rows to gate. Lower {format_option('min_rows')}."
        raise FourfoldError(message, option="min_rows", value=min_rows)
    gate_name = f"max_drop {max_drop:g} against {arm_counts.names[0]}"
    checks = []
    for metric in arm_counts.metric_spec.metrics:
        metric_changes = changes.filter(pl.col(METRIC) == metric.name)
        limit = Limit.for_drop(metric, max_drop)
        checks.append(build_checks(metric_changes, limit, z, gate=gate_name, slice_name=_slice_name(arm_counts)))
    return decide_verdicts(pl.concat(checks), z)


# The result


def _build_result(changes: pl.DataFrame, arm_counts: ArmCounts) -> pl.DataFrame:
    counts = arm_counts.counts
    on = arm_counts.on
    columns = _result_columns(changes, arm_counts)
    changes = changes.with_columns(
        pl.col(METRIC).cast(build_metric_enum(arm_counts.metric_spec.metrics)),
        pl.max_horizontal(SLICE_ROWS, BASELINE_SIZE).alias(SLICE_ROWS),
    )

    # These come between the keys and the metric, and order the rows of a slice.
    leading: dict[str, Expr] = {}
    if arm_counts.metric_spec.average == "none":
        class_type = infer_class_type(changes[CLASS].drop_nulls().unique().to_list())
        leading["class"] = cast_class(column(CLASS), class_type)
    if on is not None:
        check_key_names([on], [*columns, "class"])
        if counts.settings.slicing != "cross":
            check_key_names([on], ["slice"])
        leading[on.name] = column(_CANDIDATE)
        changes = _cast_candidates(changes, arm_counts, has_own_order=bool(on.edges or counts.settings.models))

    query = finalize_result(
        from_frame(changes),
        arm_counts.keys,
        arm_counts.groupings,
        counts.settings,
        leading | columns,
        within=[*leading, "metric"],
    )
    result = collect(query)

    enums = [name for name, dtype in result.schema.items() if isinstance(dtype, pl.Enum)]
    # The name of a range is no period, so it cannot be compared with the first provisional one.
    marked = counts.mark_provisional(result.select(cols(name for name in result.columns if name not in enums)))
    added = [marked[name] for name in marked.columns if name not in result.columns]
    return result.with_columns(*(col(name).cast(pl.String) for name in enums), *added)


def _result_columns(changes: pl.DataFrame, arm_counts: ArmCounts) -> dict[str, Expr]:
    """The result's columns from `metric` on."""
    columns = {name: column(source) for name, source in _RESULT_COLUMNS.items()}
    tally = arm_counts.counts.tally
    if arm_counts.pairs and (has_scores_out_of_range(tally) or not tally.list_classes(LABEL)):
        # With no labels, or with scores for which the default threshold means nothing, no row is right or wrong.
        columns |= {"fixed": null("integer"), "broke": null("integer")}
    elif arm_counts.pairs:
        columns |= {"fixed": column(FIXED), "broke": column(BROKE)}
    if _GATE_VERDICT in changes.columns:
        columns |= {"gate": column(_GATE_VERDICT), "reason": column(_GATE_REASON)}
    return columns


def _cast_candidates(changes: pl.DataFrame, arm_counts: ArmCounts, *, has_own_order: bool) -> pl.DataFrame:
    """Show each candidate as its value, in the key's own type. Bins, ranges and models keep their names, as an enum."""
    candidates = arm_counts.arms[1:]
    if has_own_order or any(arm.kind is not ArmKind.VALUE for arm in candidates):
        names = list(dict.fromkeys(arm.name for arm in candidates))
        return changes.with_columns(pl.col(_CANDIDATE).cast(pl.Enum(names)))
    values = pl.concat([arm.values for arm in candidates])
    return changes.with_columns(values.gather(changes[ARM] - 1).alias(_CANDIDATE))
