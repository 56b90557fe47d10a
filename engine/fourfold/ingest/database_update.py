"""A run on a table in a database: count its recent periods again, in one transaction."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import UTC, timedelta
from functools import cache, cached_property, partial

import polars as pl

from fourfold.binding.keys import bind_key
from fourfold.binding.open_log import keep_referenced_columns, open_log
from fourfold.binding.periods import (
    PERIOD,
    as_datetime,
    format_period,
    get_period_unit,
    parse_dated_period,
)
from fourfold.binding.resolver import TIME_TYPES, ColumnResolver, TypedExpr
from fourfold.counts.spec import RequiredStats
from fourfold.engines.label_join import open_labels, prepare_label_join
from fourfold.engines.label_rows import list_label_columns
from fourfold.engines.plan import ScanPlan
from fourfold.engines.registry import create_engine
from fourfold.engines.scan import count_log
from fourfold.engines.scan_error import ScanError
from fourfold.engines.source_plan import Aggregation
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import ROWS
from fourfold.ingest.cluster_update import update_cluster_sums
from fourfold.ingest.contribution_tables import HAS_LABEL, ContributionTables, group_by_period
from fourfold.ingest.count_files import NewCounts
from fourfold.ingest.database_periods import DatabaseReconciler, PeriodSelection, TableContents, select_due_periods
from fourfold.ingest.log_update import LogUpdate
from fourfold.ingest.read_columns import refuse_lost_columns
from fourfold.ingest.reconcile import PeriodChange, Reconciliation
from fourfold.ingest.repeated_ids import RepeatedIds
from fourfold.ingest.request import FileListing, list_files
from fourfold.ingest.store_spec import StoreSpec, bind_to_log
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log, MissingColumnError
from fourfold.ir.expressions import Expr, all_of, literal
from fourfold.notes import suppress_messages, warn
from fourfold.options.keys import parse_key
from fourfold.store.draft import Draft
from fourfold.store.layout import IDS
from fourfold.store.ledger import FileRecord, Ledger, sum_rows
from fourfold.store.manifest import Manifest

# A time on any zone's clock is within this of the same instant in UTC.
_ZONE_MARGIN = timedelta(days=1)
# Labels may be withdrawn, but a period does not lose more than this share of them that way.
_MAX_LOST_LABELS = 0.1
# The job keys that decide which rows a period has, and those that decide which of them have labels.
_ROW_KEYS = frozenset({"where", "period", "timezone", "count", "totals"})
_LABEL_KEYS = frozenset({"label", "id", "label_id"})


class DatabaseUpdate(LogUpdate):
    def _list_files(self, manifest: Manifest) -> FileListing:
        return list_files(self._request)  # Only labels may be in files.

    @cached_property
    def _entry(self) -> LogFile:
        """What stands for the table in the ledger. It names no server, so the database may move."""
        return LogFile(f"table {self._request.settings.table}", 0, str(self._manifest.generation))

    @cached_property
    def _selection(self) -> PeriodSelection:
        assert self._request.database is not None
        recounts_all = self._reads_all_files or self._job_changes.needs_recount or self._request.database.is_read_whole
        return select_due_periods(self._request, self._manifest, self._last_recent_from, recounts_all=recounts_all)

    @property
    def _last_recent_from(self) -> str | None:
        """The ledger keeps it in the place of a file's version."""
        record = self.ledger.log_files.get(self._entry.path)
        return record.version if record else None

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
        if self.ledger.log_files and self._entry.path not in self.ledger.log_files and not self._reads_all_files:
            warn(
                f"The store was counted from another log. From {self._selection.recounted_from} on, the table "
                f"{settings.table} takes its place."
            )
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
        counted = group_by_period(new.contributions)
        rows = {period: sum_rows(own) for period, own in counted.items()}
        without_labels = self._find_periods_without_labels(new, rows)
        if self._job_changes.changes.keys() & _ROW_KEYS:
            rows = self._count_rows_as_stored("", "")

        @cache
        def count_rows(period: str) -> int:
            return self._count_rows_as_stored(period, period).get(period, 0)

        table = TableContents(counted, rows, without_labels, count_rows)
        reconciler = DatabaseReconciler(self._request, self._selection, self._manifest, stored, table)
        return reconciler.reconcile(self.ledger.list_replaced())

    def _count_rows_as_stored(self, first: str, last: str) -> dict[str, int]:
        """The table's rows in each period of a range, by the store's own periods and filter. It is a query of its own.

        Where that filter can no longer be applied, no rows are found, and so no stored counts are given up.
        """
        manifest, request = self._manifest, self._request
        assert manifest.spec is not None and request.database is not None
        spec = replace(manifest.spec, keys=manifest.spec.keys[:1], score_digits=0, calibration_bins=0)
        where = manifest.definition.get("where")
        settings = replace(request.settings, where=where, timezone=spec.timezone, labels=None)
        settings = replace(settings, from_counts=spec.from_counts)
        table = request.database.table
        if first:
            table = replace(table, row_filter=partial(_is_in_periods, first, last))
        keep = keep_referenced_columns(settings, spec.keys[0].source, spec.count)
        with suppress(MissingColumnError), suppress_messages(), open_log(table, settings, keep) as opened:
            log = opened.with_expected_columns([*manifest.columns, spec.label])
            if spec.from_counts:
                return _count_rows_of_counts(ScanPlan(log, RequiredStats(), spec))
            plan = ScanPlan(log, RequiredStats(), spec).plan_counting(log.sources[0]).select({PERIOD, ROWS})
            with create_engine(log) as engine, suppress(ScanError):
                (counts,) = engine.count_tables(plan, [Aggregation((PERIOD,), (ROWS,))])
                return {format_period(start): int(rows) for start, rows in counts.rows()}
        return {}

    def _find_periods_without_labels(self, new: NewCounts, rows: Mapping[str, int]) -> set[str]:
        """Those whose share of labelled rows has fallen, as when a table of labels drops its oldest ones."""
        if self._label_table is None or self._job_changes.changes.keys() & _LABEL_KEYS:
            return set()
        tables = [table for (_, kind), own in new.tables.items() if kind in ("cells", IDS) for table in own]
        lost = set()
        for table in tables:
            by_period = table.group_by(PERIOD).agg(pl.col(ROWS).filter(HAS_LABEL).sum())
            for start, labelled in by_period.collect().rows():
                period = format_period(start)
                old = self._manifest.periods.get(period)
                if old is not None and old.labelled_rows:
                    expected = old.labelled_rows * min(1, rows[period] / old.rows)
                    if labelled < (1 - _MAX_LOST_LABELS) * expected:
                        lost.add(period)
        return lost

    def _record_files(self, new: NewCounts) -> dict[str, FileRecord]:
        recent_from = self._last_recent_from if self._window.name else self._selection.recent_from
        return {self._entry.path: FileRecord(recent_from)}

    def update_clusters(self, draft: Draft, ledger: Ledger, changed_periods: Collection[str]) -> None:
        def reopen(_: Sequence[LogFile]) -> nullcontext[Log]:
            return nullcontext(self._log.with_sources(self._log.sources, unread=self._log.unread))

        join_labels = None if self._request.settings.labels is None else self._join_labels
        entries = {self._entry.path: self._entry}
        update_cluster_sums(self._request, draft, ledger, entries, changed_periods, reopen, join_labels)

    def select_changes(self, changes: Sequence[PeriodChange], written: Manifest) -> Sequence[PeriodChange]:
        """Most periods come out as they were."""

        def has_changed(change: PeriodChange) -> bool:
            if change.action != "recounted" or self._job_changes.changes:
                return True
            return self._manifest.periods[change.period].digest != written.periods[change.period].digest

        return list(filter(has_changed, changes))


def _count_rows_of_counts(plan: ScanPlan) -> dict[str, int]:
    with suppress(FourfoldError):
        by_period = count_log(plan).get_table("cells").group_by(PERIOD).agg(pl.col(ROWS).sum())
        return {format_period(start): rows for start, rows in by_period.rows()}
    return {}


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
