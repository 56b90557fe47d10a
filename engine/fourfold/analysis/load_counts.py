"""Load the tally that a command works on, from a log, a tally, or one store or several."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import polars as pl

from fourfold.analysis.last_periods import apply_last
from fourfold.analysis.model_scan import ModelLog
from fourfold.analysis.results import finalize_result
from fourfold.analysis.unused_options import (
    note_unused_aging_options,
    note_unused_on_counted_log,
    note_unused_on_counts,
    note_unused_on_pairs,
    note_unused_without_provisional,
)
from fourfold.binding.keys import OVERALL, Groupings, expand_slicing
from fourfold.binding.open_log import keep_referenced_columns, open_log
from fourfold.binding.periods import (
    PROVISIONAL,
    NoFinalRowsError,
    Provisional,
    format_period,
    note_provisional_left_out,
    warn_if_provisional,
)
from fourfold.binding.task import Task, has_one_binary_score
from fourfold.counts.regroup import regroup
from fourfold.counts.spec import CountSpec, RequiredStats, TableKind, allow_missing_label, choose_kept_stats
from fourfold.counts.tally import Counts
from fourfold.counts.task_changes import settle_task
from fourfold.engines.exact_ranking import RankingSpec, rank_scores
from fourfold.engines.plan import ScanPlan, plan_scan
from fourfold.engines.scan import count_log
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import ACTUAL, FLAGGED, GROUPING, LABEL, PREDICTED
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.log import Log
from fourfold.inputs.opening import no_rows_error
from fourfold.ir.expressions import Expr, column
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import col, collect, from_frame
from fourfold.notes import note
from fourfold.options.settings import Settings, check_label_options
from fourfold.options.table import LogInput
from fourfold.store.reader import find_stores, is_store
from fourfold.store.several import find_shared_spec, read_regrouped, read_snapshots

# A query over a tally with more rows than this is collected as a large one.
LARGE_TALLY = 50_000


@dataclass(frozen=True)
class SlicedCounts:
    """A tally, with the groupings of its keys that a result shows.

    `plan` is the scan that counted it, for as long as its log is open. Exact ranking needs it to read the rows again.
    """

    tally: Counts
    settings: Settings
    groupings: Groupings
    plan: ScanPlan | None = None

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys that are in any of the groupings."""
        return tuple(dict.fromkeys(key for keys in self.groupings.values() for key in keys))

    @property
    def ids(self) -> tuple[str, ...]:
        """The columns that tell slices apart."""
        return (GROUPING, *self.keys) if len(self.groupings) > 1 else self.keys

    @property
    def is_binned(self) -> bool:
        """Whether scores are ranked by their bins, and not exactly from the log's rows."""
        return self.plan is None or self.settings.approximate

    def to_overall(self) -> Self:
        """The same counts as one slice, which no option filters out."""
        settings = replace(self.settings, slicing="cross", min_rows=0, sort=(), top=None)
        return replace(self, groupings={OVERALL: ()}, settings=settings)

    def with_task(self, task: Task) -> Self:
        """The same counts, with their labels read for this task."""
        if task == self.tally.spec.task:
            return self
        return replace(self, tally=replace(self.tally, spec=replace(self.tally.spec, task=task)))

    def by_slice(self, kind: TableKind) -> Query:
        """One of the tally's tables, summed by each grouping."""
        return from_frame(self.tally.sum_by_grouping(kind, self.groupings))

    def binarize(self, kind: TableKind) -> Query:
        """As `by_slice`, with the boolean ACTUAL, and with FLAGGED if the table has predictions."""
        query = self.by_slice(kind)
        rule = self.tally.label_rule
        booleans = {ACTUAL: rule.labels.binarize(column(LABEL))}
        if PREDICTED in query.names:
            booleans[FLAGGED] = rule.predictions.binarize(column(PREDICTED))
        return query.add(booleans)

    def rank_exactly(self, ranking: RankingSpec) -> Query:
        """Rank the scores of every slice exactly, from the log's rows."""
        assert self.plan is not None
        tables = {name: rank_scores(self.plan, self.tally, ranking, keys) for name, keys in self.groupings.items()}
        stacked = stack_groupings(tables)
        return from_frame(stacked if GROUPING in self.ids else stacked.drop(GROUPING))

    def collect_result(self, query: Query, columns: Mapping[str, Expr], within: Iterable[str] = ()) -> pl.DataFrame:
        """Collect a query as a command's result. `finalize_result` describes the arguments."""
        query = finalize_result(query, self.tally.spec.keys, self.groupings, self.settings, columns, within)
        is_large = any(table.height > LARGE_TALLY for table in self.tally.tables.values())
        return self.mark_provisional(collect(query, is_large=is_large))

    def mark_provisional(self, result: pl.DataFrame) -> pl.DataFrame:
        """Add the column `provisional` to a result, if any of its rows is of a period that still waits for labels."""
        provisional = self.tally.provisional
        if provisional is None or PROVISIONAL in result.columns:
            return result
        conditions = [col(key) >= first for key, first in provisional.first_values.items() if key in result.columns]
        if not conditions:
            return result
        marked = result.with_columns(pl.any_horizontal(conditions).fill_null(False).alias(PROVISIONAL))
        return marked if marked[PROVISIONAL].any() else result


