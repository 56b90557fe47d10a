"""`build_report`: every figure that a report shows, each as `evaluate`, `matrix` or another command would give it."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import polars as pl

from fourfold.analysis.comparison.arm_counts import apply_default_level
from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.comparison.interval_doubts import report_on_intervals
from fourfold.analysis.evaluate import compute_majority_accuracy, compute_metrics, note_clusters
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.matrix import compute_matrix_from_counts
from fourfold.analysis.report.excerpts import is_pipe
from fourfold.analysis.report.key_disparities import KeyDisparities, measure_key_disparities
from fourfold.analysis.report.key_roles import KeyRoles
from fourfold.analysis.report.leaderboard import Leaderboard, rank_models
from fourfold.analysis.report.model_comparison import ModelComparison, compare_models
from fourfold.analysis.report.period_drift import PeriodDrift, measure_drift
from fourfold.analysis.report.period_estimates import PeriodEstimates, estimate_periods
from fourfold.analysis.report.report_counts import ReportCounts, Row, TablesByKeys, count_for_report
from fourfold.analysis.report.score_summary import ScoreSummary, summarize_scores
from fourfold.analysis.report.weakest_slices import WeakSlice, find_weakest_slices
from fourfold.binding.keys import OVERALL, expand_slicing
from fourfold.binding.periods import PROVISIONAL, NoFinalRowsError, warn_if_provisional
from fourfold.binding.task import Binary
from fourfold.counts.metric_checks import has_scores_out_of_range
from fourfold.counts.spec import CountSpec
from fourfold.counts.task_changes import name_binary_classes
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.inputs.opening import NoRowsError, get_paths
from fourfold.ir.to_polars import col
from fourfold.notes import Message, collect_messages, suppress_messages
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.store.reader import find_stores, read_snapshot
from fourfold.store.several import read_all_verdicts

# A chart has a colour and a dash pattern for so many.
MAX_VERSIONS = 6
# The metrics of each class, in a multiclass task.
CLASS_METRICS = (CATALOGUE["precision"], CATALOGUE["recall"], CATALOGUE["f1"])


@dataclass(frozen=True)
class ConfusionMatrix:
    # The table of `matrix`, with classes as text and with `row_fraction`: the cell's part of its actual class.
    cells: pl.DataFrame
    accuracy: float | None
    # The accuracy of always answering the commonest label.
    majority_accuracy: float | None


@dataclass(frozen=True)
class ReportData:
    """Everything that a report says. Tables and rows are those of `evaluate`, unless a comment says otherwise."""

    # The log's paths as they were given, of which a log in memory has none.
    paths: tuple[str, ...]
    # The size in bytes of each file that was scanned. A tally or a store is not scanned.
    file_sizes: tuple[int, ...]
    row_count: int
    settings: Settings
    spec: CountSpec
    roles: KeyRoles
    metric_spec: MetricSpec

    # What a sentence on a metric calls the positive class.
    positive_name: str
    # The positive class and the negative one, as the labels write them. It is empty for a multiclass task.
    binary_classes: tuple[str, ...]

    overall: Row
    matrix: ConfusionMatrix | None
    # CLASS_METRICS for each class of a multiclass task.
    by_class: pl.DataFrame | None

    # The versions that are drawn, and how many there are in all.
    versions: tuple[Any, ...]
    version_count: int
    # By period, and by version too where the tally crosses them.
    over_time: pl.DataFrame | None
    # The last period whose metrics are final, where there are several periods.
    latest_period: Row | None
    first_provisional_period: date | None
    # Whether provisional periods are only in `over_time`, and in no other figure.
    leaves_out_provisional: bool

    slices: TablesByKeys
    # With `sort` or `top`, the rows that `evaluate` would list.
    sorted_slices: pl.DataFrame | None
    # None where the slices could not be tested.
    weakest_slices: tuple[WeakSlice, ...] | None
    scores: ScoreSummary | None
    comparison: ModelComparison | None
    # For stores, the verdicts of each one's latest run.
    verdicts: pl.DataFrame | None
    messages: tuple[Message, ...] = ()
    estimates: PeriodEstimates | None = None
    drift: PeriodDrift | None = None
    disparities: KeyDisparities | None = None
    leaderboard: Leaderboard | None = None

    @property
    def has_no_verdict(self) -> bool:
        """Whether the figures hold provisional periods that nobody asked for, since they could not be left out."""
        is_mixed_in = self.first_provisional_period is not None and not self.leaves_out_provisional
        return is_mixed_in and self.metric_spec.needs_label and not self.settings.include_provisional

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return self.metric_spec.metrics

    @property
    def is_multiclass(self) -> bool:
        """Whether there is no one positive class, which is so of tags too."""
        return not isinstance(self.spec.task, Binary)


def build_report(log: LogInput, settings: Settings, comparison: ComparisonSpec | None = None) -> ReportData:
    """Compute every figure of a report. Where the user did not give `by`, the keys are chosen.

    Notes and warnings are passed on as usual, and are also kept in the result, for the page.
    """
    on = comparison.on if comparison else None
    settings = apply_default_level(settings)
    with collect_messages() as messages, ExitStack() as open_logs:
        counts = all_periods = open_logs.enter_context(count_for_report(log, settings, on))
        with collect_messages() as on_provisional_periods:
            warn_if_provisional(counts.tally.provisional)
        needs_final_labels = counts.metric_spec.needs_label and not settings.include_provisional
        if needs_final_labels and _has_unfinished_labels(log, counts):
            try:
                with suppress_messages():
                    final_settings = _leave_out_provisional(log, settings, counts)
                    counts = open_logs.enter_context(count_for_report(log, final_settings, on))
            except (NoFinalRowsError, NoRowsError):
                if comparison:  # Any other page can do without a verdict.
                    raise
        if counts.tally.spec.cluster:
            note_clusters(counts.group_by(()), counts.metric_spec)
        report_on_intervals(_list_shown_slices(counts), counts.metric_spec)
        compared = compare_models(log, counts, comparison) if comparison else None
        # Counting has noted what was left out, and each figure would note it again in its own words.
        with collect_messages(keep_notes=False):
            data = _compute_figures(log, counts, all_periods, compared)
        data = replace(data, estimates=estimate_periods(log, all_periods), drift=measure_drift(all_periods))
        data = replace(data, disparities=measure_key_disparities(counts))
        data = replace(data, leaderboard=rank_models(log, counts, settings.models))
    # The page has words of its own for provisional periods.
    data = replace(data, messages=tuple(message for message in messages if message not in on_provisional_periods))
    return replace(data, weakest_slices=None) if data.has_no_verdict else data


def _has_unfinished_labels(log: LogInput, counts: ReportCounts) -> bool:
    if counts.tally.provisional is not None:
        return True
    return any(read_snapshot(store, lambda snapshot: snapshot.manifest.incomplete) for store in find_stores(log))


def _leave_out_provisional(log: LogInput, settings: Settings, all_periods: ReportCounts) -> Settings:
    """The settings for counting the final periods alone. Keys that were chosen from a log's first rows stay."""
    if all_periods.has_rows:
        if is_pipe(log):
            raise NoFinalRowsError("A report reads its log again for the final periods, which a pipe does not allow")
        settings = replace(settings, by=all_periods.tally.spec.keys, given=settings.given | {"by"})
    return settings.for_verdict()


