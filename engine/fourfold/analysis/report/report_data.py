"""`build_report`: every figure that a report shows, each as `evaluate`, `matrix` or another command would give it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from fourfold.analysis.comparison.arm_counts import apply_default_level, check_arms_are_not_periods
from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.comparison.narrow_intervals import report_on_intervals
from fourfold.analysis.evaluate import compute_majority_accuracy, compute_metrics, note_clusters
from fourfold.analysis.last_periods import Span
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.matrix import compute_matrix_from_counts
from fourfold.analysis.report.excerpts import is_pipe, list_incomplete_periods
from fourfold.analysis.report.key_disparities import KeyDisparities, measure_key_disparities
from fourfold.analysis.report.key_roles import KeyRoles
from fourfold.analysis.report.last_span import ReportSpans, compare_with_span_before, find_report_spans
from fourfold.analysis.report.latest_run import GateResults, read_gate_results, read_run_warnings
from fourfold.analysis.report.leaderboard import Leaderboard, rank_models
from fourfold.analysis.report.model_comparison import ModelComparison, compare_models
from fourfold.analysis.report.period_drift import PeriodDrift, measure_drift
from fourfold.analysis.report.period_estimates import PeriodEstimates, estimate_periods
from fourfold.analysis.report.report_counts import ReportCounts, Row, TablesByKeys, count_for_report
from fourfold.analysis.report.score_summary import ScoreSummary, summarize_scores
from fourfold.analysis.report.slice_figures import SliceFigures, compute_slice_figures
from fourfold.analysis.report.weakest_slices import SliceSearchResult, find_weakest_slices
from fourfold.binding.keys import OVERALL, expand_slicing
from fourfold.binding.periods import PROVISIONAL, NoFinalRowsError, warn_if_provisional
from fourfold.binding.task import Binary
from fourfold.counts.metric_checks import has_scores_out_of_range
from fourfold.counts.spec import CountSpec
from fourfold.counts.task_changes import name_binary_classes
from fourfold.formulas.catalogue import CATALOGUE, parse_metrics
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.inputs.opening import NoRowsError, get_paths
from fourfold.ir.to_polars import col
from fourfold.notes import Message, collect_messages, suppress_messages
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.store.reader import find_stores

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
    # The filter that chose the rows: the user's, and that with which a tally or a store was counted.
    where: str | None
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
    # The periods that the figures pool, in order. None among them stands for rows with no date.
    periods: tuple[date | None, ...]
    # The last period whose metrics are final, where there are several periods.
    latest_period: Row | None
    first_provisional_period: date | None

    figures: SliceFigures
    # With `sort` or `top`, the rows that `evaluate` would list.
    sorted_slices: pl.DataFrame | None
    # None where the slices could not be searched.
    search: SliceSearchResult | None
    scores: ScoreSummary | None
    comparisons: tuple[ModelComparison, ...]
    gates: GateResults | None
    # Whether provisional periods are only in the figures over time, and in no other.
    leaves_out_provisional: bool = False
    messages: tuple[Message, ...] = ()
    estimates: PeriodEstimates | None = None
    drift: PeriodDrift | None = None
    disparities: KeyDisparities | None = None
    leaderboard: Leaderboard | None = None
    # With `last`, the span before it, if that has no rows to compare with.
    empty_span: Span | None = None

    @property
    def has_no_verdict(self) -> bool:
        """Whether the figures hold provisional periods that nobody asked for, since they could not be left out."""
        is_mixed_in = self.first_provisional_period is not None and not self.leaves_out_provisional
        return is_mixed_in and self.metric_spec.needs_label and not self.settings.include_provisional

    @property
    def slices(self) -> TablesByKeys:
        return {keys: table for keys, table in self.figures.pooled.items() if keys}

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return self.metric_spec.metrics

    @property
    def is_multiclass(self) -> bool:
        """Whether there is no one positive class, which is so of tags too."""
        return not isinstance(self.spec.task, Binary)


def build_report(
    log: LogInput,
    settings: Settings,
    comparison: ComparisonSpec | None = None,
    *,
    run_warnings: Sequence[Message] | None = None,
) -> ReportData:
    """Compute every figure of a report. Where the user did not give `by`, the keys are chosen.

    Notes and warnings are passed on as usual, and are also kept in the result, for the page. A run that is under
    way gives its own `run_warnings`. Otherwise those of a store's latest run are shown.
    """
    settings = apply_default_level(settings)
    with collect_messages() as messages, ExitStack() as open_logs:
        spans = find_report_spans(log, settings, needs_label=parse_metrics(settings).needs_label)
        counts, all_periods, leaves_out_provisional = _count(log, settings, comparison, spans, open_logs)
        with collect_messages() as on_provisional_periods:
            warn_if_provisional(all_periods.tally.provisional)
        if counts.tally.spec.cluster:
            note_clusters(counts.group_by(()), counts.metric_spec)
        report_on_intervals(_list_shown_slices(counts), counts.metric_spec)
        compared = []
        empty_span = None
        if spans is not None and spans.has_final_periods:
            if change := compare_with_span_before(log, all_periods, spans.pooled):
                compared.append(change)
            else:
                empty_span = spans.pooled.shift_back()
        if comparison is not None:
            compared.append(compare_models(log, counts, comparison))
        # Counting has noted what was left out, and each figure would note it again in its own words.
        with collect_messages(keep_notes=False):
            data = _compute_figures(log, counts, all_periods, compared)
        data = replace(
            data,
            empty_span=empty_span,
            estimates=estimate_periods(log, all_periods),
            drift=measure_drift(all_periods),
            disparities=measure_key_disparities(counts),
            leaderboard=rank_models(log, counts, settings.models),
        )
    # The page has words of its own for provisional periods.
    own_messages = [message for message in messages if message not in on_provisional_periods]
    if run_warnings is None:
        run_warnings = read_run_warnings(find_stores(log))
    data = replace(data, messages=(*run_warnings, *own_messages), leaves_out_provisional=leaves_out_provisional)
    return replace(data, search=None) if data.has_no_verdict else data


class _Counted(NamedTuple):
    # What the page pools, and what it draws over time. They are the same unless some periods are left out of the first.
    pooled: ReportCounts
    all_periods: ReportCounts
    leaves_out_provisional: bool


def _count(
    log: LogInput,
    settings: Settings,
    comparison: ComparisonSpec | None,
    spans: ReportSpans | None,
    open_logs: ExitStack,
) -> _Counted:
    on = comparison.on if comparison else None
    if spans is not None:
        if comparison is not None:
            check_arms_are_not_periods(log, comparison, spans.pooled)
        settings = spans.drawn.restrict(replace(settings, period=settings.period or spans.drawn.time))
    # With `last`, what there is to note is of the pooled periods, which the second count has.
    with collect_messages(keep_notes=spans is None):
        all_periods = open_logs.enter_context(count_for_report(log, settings, on))
    needs_final_labels = all_periods.metric_spec.needs_label and not settings.include_provisional
    waits_for_labels = needs_final_labels and _has_unfinished_labels(log, all_periods)

    if spans is not None:
        leaves_out = waits_for_labels and spans.has_final_periods
        pooled = spans.pooled.restrict(_keep_keys(log, settings, all_periods)).for_verdict(needs_label=leaves_out)
        return _Counted(open_logs.enter_context(count_for_report(log, pooled, on)), all_periods, leaves_out)
    if waits_for_labels:
        try:
            with suppress_messages():
                final = _keep_keys(log, settings, all_periods).for_verdict()
                return _Counted(open_logs.enter_context(count_for_report(log, final, on)), all_periods, True)
        except (NoFinalRowsError, NoRowsError):
            if comparison:  # Any other page can do without a verdict.
                raise
    return _Counted(all_periods, all_periods, False)


def _has_unfinished_labels(log: LogInput, counts: ReportCounts) -> bool:
    if counts.tally.provisional is not None:
        return True
    return bool(list_incomplete_periods(log))


def _keep_keys(log: LogInput, settings: Settings, all_periods: ReportCounts) -> Settings:
    """The settings for counting some of the periods again. Keys that were chosen from a log's first rows stay."""
    if all_periods.has_rows:
        if is_pipe(log):
            raise NoFinalRowsError("A report reads its log again for the final periods, which a pipe does not allow")
        settings = replace(settings, by=all_periods.tally.spec.keys, given=settings.given | {"by"})
    return settings


