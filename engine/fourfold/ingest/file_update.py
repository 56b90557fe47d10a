"""A run on a log of files: count those that are new or have changed, and reconcile them with those that are gone."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import partial

from fourfold.binding.count_columns import may_overlap
from fourfold.binding.open_log import open_files
from fourfold.counts.spec import CountSpec
from fourfold.errors import error_context
from fourfold.front_end import format_option
from fourfold.ingest.cluster_update import update_cluster_sums
from fourfold.ingest.contribution_tables import ContributionTables
from fourfold.ingest.count_files import NewCounts
from fourfold.ingest.duplicate_files import warn_of_duplicate_files
from fourfold.ingest.followed_tables import follow_tables
from fourfold.ingest.label_files import LabelCopies
from fourfold.ingest.log_files import find_streamed_files, find_vanished_files, list_job_files
from fourfold.ingest.log_update import LogUpdate
from fourfold.ingest.period_reconciler import FileChanges
from fourfold.ingest.reconcile import Reconciliation, reconcile
from fourfold.ingest.repeated_ids import RepeatedIds
from fourfold.ingest.request import (
    FileListing,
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
from fourfold.notes import note
from fourfold.options.from_counts import NO_TOTALS
from fourfold.store.draft import Draft
from fourfold.store.ledger import FileRecord, Ledger
from fourfold.store.manifest import Manifest, TableRecord

# In a file's record, in place of a window: none of its periods is up to date, as when labels have arrived for it.
_STALE = "stale"


class FileUpdate(LogUpdate):
    def __init__(
        self, request: IngestRequest, draft: Draft, check_spec: Callable[[CountSpec], None], resources: ExitStack
    ) -> None:
        super().__init__(request, draft, check_spec, resources)
        listing = self._listing
        self._log_files = listing.log_files if listing else {}
        followed = []
        if listing is not None:
            stored = self._manifest.log_tables
            followed = follow_tables(listing.log_tables, listing.log_files, request.log_paths, request, stored)
            if request.deletes is not None and not (followed or self._label_tables):
                note(f"{format_option('deletes')} has no effect here: the job reads no Delta or Iceberg table.")
        self._log_tables = LogTables(followed, self.stored_ledger, self._log_files)
        self.ledger = self._log_tables.ledger
        if self._job_changes.store_spec is not None and not request.options.rebuild:
            self._log_tables.check_columns(request, self._job_changes.store_spec)
        self._records: dict[str, FileRecord] = {}
        self._table_changes: Mapping[str, TableChanges] = {}

    def _list_files(self, manifest: Manifest) -> FileListing | None:
        return list_job_files(self._request, manifest)

    def count_changes(self) -> tuple[StoreSpec, NewCounts]:
        """Count new and rewritten files, and files whose labels or whose table's columns have changed."""
        self.labels = self._read_label_files()
        self._records = self._mark_stale_files(self.labels)
        due_files = self._find_due_files(self._records)
        self.files_unchanged = len(self._log_files) - len(due_files)

        store_spec = self._choose_spec(due_files)
        counter = self._start_counter(store_spec, self.labels.join_to_log if self.labels else None)
        new = counter.count_files(self._drop_files_outside_window(due_files), self._log_tables.unseen_files)
        self._warn_of_changed_files(new)
        return store_spec, self._log_tables.name_tables(new)

    def _mark_stale_files(self, labels: LabelCopies | None) -> dict[str, FileRecord]:
        """The ledger's records of the files that are still there, marked stale where labels or a table have changed."""
        if self._listing is None:
            return dict(self.ledger.log_files)
        records = {name: record for name, record in self.ledger.log_files.items() if name in self._log_files}
        stale = self._log_tables.list_changed_files(self._request)
        if labels is not None:
            stale |= labels.match_predictions({**self._log_files, **self._log_tables.unseen_files})
        for name in stale & records.keys():
            records[name] = records[name]._replace(window=_STALE)
        return records

    def _find_due_files(self, records: Mapping[str, FileRecord]) -> NamedFiles:
        """The files that may have rows for this run's periods which the store lacks."""
        to_recount = self._find_files_to_recount()
        if self._reads_all_files or to_recount is None:
            return self._log_files

        def is_up_to_date(name: str, file: LogFile) -> bool:
            record = records.get(name)
            if name in to_recount or record is None or record.version != format_version(file):
                return False
            return record.window in (None, self._window.name)

        due_files = {name: file for name, file in self._log_files.items() if not is_up_to_date(name, file)}
        return self._log_files if due_files and self._may_files_overlap() else due_files

    def _may_files_overlap(self) -> bool:
        """Whether one file of counts may hold another's rows again, which only reading them together can show."""
        settings = self._request.settings
        if not settings.from_counts:
            return False
        return settings.totals not in (None, NO_TOTALS) or may_overlap(self._manifest.columns)

    def _find_files_to_recount(self) -> set[str] | None:
        """The files that hold the periods to count again, or None where the ledger may not know them all."""
        files = {each.file for each in self.ledger.find_by_period(self._job_changes.newly_decided)}
        for periods in self._request.options.recount:
            stored = list(filter(periods.has_name, self._manifest.periods))
            if not stored or any(map(periods.has_name, self._manifest.forgotten)):
                return None
            files |= {contribution.file for contribution in self.ledger.find_by_period(stored)}
        return files

    def _choose_spec(self, due_files: NamedFiles) -> StoreSpec:
        """What to count: the same as before or, for a new store or a changed job, what the log's columns give."""
        if self._job_changes.store_spec is not None:
            return self._job_changes.store_spec
        settings = self._request.settings
        if due_files:
            files = self._drop_files_outside_window(due_files) or due_files
            store_spec = read_store_spec(list(files.values()), settings, self._list_label_columns())
        else:
            with error_context("The job has changed, and its log holds no files to count again"):
                store_spec = bind_to_stored_columns(settings, self._manifest)
        self._check_spec(store_spec.spec)
        return store_spec

    def _drop_files_outside_window(self, files: NamedFiles) -> NamedFiles:
        return {name: file for name, file in files.items() if not self._request.is_outside_window(file)}

    def _decide_periods(
        self, new: NewCounts, tables: ContributionTables, repeats: RepeatedIds | None
    ) -> Reconciliation:
        self._table_changes = self._log_tables.find_changes(new)
        vanished = find_vanished_files(self.ledger, self._listing, new, self._request.settings)
        streamed = find_streamed_files(self.ledger, self._listing)
        reconciliation = reconcile(
            FileChanges(new.contributions, counted=new.files, vanished=vanished, streamed=streamed),
            self.ledger,
            tables,
            table_changes=self._table_changes,
            stored_periods={*self._manifest.periods, *self._orphaned_periods, *self.ledger.replaced["period"]},
            options=self._request.options,
            generation=self._manifest.generation,
            repeats=None if "unique" in self._job_changes.changes else repeats,
        )
        if repeats is None and (not self._job_changes.needs_recount or not self._manifest.periods):
            warn_of_duplicate_files(reconciliation, tables, self._manifest, self._request.settings)
        return reconciliation

    def _record_files(self, new: NewCounts) -> dict[str, FileRecord]:
        # A file that has or had periods outside the window is read again by a run with any other window.
        contributions = [*new.contributions, *self.ledger.find_by_file(new.files)]
        partly_read = {each.file for each in contributions if not self._window.includes(each.period)}
        log_files = dict(self._records)
        for name, file in self._drop_files_outside_window(self._log_tables.files).items():
            # One that was skipped may hold the rows of replaced files, so what becomes of it must be traced.
            log_files.setdefault(name, FileRecord(format_version(file), _STALE))
        for name in new.files & self._log_files.keys():
            window = self._window.name if name in partly_read else None
            log_files[name] = FileRecord(format_version(self._log_files[name]), window)
        return log_files

    def _record_log_tables(self) -> Mapping[str, TableRecord]:
        return build_table_records(self._manifest.log_tables, self._table_changes.values(), self.ledger, self._window)

    def update_clusters(self, draft: Draft, ledger: Ledger, changed_periods: Collection[str]) -> None:
        open_log = partial(open_files, settings=self._request.settings)
        join_labels = self.labels.join_to_log if self.labels else None
        update_cluster_sums(self._request, draft, ledger, self._log_files, changed_periods, open_log, join_labels)
