"""The steps of `update_store` that are the same for a log of files and for a table in a database."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from fourfold.binding.count_columns import WAITING_FLAGS
from fourfold.binding.periods import describe_periods
from fourfold.counts.spec import KEPT_CALIBRATION_BINS, CountSpec
from fourfold.formulas.catalogue import parse_metrics
from fourfold.ingest.carry_over import CannotCarryError, CarryOver, plan_carry_over
from fourfold.ingest.contribution_tables import ContributionTables, group_by_period, ungroup
from fourfold.ingest.count_files import FileCounter, NewCounts
from fourfold.ingest.followed_tables import FollowedTable, follow_tables
from fourfold.ingest.job_changes import cannot_carry_error, carry_over_replaced, check_job_changes
from fourfold.ingest.label_deadline import choose_provisional_from, find_incomplete_periods
from fourfold.ingest.label_files import LabelCopies, open_label_copies
from fourfold.ingest.reconcile import PeriodChange, Reconciliation
from fourfold.ingest.repair import drop_beyond_repair, find_damaged_periods, recover_ledger
from fourfold.ingest.repeated_ids import RepeatedIds, check_filter_for_unique
from fourfold.ingest.request import (
    FileListing,
    IngestRequest,
)
from fourfold.ingest.store_spec import (
    StoreSpec,
)
from fourfold.inputs.log import Log
from fourfold.inputs.opening import NoRowsError, no_rows_error
from fourfold.inputs.scratch import ScratchFolder
from fourfold.notes import note, warn
from fourfold.options.keys import KnownNames
from fourfold.phrases import format_values, pluralize
from fourfold.store.definition import encode_definition
from fourfold.store.draft import Draft
from fourfold.store.ledger import Contribution, FileRecord, Ledger, build_contributions_table, read_ledger
from fourfold.store.manifest import Manifest, TableRecord, build_key_schema

# The job keys that decide what the copy of a label file holds.
_LABEL_COPY_KEYS = frozenset({"id", "label_id", "label", "order_by"})
# Replaced counts can be brought back until so many later runs have counted new files.
_RUNS_TO_KEEP_REPLACED = 100


class LogUpdate(ABC):
    """One run's steps, in their order. A subclass finds and counts what has changed, and decides each period.

    Attributes:
        stored_ledger: The ledger as the store has it.
        ledger: The same, with the files of a table that has moved under their new names.
        labels: The store's copies of the label files, once `count_changes` has brought them up to date.
        files_unchanged: How many of the log's files had no need to be counted.
    """

    def __init__(
        self, request: IngestRequest, draft: Draft, check_spec: Callable[[CountSpec], None], resources: ExitStack
    ) -> None:
        self._request = request
        self._window = request.options.window
        self._check_spec = check_spec
        self._resources = resources

        self._job_changes = check_job_changes(request, draft.snapshot)
        self._reads_all_files = request.options.rebuild or self._job_changes.store_spec is None
        self._listing = self._list_files(draft.manifest)
        self.ledger = self.stored_ledger = recover_ledger(draft) if draft.damaged_files else read_ledger(draft.snapshot)
        self._snapshot = draft.snapshot
        self._manifest = draft.manifest
        self._damaged_files = draft.damaged_files
        self._damaged_periods = set(filter(self._window.includes, find_damaged_periods(draft)))
        self._orphaned_periods = draft.orphaned_periods
        if self._job_changes.store_spec is not None:
            check_spec(self._job_changes.store_spec.spec)

        self._label_tables: list[FollowedTable] = []
        if (listing := self._listing) is not None:
            self._label_tables = follow_tables(
                listing.label_tables, listing.label_files, request.label_paths, request, self._manifest.label_tables
            )
        self.labels: LabelCopies | None = None
        self.files_unchanged = 0

    @abstractmethod
    def _list_files(self, manifest: Manifest) -> FileListing | None:
        """The job's files, or None if the run goes on without its log."""

    @abstractmethod
    def count_changes(self) -> tuple[StoreSpec, NewCounts]:
        """Find what may have changed since the last run, and count it."""

    @abstractmethod
    def _decide_periods(
        self, new: NewCounts, tables: ContributionTables, repeats: RepeatedIds | None
    ) -> Reconciliation:
        """The contributions of each period that the log's changes or the run's options touch."""

    @abstractmethod
    def _record_files(self, new: NewCounts) -> dict[str, FileRecord]:
        """The next ledger's records of the log's files."""

    def _record_log_tables(self) -> Mapping[str, TableRecord]:
        return self._manifest.log_tables

    @abstractmethod
    def update_clusters(self, draft: Draft, ledger: Ledger, changed_periods: Collection[str]) -> None:
        """Bring the draft's sums by unit up to date."""

    def select_changes(self, changes: Sequence[PeriodChange], written: Manifest) -> Sequence[PeriodChange]:
        """The changes that the run reports."""
        return changes

    # Counting.

    def _read_label_files(self) -> LabelCopies | None:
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

    def _list_label_columns(self) -> list[str]:
        """The columns that the log need not have itself."""
        columns = list(self.labels.list_columns()) if self.labels else []
        return columns if self._request.needs_label else [*columns, self._request.settings.label]

    def _start_counter(self, store_spec: StoreSpec, join_labels: Callable[[Log], Log] | None) -> FileCounter:
        check_filter_for_unique(self._request.settings, store_spec.columns)
        return FileCounter(
            self._request,
            store_spec,
            key_types={} if self._job_changes.needs_recount else self._manifest.key_types,
            generation=self._manifest.generation,
            first_id=self.ledger.next_id,
            scratch=self._resources.enter_context(ScratchFolder()),
            join_labels=join_labels,
        )

    def _warn_of_changed_files(self, new: NewCounts) -> None:
        if changed_files := new.changed_files | (self.labels.changed_files if self.labels else set()):
            names = format_values(sorted(changed_files), 3)
            warn(f"{names} changed while being read, and will be read by the next run.")

    # Reconciling.

    def open_tables(self, new: NewCounts) -> ContributionTables:
        return ContributionTables(
            self._snapshot,
            self.ledger,
            new,
            damaged_files=self._damaged_files,
            are_comparable=not self._job_changes.needs_recount,
            ignores_labels=self._request.settings.labels is not None,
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
        self, new: NewCounts, tables: ContributionTables, repeats: RepeatedIds | None
    ) -> Reconciliation:
        """Decide which contributions each period has from now on."""
        reconciliation = self._decide_periods(new, tables, repeats)
        if self._job_changes.needs_recount or self._has_new_key_types(new):
            reconciliation = reconciliation.with_unchanged_periods(self._manifest.periods, self.ledger)
        elif self._damaged_periods:
            reconciliation = reconciliation.with_unchanged_periods(self._damaged_periods, self.ledger)
        if self._manifest.spec is None and not reconciliation.after:
            if self._window.name:
                raise NoRowsError(f"The log has no rows in {self._window.name}.")
            flags = list(filter(KnownNames(new.columns).has_column, WAITING_FLAGS))
            if self._request.settings.from_counts and flags:
                raise NoRowsError(f"The table has no rows to store yet. Any that are marked {flags[0]} must wait.")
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
        stored = [each for each in ungroup(reconciliation.after) if not tables.is_new(each)]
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
        self, reconciliation: Reconciliation, replaced: Mapping[str, Sequence[Contribution]], new: NewCounts
    ) -> Ledger:
        all_replaced = {**group_by_period(self.ledger.list_replaced()), **replaced}
        return Ledger(
            self.ledger.replace_periods(reconciliation.after),
            self._record_files(new),
            self.labels.records if self.labels else {},
            build_contributions_table(sorted(ungroup(all_replaced))),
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
            log_tables=self._record_log_tables(),
            label_tables=self._record_label_tables(),
        )

    def _record_label_tables(self) -> Mapping[str, TableRecord]:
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
