"""A report's comparison: `compare` overall and by slice, and `explain`. They use the report's tally where they can."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from fourfold.analysis.compare import compare_arms, note_untested_metrics
from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.explain import can_explain, explain_change
from fourfold.analysis.report.excerpts import get_key
from fourfold.analysis.report.report_counts import ReportCounts, Slice
from fourfold.binding.keys import OVERALL, Groupings, expand_slicing
from fourfold.notes import collect_messages
from fourfold.options.settings import DEFAULT_SETTINGS, Settings
from fourfold.options.table import LogInput


@dataclass(frozen=True)
class EffectSplit:
    """A change, split into mix effect and model effect."""

    keys: tuple[str, ...]
    # The table of `explain` by those keys.
    by_slice: pl.DataFrame
    # Its sums, with a row for each metric.
    totals: pl.DataFrame


@dataclass(frozen=True)
class ModelComparison:
    """`overall` and `by_slice` are tables of `compare`."""

    # The column that names each row's candidate. It is None where two of the log's columns are compared.
    on: str | None
    baseline: str
    # The candidate's name where there is no such column.
    candidate: str
    overall: pl.DataFrame
    groupings: Groupings
    by_slice: pl.DataFrame | None
    effects: EffectSplit | None
    # With `last`: the periods before the last ones, and the last ones.
    spans: tuple[Sequence[date], Sequence[date]] | None = None
    # With `last`: the slices in which `find` locates the change, the most errors first.
    found: Sequence[Slice] = ()


def compare_models(log: LogInput, counts: ReportCounts, comparison: ComparisonSpec) -> ModelComparison:
    """Compare the candidates with the baseline, overall and in each slice that the tally has."""
    on, keys = counts.roles.compared, counts.roles.comparison_keys
    if on:
        comparison = replace(comparison, on=get_key(counts, on))
    if counts.has_rows and _needs_rows(counts, comparison):
        settings = make_overall_settings(counts, counts.settings)
    else:
        log = counts.tally
        settings = make_overall_settings(counts, DEFAULT_SETTINGS)

    # Each call would note the rows that are left out again, but of the compared arms alone. Only pairing has news.
    with collect_messages(keep_notes=_is_paired(comparison)):
        overall = compare_arms(log, comparison, None, settings, with_overall=False).table
    note_untested_metrics(counts.metric_spec, counts.tally.spec.cluster)

    groupings = expand_slicing(keys, counts.settings.slicing)
    by_slice = effects = None
    if keys and all(_has_arms_by(counts, grouping) for grouping in groupings.values()):
        with collect_messages(keep_notes=_is_paired(comparison)):
            by_slice = _compare_slices(log, counts, comparison, settings)
        with collect_messages(keep_notes=False):
            effects = _split_effects(log, counts, comparison, settings, overall)
    return ModelComparison(
        on=on,
        baseline=str(comparison.against if comparison.baseline is None else comparison.baseline),
        candidate=",".join(counts.tally.spec.decision_columns),
        overall=overall,
        groupings=groupings,
        by_slice=by_slice,
        effects=effects,
    )


def _is_paired(comparison: ComparisonSpec) -> bool:
    return bool(comparison.against or comparison.pair_by)


def _needs_rows(counts: ReportCounts, comparison: ComparisonSpec) -> bool:
    """Whether the log must be read again: a tally has no pairs, exact ranks or units."""
    ranks_exactly = bool(counts.metric_spec.filter_family("ranking")) and not counts.sliced.is_binned
    return _is_paired(comparison) or ranks_exactly or bool(counts.tally.spec.cluster)


def make_overall_settings(counts: ReportCounts, reading: Settings) -> Settings:
    """Settings for the report's metrics with no keys. `reading` has the options that say how to read the log."""
    if reading.negative_after is not None and reading.period is None and counts.roles.time is not None:
        # The rows were dated by a key of `by`, which these settings lack.
        time = get_key(counts, counts.roles.time)
        reading = replace(reading, period=replace(time, period="hour" if time.period == "hour" else "day"))
    return replace(
        reading,
        by=(),
        slicing="cross",
        metrics=tuple(metric.text for metric in counts.metric_spec.metrics),
        beta=(),
        average=counts.metric_spec.average,
        ci=counts.settings.ci,
        bins=counts.settings.bins,
        zero_division=None,
        include_provisional=counts.settings.include_provisional,
        min_rows=0,
        sort=(),
        top=None,
        # The user's options were checked when the log was counted, and must not be checked against these.
        given=frozenset(),
    )


def _compare_slices(
    log: LogInput, counts: ReportCounts, comparison: ComparisonSpec, settings: Settings
) -> pl.DataFrame:
    by = tuple(get_key(counts, name) for name in counts.roles.comparison_keys)
    settings = replace(settings, by=by, slicing=counts.settings.slicing, min_rows=counts.settings.min_rows)
    table = compare_arms(log, comparison, None, settings, with_overall=False).table
    if settings.slicing == "cross":
        return table
    return table.filter(pl.col("slice") != OVERALL)


def _split_effects(
    log: LogInput, counts: ReportCounts, comparison: ComparisonSpec, settings: Settings, overall: pl.DataFrame
) -> EffectSplit | None:
    """Explain the change of each metric that `explain` takes and that is defined in every arm."""
    skipped = set(overall.filter(pl.col("change").is_null())["metric"])
    if _is_paired(comparison):
        skipped |= {metric.name for metric in counts.metric_spec.filter_family("score")}
    ratios = [metric.text for metric in filter(can_explain, counts.metric_spec.metrics) if metric.name not in skipped]
    if counts.is_multiclass or not ratios:
        return None
    keys = counts.roles.comparison_keys
    if not _has_arms_by(counts, keys):
        keys = keys[:1]
    settings = replace(settings, by=tuple(get_key(counts, name) for name in keys), metrics=tuple(ratios))
    by_slice = explain_change(log, comparison, settings).table
    effects = pl.col("mix_effect", "model_effect", "total_effect")
    return EffectSplit(keys, by_slice, by_slice.group_by("metric", maintain_order=True).agg(effects.sum()))


def _has_arms_by(counts: ReportCounts, keys: tuple[str, ...]) -> bool:
    """Whether the tally tells the baseline from the candidates within each slice by these keys."""
    on = counts.roles.compared
    return counts.has_grouping((on, *keys) if on else keys)
