"""Bringing a store up to date with its log, as the draft of its next generation.

`update_store` is the whole algorithm: compare the job with the store, find what has changed, count it, reconcile the
new counts with the stored ones, and write the result. Its unit is a contribution: what one file gave to one period.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from fourfold.binding.periods import UNDATED, describe_periods
from fourfold.counts.spec import KEPT_CALIBRATION_BINS, CountSpec
from fourfold.errors import error_context
from fourfold.formulas.catalogue import parse_metrics
from fourfold.front_end import format_option
from fourfold.ingest.carry_over import CannotCarryError, CarryOver, plan_carry_over
from fourfold.ingest.cluster_update import drop_damaged_cluster_sums, update_cluster_sums
from fourfold.ingest.commit import NextGeneration, write_draft
from fourfold.ingest.contribution_tables import ContributionTables, group_by_period
from fourfold.ingest.count_files import FileCounter, NewCounts
from fourfold.ingest.duplicate_files import warn_of_duplicate_files
from fourfold.ingest.followed_tables import FollowedTable, follow_tables
from fourfold.ingest.job_changes import cannot_carry_error, carry_over_replaced, check_job_changes
from fourfold.ingest.label_deadline import choose_provisional_from, find_incomplete_periods
from fourfold.ingest.label_files import LabelCopies, open_label_copies
from fourfold.ingest.log_files import find_streamed_files, find_vanished_files, list_job_files
from fourfold.ingest.period_reconciler import FileChanges
from fourfold.ingest.reconcile import PeriodChange, Reconciliation, reconcile
from fourfold.ingest.repair import drop_beyond_repair, drop_stray_counts, find_damaged_periods, recover_ledger
from fourfold.ingest.repeated_ids import RepeatedIds, check_engine_for_unique, check_filter_for_unique
from fourfold.ingest.request import (
    IngestRequest,
    NamedFiles,
    format_version,
)
from fourfold.ingest.store_spec import (
    StoreSpec,
    bind_to_stored_columns,
    read_store_spec,
)
from fourfold.ingest.table_changes import LogTables, TableChanges, build_table_records
from fourfold.inputs.files import LogFile
from fourfold.inputs.opening import NoRowsError, no_rows_error
from fourfold.inputs.scratch import ScratchFolder
from fourfold.notes import note, warn
from fourfold.phrases import format_values, pluralize
from fourfold.store.definition import encode_definition
from fourfold.store.draft import Draft
from fourfold.store.ledger import Contribution, FileRecord, Ledger, build_contributions_table, read_ledger, sum_rows
from fourfold.store.manifest import Manifest, TableRecord, build_key_schema
from fourfold.store.reader import Snapshot

# In a file's record, in place of a window: none of its periods is up to date, as when labels have arrived for it.
_STALE = "stale"
# The job keys that decide what the copy of a label file holds.
_LABEL_COPY_KEYS = frozenset({"id", "label_id", "label", "order_by"})
# Replaced counts can be brought back until so many later runs have counted new files.
_RUNS_TO_KEEP_REPLACED = 100


@dataclass(frozen=True)
class UpdateSummary:
    """What an update did, and the store as it is once the draft has been committed."""

    snapshot: Snapshot
    files_read: int
    files_unchanged: int
    label_files_read: int
    rows_read: int
    changes: Sequence[PeriodChange]


def update_store(request: IngestRequest, draft: Draft, check_spec: Callable[[CountSpec], None]) -> UpdateSummary:
    """Bring the draft of a store up to date. After an error, the draft is of no use.

    `check_spec` is called once it is known what is counted, and before any of the log is. It may raise to stop the run.
    """
    check_engine_for_unique(request.settings)
    drop_damaged_cluster_sums(draft)
    with ExitStack() as resources:
        # 1. Compare the job with the store, refusing a change that would mix two kinds of counts, and list its files.
        update = _StoreUpdate(request, draft, check_spec, resources)

        # 2. Find what has changed: new and rewritten files, and files whose labels or whose table's columns have.
        labels = update.read_label_files()
        file_records = update.mark_stale_files(labels)
        due_files = update.find_due_files(file_records)

        # 3. Count those files.
        store_spec = update.choose_spec(due_files, labels)
        check_filter_for_unique(request.settings, store_spec.columns)
        new = update.count_files(due_files, store_spec, labels)

        # 4. Reconcile: decide which contributions each period keeps, now that files have come and gone.
        tables = update.open_tables(new)
        plan = update.start_carry_over(store_spec, tables)
        repeats = RepeatedIds(tables, store_spec, request.settings) if request.settings.unique else None
        table_changes = update.log_tables.find_changes(new)
        reconciliation = update.reconcile_periods(new, table_changes, tables, repeats)

        # 5. Write the periods that changed, with the ledger and any sums by unit.
        carry_over = update.finish_carry_over(plan, reconciliation, tables)
        replaced = update.find_changed_replaced(reconciliation, new, tables, carry_over)
        ledger = update.build_ledger(reconciliation, replaced, file_records, new, labels)
        manifest = update.build_manifest(store_spec, reconciliation, new, ledger, carry_over)
        pending = NextGeneration(
            manifest=replace(
                manifest,
                key_types=tables.key_types,
                unknown_keys=update.find_unknown_keys(reconciliation, ledger, tables),
                log_tables=update.record_log_tables(table_changes),
                label_tables=update.record_label_tables(),
            ),
            ledger=ledger,
            changed_periods=update.find_changed_periods(reconciliation, new, tables),
            changed_replaced=replaced,
            tables=tables,
            repeats=repeats,
            new_label_copies=labels.new_copies if labels else {},
        )
        write_draft(pending, None if draft.damaged_files else update.stored_ledger, draft)
        drop_stray_counts(draft, request.options)
        join_labels = labels.join_to_log if labels else None
        update_cluster_sums(request, draft, ledger, update.log_files, pending.changed_periods, join_labels)

    changes = reconciliation.changes
    if repeats is not None:
        _note_repeats(pending.changed_periods, draft.manifest)
    if repeats is not None or "unique" in draft.base.manifest.definition:
        changes = _count_without_repeats(changes, draft.base.manifest, draft.manifest)
    undated_rows = sum_rows(each for each in new.contributions if each.period == UNDATED)
    if undated_rows:
        note(f"{pluralize(undated_rows, 'row')} had no date. The store keeps such rows under a null period.")
    return UpdateSummary(
        snapshot=draft.snapshot,
        files_read=len(new.files),
        files_unchanged=len(update.log_files) - len(due_files),
        label_files_read=labels.files_read if labels else 0,
        rows_read=sum_rows(new.contributions),
        changes=changes,
    )


class _StoreUpdate:
    """The steps of `update_store`, in their order, and what they all start from. No step changes any of that."""

    def __init__(
        self, request: IngestRequest, draft: Draft, check_spec: Callable[[CountSpec], None], resources: ExitStack
    ) -> None:
        self._request = request
        self._window = request.options.window
        self._check_spec = check_spec
        self._resources = resources

        self._job_changes = check_job_changes(request, draft.snapshot)
        self._reads_all_files = request.options.rebuild or self._job_changes.store_spec is None
        self._listing = list_job_files(request, draft.manifest)
        self.log_files = self._listing.log_files if self._listing else {}
        self.stored_ledger = recover_ledger(draft) if draft.damaged_files else read_ledger(draft.snapshot)
        self._snapshot = draft.snapshot
        self._manifest = draft.manifest
        self._damaged_files = draft.damaged_files
        self._damaged_periods = set(filter(self._window.includes, find_damaged_periods(draft)))
        self._stray_periods = draft.stray_periods
        if self._job_changes.store_spec is not None:
            check_spec(self._job_changes.store_spec.spec)

        log_tables, self._label_tables = self._follow_tables()
        self.log_tables = LogTables(log_tables, self.stored_ledger, self.log_files)
        self.ledger = self.log_tables.ledger
        if self._job_changes.store_spec is not None and not request.options.rebuild:
            self.log_tables.check_columns(request, self._job_changes.store_spec)

    def _follow_tables(self) -> tuple[list[FollowedTable], list[FollowedTable]]:
        """The Delta and Iceberg tables of the log, and those of the labels."""
        listing, request, stored = self._listing, self._request, self._manifest
        if listing is None:
            return [], []
        log = follow_tables(listing.log_tables, listing.log_files, request.log_paths, request, stored.log_tables)
        labels = follow_tables(
            listing.label_tables, listing.label_files, request.label_paths, request, stored.label_tables
        )
        if request.deletes is not None and not (log or labels):
            note(f"{format_option('deletes')} has no effect here: the job reads no Delta or Iceberg table.")
        return log, labels

    # Finding what has changed.

    def read_label_files(self) -> LabelCopies | None:
        """Bring the copies of the label files up to date, if the job has label files."""
        if not self._request.label_paths:
            return None
        can_keep_copies = bool(self._manifest.periods) and not self._job_changes.changes.keys() & _LABEL_COPY_KEYS
        records = self.ledger.label_files if can_keep_copies else {}
        labels = self._resources.enter_context(open_label_copies(self._request, self._snapshot, records))
        if self._listing is None:
            return labels

        files = self._listing.label_files
        lost_files = self.ledger.label_files.keys() - files.keys()
        if lost_files and not can_keep_copies:
            lost = pluralize(len(lost_files), "expired label file")
            warn(f"The labels of {lost} no longer count, since [labels] has changed.")
        # A newly added `order_by` is no change of the job, but the copies lack its column.
        has_new_order = self._manifest.definition.get("order_by") != self._request.settings.order_by
        for table in self._label_tables:
            labels.follow_table(table)
        labels.update_copies(files, reads_all=self._reads_all_files or has_new_order)
        return labels

    def mark_stale_files(self, labels: LabelCopies | None) -> dict[str, FileRecord]:
        """The ledger's records of the files that are still there, marked stale where labels or a table have changed."""
        if self._listing is None:
            return dict(self.ledger.log_files)
        records = {name: record for name, record in self.ledger.log_files.items() if name in self.log_files}
        stale = self.log_tables.list_changed_files(self._request)
        if labels is not None:
            stale |= labels.match_predictions({**self.log_files, **self.log_tables.unseen_files})
        for name in stale & records.keys():
            records[name] = records[name]._replace(window=_STALE)
        return records

    def find_due_files(self, records: Mapping[str, FileRecord]) -> NamedFiles:
        """The files that may have rows for this run's periods which the store lacks."""
        to_recount = self._find_files_to_recount()
        if self._reads_all_files or to_recount is None:
            return self.log_files

        def is_up_to_date(name: str, file: LogFile) -> bool:
            record = records.get(name)
            if name in to_recount or record is None or record.version != format_version(file):
                return False
            return record.window in (None, self._window.name)

        return {name: file for name, file in self.log_files.items() if not is_up_to_date(name, file)}

    def _find_files_to_recount(self) -> set[str] | None:
        """The files that hold the periods to count again, or None where the ledger may not know them all."""
        files = {each.file for each in self.ledger.find_by_period(self._job_changes.newly_decided)}
        for periods in self._request.options.recount:
            stored = list(filter(periods.has_name, self._manifest.periods))
            if not stored or any(map(periods.has_name, self._manifest.forgotten)):
                return None
            files |= {contribution.file for contribution in self.ledger.find_by_period(stored)}
        return files

    # Counting it.

    def choose_spec(self, due_files: NamedFiles, labels: LabelCopies | None) -> StoreSpec:
        """What to count: the same as before or, for a new store or a changed job, what the log's columns give."""
        if self._job_changes.store_spec is not None:
            return self._job_changes.store_spec
        settings = self._request.settings
        if due_files:
            files = self._drop_files_outside_window(due_files) or due_files
            label_columns = list(labels.list_columns()) if labels else []
            if not self._request.needs_label:
                label_columns.append(settings.label)
            store_spec = read_store_spec(list(files.values()), settings, label_columns)
        else:
            with error_context("The job has changed, and its log holds no files to count again"):
                store_spec = bind_to_stored_columns(settings, self._manifest)
        self._check_spec(store_spec.spec)
        return store_spec

    def count_files(self, due_files: NamedFiles, store_spec: StoreSpec, labels: LabelCopies | None) -> NewCounts:
        counter = FileCounter(
            self._request,
            store_spec,
            key_types={} if self._job_changes.needs_recount else self._manifest.key_types,
            generation=self._manifest.generation,
            first_id=self.ledger.next_id,
            scratch=self._resources.enter_context(ScratchFolder()),
            join_labels=labels.join_to_log if labels else None,
        )
        new = counter.count_files(self._drop_files_outside_window(due_files), self.log_tables.unseen_files)
        changed_files = new.changed_files | (labels.changed_files if labels else set())
        if changed_files:
            names = format_values(sorted(changed_files), 3)
            warn(f"{names} changed while being read, and will be read by the next run.")
        return self.log_tables.name_tables(new)

    def _drop_files_outside_window(self, files: NamedFiles) -> NamedFiles:
        return {name: file for name, file in files.items() if not self._request.is_outside_window(file)}

    # Reconciling.

    def open_tables(self, new: NewCounts) -> ContributionTables:
        return ContributionTables(
            self._snapshot,
            self.ledger,
            new,
            damaged_files=self._damaged_files,
            are_comparable=not self._job_changes.needs_recount,
            ignores_labels=bool(self._request.label_paths),
            has_ids=self._request.settings.unique is not None,
        )

    def start_carry_over(
        self, store_spec: StoreSpec, tables: ContributionTables
    ) -> CarryOver | CannotCarryError | None:
        """After a change of the job, have stored counts converted, so that files which come back are recognised."""
        if not self._job_changes.needs_recount or not self._manifest.periods:
            return None
        try:
            carry_over = plan_carry_over(self._manifest, store_spec.spec, self._request.settings)
            tables.carry_over(carry_over)
        except CannotCarryError as error:
            return error  # It matters only if some file has expired.
        return carry_over

    def reconcile_periods(
        self,
        new: NewCounts,
        table_changes: Mapping[str, TableChanges],
        tables: ContributionTables,
        repeats: RepeatedIds | None,
    ) -> Reconciliation:
        """Decide which contributions each period has from now on."""
        vanished = find_vanished_files(self.ledger, self._listing, new, self._request.settings)
        streamed = find_streamed_files(self.ledger, self._listing)
        reconciliation = reconcile(
            FileChanges(new.contributions, counted=new.files, vanished=vanished, streamed=streamed),
            self.ledger,
            tables,
            table_changes=table_changes,
            stored_periods={*self._manifest.periods, *self._stray_periods, *self.ledger.replaced["period"]},
            options=self._request.options,
            generation=self._manifest.generation,
            repeats=None if "unique" in self._job_changes.changes else repeats,
        )
        if repeats is None and (not self._job_changes.needs_recount or not self._manifest.periods):
            warn_of_duplicate_files(reconciliation, tables, self._manifest)
        if self._job_changes.needs_recount or self._has_new_key_types(new):
            reconciliation = reconciliation.with_unchanged_periods(self._manifest.periods, self.ledger)
        elif self._damaged_periods:
            reconciliation = reconciliation.with_unchanged_periods(self._damaged_periods, self.ledger)
        if self._manifest.spec is None and not reconciliation.after:
            if self._window.name:
                raise NoRowsError(f"The log has no rows in {self._window.name}.")
            raise no_rows_error(self._request.settings)
        return reconciliation

    def _has_new_key_types(self, new: NewCounts) -> bool:
        """Whether a key's type has changed. Every period's files must agree on it, so then all are written again."""
        return build_key_schema(new.key_types) != self._manifest.key_schema

    # Preparing the draft.

    def finish_carry_over(
        self, plan: CarryOver | CannotCarryError | None, reconciliation: Reconciliation, tables: ContributionTables
    ) -> CarryOver | None:
        """Refuse a change of the job unless all that was not counted again can be converted, and say what was."""
        if plan is None:
            return None
        stored = [each for own in reconciliation.after.values() for each in own if not tables.is_new(each)]
        periods = sorted(group_by_period(stored))
        if isinstance(plan, CannotCarryError):
            if periods:
                raise cannot_carry_error(self._job_changes, dict.fromkeys(periods, plan.message), reconciliation.after)
            return None
        if reasons := tables.find_carry_errors(stored):
            raise cannot_carry_error(self._job_changes, reasons, reconciliation.after)

        if decided := self._job_changes.newly_decided:
            note(f"The threshold table's new rows now apply to rows that were unscored in {describe_periods(decided)}.")
        elif periods:
            note(f"Carried over the counts of expired files in {describe_periods(periods)}: {plan.describe()}.")
        if not (periods or self.ledger.replaced.height or any(reconciliation.replaced.values())):
            tables.carry_over(None)  # The keys' old types no longer matter.
            return None
        return plan

    def find_changed_replaced(
        self, reconciliation: Reconciliation, new: NewCounts, tables: ContributionTables, carry_over: CarryOver | None
    ) -> dict[str, Sequence[Contribution]]:
        """The replaced contributions of each period in which their tallies must be written."""
        stored = group_by_period(self.ledger.list_replaced())
        if self._job_changes.needs_recount:
            return carry_over_replaced({**stored, **reconciliation.replaced}, tables, carry_over)
        arrivals = self.ledger.contributions["arrived"].unique().sort(descending=True)
        oldest = arrivals[_RUNS_TO_KEEP_REPLACED - 1] if len(arrivals) >= _RUNS_TO_KEEP_REPLACED else 0
        changed: dict[str, Sequence[Contribution]] = {}
        for period, own in {**stored, **reconciliation.replaced}.items():
            recent = [contribution for contribution in own if contribution.vanished >= oldest]
            if recent != stored.get(period) or self._has_new_key_types(new):
                changed[period] = recent
        return changed

    def build_ledger(
        self,
        reconciliation: Reconciliation,
        replaced: Mapping[str, Sequence[Contribution]],
        records: Mapping[str, FileRecord],
        new: NewCounts,
        labels: LabelCopies | None,
    ) -> Ledger:
        # A file that has or had periods outside the window is read again by a run with any other window.
        contributions = [*new.contributions, *self.ledger.find_by_file(new.files)]
        partly_read = {each.file for each in contributions if not self._window.includes(each.period)}
        log_files = dict(records)
        for name, file in self._drop_files_outside_window(self.log_tables.files).items():
            # One that was skipped may hold the rows of replaced files, so what becomes of it must be traced.
            log_files.setdefault(name, FileRecord(format_version(file), _STALE))
        for name in new.files & self.log_files.keys():
            window = self._window.name if name in partly_read else None
            log_files[name] = FileRecord(format_version(self.log_files[name]), window)
        all_replaced = {**group_by_period(self.ledger.list_replaced()), **replaced}
        return Ledger(
            self.ledger.replace_periods(reconciliation.after),
            log_files,
            labels.records if labels else {},
            build_contributions_table(sorted(each for own in all_replaced.values() for each in own)),
        )

    def build_manifest(
        self,
        store_spec: StoreSpec,
        reconciliation: Reconciliation,
        new: NewCounts,
        ledger: Ledger,
        carry_over: CarryOver | None,
    ) -> Manifest:
        """The next manifest, but for the keys' types, the files and the entries of changed periods."""
        settings = self._request.settings
        stored_kinds = self._manifest.table_kinds
        if self._job_changes.needs_recount:
            stored_kinds = carry_over.table_kinds if carry_over else ()
        provisional_from = choose_provisional_from(self._request, self._manifest)
        dropped = {period for period, contributions in reconciliation.after.items() if not contributions}
        return replace(
            self._manifest,
            definition=encode_definition(settings),
            spec=store_spec.spec,
            columns=new.columns,
            table_kinds=tuple(new.table_kinds or stored_kinds),
            metrics=tuple(metric.text for metric in parse_metrics(settings).metrics),
            metric_bins=settings.bins if settings.bins == KEPT_CALIBRATION_BINS else None,
            provisional_from=provisional_from,
            incomplete=find_incomplete_periods(ledger, self._manifest, provisional_from),
            forgotten=self._list_forgotten_periods(reconciliation),
            periods={period: entry for period, entry in self._manifest.periods.items() if period not in dropped},
            label_copies=tuple(sorted(record.copy for record in ledger.label_files.values() if record.copy)),
            label_sources={each.copy: name for name, each in ledger.label_files.items() if each.copy and each.version},
        )

    def record_log_tables(self, changes: Mapping[str, TableChanges]) -> dict[str, TableRecord]:
        return build_table_records(self._manifest.log_tables, changes.values(), self.ledger, self._window)

    def record_label_tables(self) -> Mapping[str, TableRecord]:
        if self._listing is None:
            return self._manifest.label_tables
        return {table.name: table.record for table in self._label_tables}

    def _list_forgotten_periods(self, reconciliation: Reconciliation) -> tuple[str, ...]:
        recount = self._request.options.recount
        earlier = [period for period in self._manifest.forgotten if not any(each.has_name(period) for each in recount)]
        if self._reads_all_files:
            earlier = [period for period in earlier if not self._window.includes(period)]
        now = [change.period for change in reconciliation.changes if change.action == "forgotten"]
        return tuple(sorted({*earlier, *now}))

    def find_unknown_keys(
        self, reconciliation: Reconciliation, ledger: Ledger, tables: ContributionTables
    ) -> dict[str, Sequence[str]]:
        """The next manifest's `unknown_keys`. A period leaves them once all its files have been counted again."""
        if self._job_changes.needs_recount:
            periods = {period for period, own in reconciliation.after.items() if not all(map(tables.is_new, own))}
        else:
            complete = {
                period for period, own in reconciliation.after.items() if not any(each.vanished for each in own)
            }
            periods = set(self._manifest.list_periods_lacking(self._manifest.unknown_keys)) - complete
        unknown = defaultdict(list)
        for period in sorted(periods.union(ledger.replaced["period"])):
            for key in tables.list_unknown_keys(period):
                unknown[key].append(period)
        return {key: tuple(own) for key, own in unknown.items()}

    def find_changed_periods(
        self, reconciliation: Reconciliation, new: NewCounts, tables: ContributionTables
    ) -> dict[str, Sequence[Contribution]]:
        """The contributions of each period whose tallies must be written."""
        periods = {period: contributions for period, contributions in reconciliation.after.items() if contributions}
        if self._job_changes.needs_recount or self._has_new_key_types(new):
            return periods
        changed = [
            period for period in periods if period in self._damaged_periods or reconciliation.has_new_sums(period)
        ]
        return drop_beyond_repair({period: periods[period] for period in changed}, tables, self._manifest.periods)


def _note_repeats(periods: Mapping[str, Sequence[Contribution]], manifest: Manifest) -> None:
    left_out = {period: sum_rows(own) - manifest.periods[period].rows for period, own in periods.items()}
    if with_repeats := sorted(period for period, rows in left_out.items() if rows):
        note(
            f"{format_option('unique', manifest.definition['unique'])} leaves out "
            f"{pluralize(sum(left_out.values()), 'repeated row')} in {describe_periods(with_repeats)}."
        )


def _count_without_repeats(changes: Sequence[PeriodChange], before: Manifest, after: Manifest) -> list[PeriodChange]:
    """The changes with the rows that count, in place of those that the files hold."""

    def count_rows(manifest: Manifest, period: str) -> int:
        return manifest.periods[period].rows if period in manifest.periods else 0

    return [
        each._replace(rows_before=count_rows(before, each.period), rows_after=count_rows(after, each.period))
        for each in changes
    ]