def stack_groupings(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Stack a table for each grouping, with its name as GROUPING. A key that a grouping lacks is null in its rows."""
    named = [table.with_columns(pl.lit(name).alias(GROUPING)) for name, table in tables.items()]
    return pl.concat(named, how="diagonal_relaxed")


def holds_only_counts(log: LogInput) -> bool:
    """Whether a tally or a store stands in for the log, so that there are no rows to read."""
    return is_store(log) or isinstance(log, Counts)


def uses_binned_scores(log: LogInput, settings: Settings) -> bool:
    """Whether scores will be ranked by their bins: on request, or because there are no rows to rank."""
    return settings.approximate or holds_only_counts(log)


def read_count_spec(log: LogInput) -> CountSpec | None:
    """What a tally or a store counted, without reading any counts. None for a log of rows."""
    if stores := find_stores(log):
        return read_snapshots(stores, find_shared_spec)
    return log.spec if isinstance(log, Counts) else None


@contextmanager
def load_counts(log: LogInput, settings: Settings, stats: RequiredStats) -> Iterator[SlicedCounts]:
    """Count a log, which stays open inside the block, or regroup a tally or a store. Having no rows is an error."""
    if not isinstance(log, ModelLog):  # That is done once for all the models, as their log is opened.
        settings = apply_last(log, settings)
    with _open_counts(log, settings, replace(stats, averages_two_classes=True)) as (tally, plan):
        if not tally.rows:
            raise no_rows_error(plan.log.settings if plan else settings)
        if stats.needs_label and not tally.list_classes(LABEL):
            _check_log_had_label_column(log)
        tally = settle_task(tally, settings, stats)
        if plan is not None and not has_one_binary_score(tally.spec.task) and tally.spec.task != plan.spec.task:
            plan = replace(plan, spec=replace(plan.spec, task=tally.spec.task))
        yield SlicedCounts(tally, settings, expand_slicing(tally.spec.key_names, settings.slicing), plan)


def _check_log_had_label_column(log: LogInput) -> None:
    """Refuse a tally or a store whose log has no label, as that log itself would be refused."""
    if isinstance(log, Counts) and log.lacks_label_column:
        raise FourfoldError(
            f"The tally's log has no column {log.spec.label!r} for {format_option('label')}. Count it again with that "
            "option, or ask only for metrics that need no label, such as flag_rate.",
            option="label",
            value=log.spec.label,
        )
    stores = find_stores(log)
    manifests = read_snapshots(stores, lambda snapshots: [each.manifest for each in snapshots]) if stores else []
    if manifests and all(manifest.lacks_label_column for manifest in manifests):
        raise FourfoldError(
            "This needs labels, and the store's log has no column of them. Ask only for metrics that need none, as in "
            f"{format_option('metrics', 'flag_rate,coverage')}.",
            option="metrics",
        )


def read_counts(log: LogInput, settings: Settings, stats: RequiredStats) -> Counts:
    """As `load_counts`, but the log is closed on return, and the tally may have no rows."""
    with _open_counts(log, apply_last(log, settings), stats) as (tally, _):
        return tally


def count_for_later(log: LogInput, settings: Settings) -> Counts:
    """A tally of all that later calls may need. Whether they need a label is not yet known, so it may be missing."""
    settings = apply_last(log, settings)
    with _open_counts(log, settings, choose_kept_stats(settings), is_for_later=True) as (tally, plan):
        if plan is None:
            return replace(tally, lacks_label_column=isinstance(log, Counts) and log.lacks_label_column)
        label = settings.label
        if settings.from_counts:
            return tally
        if "label" in settings.given or settings.labels is not None or plan.log.find_sources_with(label):
            return tally
        note(f"The log has no column {label!r}, so this tally serves only the metrics that need no label.")
        return replace(tally, lacks_label_column=True)


@contextmanager
def _open_counts(
    log: LogInput, settings: Settings, stats: RequiredStats, *, is_for_later: bool = False
) -> Iterator[tuple[Counts, ScanPlan | None]]:
    with ExitStack() as stack:
        plan = None
        if stores := find_stores(log):
            tally = read_snapshots(stores, lambda snapshots: read_regrouped(snapshots, settings, stats))
            note_unused_on_counts(settings, stats, tally, "store")
        elif isinstance(log, Counts):
            tally = regroup(_keep_final_periods(log) if settings.only_final_periods else log, settings, stats)
            note_unused_on_counts(settings, stats, tally, "tally")
        elif isinstance(log, ModelLog):
            tally, plan = log.count(settings, stats, partial(_open_for_counting, stats=stats))
            note_unused_on_counted_log(settings, stats, tally)
        else:
            opened_log, provisional = stack.enter_context(_open_for_counting(log, settings, stats))
            plan = plan_scan(allow_missing_label(opened_log) if is_for_later else opened_log, stats)
            tally = count_log(plan)
            if provisional is not None:
                tally = replace(tally, provisional=provisional)
            note_unused_on_counted_log(settings, stats, tally)
        if stats.needs_label:
            warn_if_provisional(tally.provisional)
        yield tally, plan


def _open_for_counting(
    log: LogInput, settings: Settings, stats: RequiredStats
) -> AbstractContextManager[tuple[Log, Provisional | None]]:
    keep = keep_referenced_columns(settings, only_cells=stats.needs_only_cells and settings.labels is None)
    return open_log_with_provisional(log, settings, keep)


@contextmanager
def open_log_for_pairing(
    log: LogInput, settings: Settings, stats: RequiredStats, keep: ColumnFilter | None
) -> Iterator[Log]:
    """Open a log for a command that pairs its rows, and so counts them itself."""
    with open_log_with_provisional(log, settings, keep) as (opened_log, provisional):
        note_unused_on_pairs(settings)
        if stats.needs_label:
            warn_if_provisional(provisional)
        yield opened_log


@contextmanager
def open_log_with_provisional(
    log: LogInput, settings: Settings, keep: ColumnFilter | None
) -> Iterator[tuple[Log, Provisional | None]]:
    """Open a log, and join its labels if they have their own files. Also gives the periods that wait for labels."""
    check_label_options(settings)
    if settings.last is not None:
        settings = apply_last(log, settings)
        if keep is not None and keep.texts is not None:
            keep = replace(keep, texts=(*keep.texts, settings.where or ""))
    if settings.negative_after is None and not settings.from_counts:
        note_unused_without_provisional(settings)
    if settings.labels is None:
        with open_log(log, settings, keep) as opened_log, opened_log.check_unchanged():
            note_unused_aging_options(settings)
            yield opened_log, None
    else:
        from fourfold.engines.label_join import open_labelled_log

        with open_labelled_log(log, settings, keep) as (opened_log, provisional):
            note_unused_aging_options(settings)
            if provisional is not None and settings.only_final_periods:
                note_provisional_left_out(provisional.since)
                provisional = None
            yield opened_log, provisional


def _keep_final_periods(tally: Counts) -> Counts:
    """A tally without its provisional periods, which only a key made from the rows' time can tell from the others."""
    provisional = tally.provisional
    if provisional is None:
        return tally
    since = format_period(provisional.since)
    time_key = provisional.finest_key
    if time_key is None or any(time_key not in keys for _, keys in tally.tables):
        raise NoFinalRowsError(f"The tally is not crossed by time, so it cannot leave out the periods from {since} on")
    first = provisional.first_values[time_key]
    is_final = (col(time_key) < first).fill_null(True)
    final = Counts(tally.spec, {table_id: table.filter(is_final) for table_id, table in tally.tables.items()})
    if not final.rows:
        raise NoFinalRowsError("All of the tally's rows still wait for labels")
    note_provisional_left_out(first)
    return final
