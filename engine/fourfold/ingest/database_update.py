"""A run on a table in a database: count its recent periods again, in one transaction."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, timedelta
from functools import cache, cached_property, partial

from fourfold.binding.keys import bind_key
from fourfold.binding.open_log import keep_referenced_columns, open_log
from fourfold.binding.periods import (
    as_datetime,
    describe_periods,
    get_period_unit,
    parse_dated_period,
)
from fourfold.binding.resolver import TIME_TYPES, ColumnResolver, TypedExpr
from fourfold.engines.label_join import open_labels, prepare_label_join
from fourfold.engines.label_rows import list_label_columns
from fourfold.front_end import format_option
from fourfold.ingest.cluster_update import update_cluster_sums
from fourfold.ingest.contribution_tables import ContributionTables, group_by_period
from fourfold.ingest.count_files import NewCounts
from fourfold.ingest.database_periods import DatabaseReconciler, PeriodSelection, select_due_periods
from fourfold.ingest.log_update import LogUpdate
from fourfold.ingest.read_columns import refuse_lost_columns
from fourfold.ingest.reconcile import PeriodChange, Reconciliation
from fourfold.ingest.repeated_ids import RepeatedIds
from fourfold.ingest.request import FileListing, format_version, list_files
from fourfold.ingest.store_spec import StoreSpec, bind_to_log
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log
from fourfold.ir.expressions import Expr, all_of, literal
from fourfold.notes import warn
from fourfold.options.keys import parse_key
from fourfold.store.draft import Draft
from fourfold.store.ledger import FileRecord, Ledger
from fourfold.store.manifest import Manifest, PeriodEntry

# A time on any zone's clock is within this of the same instant in UTC.
_ZONE_MARGIN = timedelta(days=1)
# Labels may be corrected, but a period does not lose more than this share of them that way.
_MAX_LOST_LABELS = 0.1


class DatabaseUpdate(LogUpdate):
    def _list_files(self, manifest: Manifest) -> FileListing:
        return list_files(self._request)  # Only labels may be in files.

    @cached_property
    def _entry(self) -> LogFile:
        """What stands for the table in the ledger. It names no server, so the database may move."""
        return LogFile(f"table {self._request.settings.table}", 0, str(self._manifest.generation))

    @cached_property
    def _selection(self) -> PeriodSelection:
        record = self.ledger.log_files.get(self._entry.path)
        return select_due_periods(
            self._request,
            self._manifest,
            recounts_all=self._reads_all_files or self._job_changes.needs_recount,
            has_read_all=record is not None and record.window is None,
        )

    @cached_property
    def _log(self) -> Log:
        """The rows of the periods to read. With `unique` they are copied, since the store keeps every id."""
        request = self._request
        assert request.database is not None
        table = replace(request.database.table, needs_rows=request.settings.unique is not None)
        if self._selection.read_from or self._window.last:
            table = replace(table, row_filter=partial(_is_in_periods, self._selection.read_from, self._window.last))
        return self._resources.enter_context(open_log(table, request.settings))

    @cached_property
    def _label_table(self) -> Log | None:
        if not isinstance(self._request.settings.labels, DatabaseTable):
            return None
        return self._resources.enter_context(open_labels(self._log))

    def _join_labels(self, log: Log) -> Log:
        if self.labels is not None:
            return self.labels.join_to_log(log)
        assert self._label_table is not None
        with prepare_label_join(log, self._label_table) as join:
            return join.run(keep_referenced_columns(log.settings))

    def count_changes(self) -> tuple[StoreSpec, NewCounts]:
        settings = self._request.settings
        self.labels = self._read_label_files()
        store_spec = self._job_changes.store_spec
        if store_spec is None:
            label_columns = self._list_label_columns()
            if self._label_table is not None:
                label_columns += list_label_columns(self._label_table, settings, ())
            store_spec = bind_to_log(self._log, settings, label_columns)
            self._check_spec(store_spec.spec)
        elif not self._request.options.rebuild:
            origin = self._log.sources[0].origin
            refuse_lost_columns(store_spec.columns, self._log.column_names, origin, settings, store_spec)
        counter = self._start_counter(store_spec, None if settings.labels is None else self._join_labels)
        new = counter.count_table(self._entry, self._log)
        self._warn_of_changed_files(new)
        return store_spec, new

    def _decide_periods(
        self, new: NewCounts, tables: ContributionTables, repeats: RepeatedIds | None
    ) -> Reconciliation:
        stored = group_by_period(self.ledger.find_by_period(self._manifest.periods))
        reconciler = DatabaseReconciler(
            self._request,
            self._selection,
            self._job_changes,
            self._manifest,
            stored,
            group_by_period(new.contributions),
            cache(partial(self._has_earlier_rows, new)),
        )
        return reconciler.reconcile(self.ledger.list_replaced())

    def _has_earlier_rows(self, new: NewCounts) -> bool:
        """Whether the table has a row before the periods to read. This takes a query of its own."""
        first = self._selection.read_from
        assert self._request.database is not None
        if not first or not self._request.database.table.can_filter_rows:  # Then all of it was read.
            return any(each.period < first for each in new.contributions)
        table = replace(self._request.database.table, row_filter=partial(_is_before, first), max_rows=1).as_copy()
        with open_log(table, self._request.settings) as log:
            return log.sources[0].fetch_values(list(log.sources[0].columns)[:1]).collect().height > 0

    def _record_files(self, new: NewCounts) -> dict[str, FileRecord]:
        record = self.ledger.log_files.get(self._entry.path)
        has_read_all = self._window.name is None or (record is not None and record.window is None)
        return {self._entry.path: FileRecord(format_version(self._entry), None if has_read_all else self._window.name)}

    def update_clusters(self, draft: Draft, ledger: Ledger, changed_periods: Collection[str]) -> None:
        def reopen(_: Sequence[LogFile]) -> nullcontext[Log]:
            return nullcontext(self._log.with_sources(self._log.sources, unread=self._log.unread))

        join_labels = None if self._request.settings.labels is None else self._join_labels
        entries = {self._entry.path: self._entry}
        update_cluster_sums(self._request, draft, ledger, entries, changed_periods, reopen, join_labels)

    def select_changes(self, changes: Sequence[PeriodChange], written: Manifest) -> Sequence[PeriodChange]:
        """Most periods come out as they were. One that comes out with far fewer labels gets a warning."""
        recounted = {
            change.period: (self._manifest.periods[change.period], written.periods[change.period])
            for change in changes
            if change.action == "recounted" and not self._job_changes.changes
        }
        if lost := [period for period, entries in recounted.items() if _has_lost_labels(*entries)]:
            warn(
                f"Rows of {describe_periods(lost)} have lost their labels since the last run. Keep labels for longer "
                f"than {format_option('lookback')}."
            )
        unchanged = {period for period, (old, new) in recounted.items() if old.digest == new.digest}
        return [change for change in changes if change.period not in unchanged]


def _has_lost_labels(old: PeriodEntry, new: PeriodEntry) -> bool:
    """Whether more labels have gone than the rows that went can account for."""
    labelled = old.labelled_rows or 0
    lost = labelled - (new.labelled_rows or 0) - max(0, old.rows - new.rows)
    return lost > _MAX_LOST_LABELS * labelled


def _bind_period(log: Log) -> tuple[Expr, TypedExpr | None]:
    """A row's period, and the column that dates it if that is a plain time."""
    assert log.settings.period is not None
    resolver = ColumnResolver(log, log.sources[0])
    key = parse_key(log.settings.period, log)
    period = bind_key(replace(key, period=get_period_unit(key)), resolver).expr
    time = None if key.is_sql else resolver.resolve_column(key.source, key.option)
    return period, time if time is not None and time.kind in TIME_TYPES else None


def _is_in_periods(first: str, last: str, log: Log) -> Expr:
    """Whether a row lies between two periods, either of which may be empty text, or has no date."""
    period, time = _bind_period(log)
    conditions = []
    if first:
        start = parse_dated_period(first)
        conditions.append(period >= literal(start))
        if time is not None:  # This is what an index on the column, or its partitions, can serve.
            earliest = as_datetime(start).replace(tzinfo=UTC if time.kind == "instant" else None) - _ZONE_MARGIN
            conditions.insert(0, time.expr >= literal(earliest))
    if last:
        conditions.append(period <= literal(parse_dated_period(last)))
    return all_of(conditions) | (period if time is None else time.expr).is_null()


def _is_before(period: str, log: Log) -> Expr:
    return _bind_period(log)[0] < literal(parse_dated_period(period))