def _name_log(log: LogInput) -> tuple[str, ...]:
    if isinstance(log, DatabaseTable):
        return () if log.location.is_open_connection else (log.location.name,)
    return tuple(get_paths(log) or ())


def _join_filters(counts: ReportCounts) -> str | None:
    counted = None if counts.has_rows else counts.tally.spec.where
    filters = [text.strip() for text in (counted, counts.settings.user_where) if text]
    return " AND ".join(f"({text})" for text in filters) if len(filters) > 1 else next(iter(filters), None)


def _compute_figures(
    log: LogInput, counts: ReportCounts, all_periods: ReportCounts, comparisons: Sequence[ModelComparison]
) -> ReportData:
    """Compute the trend from `all_periods`, and all else from `counts`, which may lack the provisional ones."""
    provisional = all_periods.tally.provisional
    tally, plan = counts.tally, counts.sliced.plan
    overall = counts.evaluate_overall().row(0, named=True)
    has_cells = overall["n"] > 0 and not has_scores_out_of_range(tally)
    search = find_weakest_slices(counts)
    groupings = _list_table_groupings(counts, search, comparisons)
    figures = compute_slice_figures(counts, all_periods, groupings, has_cells=has_cells)
    versions = _rank_versions(all_periods, figures).alias("version")
    return ReportData(
        paths=_name_log(log),
        file_sizes=tuple(file.size for file in plan.log.files) if plan else (),
        row_count=tally.rows,
        where=_join_filters(counts),
        settings=counts.settings,
        spec=tally.spec,
        roles=counts.roles,
        metric_spec=counts.metric_spec,
        positive_name="positive" if counts.is_multiclass else tally.label_rule.name,
        binary_classes=() if counts.is_multiclass else tuple(name_binary_classes(tally)),
        overall=overall,
        matrix=_compute_matrix(counts) if has_cells and not counts.metric_spec.is_multilabel else None,
        by_class=_evaluate_classes(counts) if counts.is_multiclass else None,
        versions=tuple(versions.head(MAX_VERSIONS).sort(nulls_last=True)),
        version_count=len(versions),
        periods=counts.list_periods(),
        latest_period=_evaluate_latest_period(counts),
        first_provisional_period=provisional.since if provisional else None,
        figures=figures,
        sorted_slices=_evaluate_sorted_slices(counts),
        search=search,
        scores=summarize_scores(counts, by_version=len(versions) > 1),
        comparisons=tuple(comparisons),
        gates=read_gate_results(find_stores(log), counts.settings.user_where),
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


def _list_table_groupings(
    counts: ReportCounts, search: SliceSearchResult | None, comparisons: Sequence[ModelComparison]
) -> list[tuple[str, ...]]:
    """Those that the slicing asks for, and those of any slice that the page names."""
    groupings = list(counts.roles.list_groupings(counts.settings.slicing).values())
    if search is not None:
        groupings += [weak.slice.keys for weak in search.weakest]
    for comparison in comparisons:
        groupings += comparison.groupings.values()
    return groupings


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


def _rank_versions(counts: ReportCounts, figures: SliceFigures) -> pl.Series:
    """Every version, with the one that was last seen first. Ties, and versions with no time, go by size."""
    time, version = counts.roles.time, counts.roles.version
    if version is None:
        return pl.Series()
    over_time = figures.over_time.get((version,))
    if time is None or over_time is None:
        by_version = counts.evaluate([version], replace(counts.metric_spec, metrics=()))
        return by_version.sort("n", "unlabelled", descending=True, maintain_order=True)[version]
    sizes = pl.col("n", "unlabelled").sum()
    spans = over_time.group_by(col(version), maintain_order=True).agg(sizes, ff_last=col(time).max())
    return spans.sort("ff_last", "n", "unlabelled", descending=True, nulls_last=True, maintain_order=True)[version]