def _name_log(log: LogInput) -> tuple[str, ...]:
    if isinstance(log, DatabaseTable):
        return () if log.location.is_open_connection else (log.location.name,)
    return tuple(get_paths(log) or ())


def _compute_figures(
    log: LogInput, counts: ReportCounts, all_periods: ReportCounts, comparison: ModelComparison | None
) -> ReportData:
    """Compute the trend from `all_periods`, and all else from `counts`, which may lack the provisional ones."""
    provisional = all_periods.tally.provisional
    tally, plan = counts.tally, counts.sliced.plan
    overall = counts.evaluate_overall().row(0, named=True)
    has_cells = overall["n"] > 0 and not has_scores_out_of_range(tally) and not counts.metric_spec.is_multilabel
    slices = _evaluate_slices(counts)
    over_time = _evaluate_over_time(all_periods)
    versions = _rank_versions(all_periods, over_time).alias("version")
    stores = find_stores(log)
    return ReportData(
        paths=_name_log(log),
        file_sizes=tuple(file.size for file in plan.log.files) if plan else (),
        row_count=tally.rows,
        settings=counts.settings,
        spec=tally.spec,
        roles=counts.roles,
        metric_spec=counts.metric_spec,
        positive_name="positive" if counts.is_multiclass else tally.label_rule.name,
        binary_classes=() if counts.is_multiclass else tuple(name_binary_classes(tally)),
        overall=overall,
        matrix=_compute_matrix(counts) if has_cells else None,
        by_class=_evaluate_classes(counts) if counts.is_multiclass else None,
        versions=tuple(versions.head(MAX_VERSIONS).sort(nulls_last=True)),
        version_count=len(versions),
        over_time=over_time,
        latest_period=_evaluate_latest_period(counts),
        first_provisional_period=provisional.since if provisional else None,
        leaves_out_provisional=counts is not all_periods,
        slices=slices,
        sorted_slices=_evaluate_sorted_slices(counts),
        weakest_slices=find_weakest_slices(counts, slices, overall),
        scores=summarize_scores(counts, by_version=len(versions) > 1),
        comparison=comparison,
        verdicts=read_all_verdicts(stores) if stores else None,
    )


def _compute_matrix(counts: ReportCounts) -> ConfusionMatrix:
    overall = counts.group_by(())
    # Sorted before the cast, so that classes that are numbers keep their order.
    cells = (
        compute_matrix_from_counts(overall)
        .sort("actual", "predicted")
        .cast({"actual": pl.String, "predicted": pl.String})
    )
    size = pl.col("weight" if counts.tally.spec.weight else "n")
    accuracy = counts.evaluate((), replace(counts.metric_spec, metrics=(CATALOGUE["accuracy"],)))
    return ConfusionMatrix(
        cells=cells.with_columns(row_fraction=(size / size.sum().over("actual")).fill_nan(None)),
        accuracy=accuracy["accuracy"].item(),
        majority_accuracy=compute_majority_accuracy(overall),
    )


def _evaluate_classes(counts: ReportCounts) -> pl.DataFrame:
    return counts.evaluate((), replace(counts.metric_spec, metrics=CLASS_METRICS, average="none"))


def _evaluate_slices(counts: ReportCounts) -> TablesByKeys:
    groupings = counts.roles.list_groupings(counts.settings.slicing).values()
    min_rows = counts.settings.min_rows
    return {keys: counts.evaluate(keys, min_rows=min_rows) for keys in groupings if counts.has_grouping(keys)}


def _list_shown_slices(counts: ReportCounts) -> list[SlicedCounts]:
    """The counts overall, and by each grouping of the section on slices."""
    groupings = filter(counts.has_grouping, counts.roles.list_groupings(counts.settings.slicing).values())
    return [counts.group_by(()), *(counts.group_by(keys, counts.settings.min_rows) for keys in groupings)]


def _evaluate_sorted_slices(counts: ReportCounts) -> pl.DataFrame | None:
    settings, keys = counts.settings, counts.roles.slice_keys
    if not keys or not (settings.sort or settings.top):
        return None
    groupings = {name: grouping for name, grouping in expand_slicing(keys, settings.slicing).items() if name != OVERALL}
    return compute_metrics(replace(counts.sliced, groupings=groupings), counts.metric_spec)


def _evaluate_over_time(counts: ReportCounts) -> pl.DataFrame | None:
    roles = counts.roles
    if roles.time is None:
        return None
    return counts.evaluate(roles.trend_keys if counts.has_grouping(roles.trend_keys) else [roles.time])


def _evaluate_latest_period(counts: ReportCounts) -> Row | None:
    time = counts.roles.time
    if time is None:
        return None
    periods = counts.evaluate([time]).filter(col(time).is_not_null())
    waits_for_labels = counts.metric_spec.needs_label and PROVISIONAL in periods.columns
    settled = periods.filter(~pl.col(PROVISIONAL)) if waits_for_labels else periods
    if periods.height < 2 or settled.is_empty():
        return None
    return settled.row(-1, named=True)


def _rank_versions(counts: ReportCounts, over_time: pl.DataFrame | None) -> pl.Series:
    """Every version, with the one that was last seen first. Ties, and versions with no time, go by size."""
    time, version = counts.roles.time, counts.roles.version
    if version is None:
        return pl.Series()
    if time is None or over_time is None or version not in over_time.columns:
        by_version = counts.evaluate([version], replace(counts.metric_spec, metrics=()))
        return by_version.sort("n", "unlabelled", descending=True, maintain_order=True)[version]
    sizes = pl.col("n", "unlabelled").sum()
    spans = over_time.group_by(col(version), maintain_order=True).agg(sizes, ff_last=col(time).max())
    return spans.sort("ff_last", "n", "unlabelled", descending=True, nulls_last=True, maintain_order=True)[version]
