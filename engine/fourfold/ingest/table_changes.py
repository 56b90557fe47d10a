"""What the commits to a log's tables mean for a run: which files to count, and what became of those that are gone.

`TableReconciler` applies that to each period.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from fourfold.binding.open_log import keep_referenced_columns
from fourfold.binding.periods import UNDATED
from fourfold.ingest.count_files import NewCounts
from fourfold.ingest.followed_tables import FollowedTable
from fourfold.ingest.read_columns import refuse_lost_columns
from fourfold.ingest.request import IngestRequest, NamedFiles, PeriodWindow, format_version
from fourfold.ingest.store_spec import StoreSpec
from fourfold.ingest.table_retention import OldestFiles
from fourfold.inputs.files import LogFile
from fourfold.inputs.tables.file_history import FileHistory
from fourfold.store.ledger import UNKNOWN, Contribution, Ledger
from fourfold.store.manifest import TableRecord

# Why the table no longer has a file.
RemovalReason: TypeAlias = Literal[
    "replaced",  # Its rows are in other files, or were corrected away.
    "deleted",  # Its rows expired.
    "untraced",  # It was rewritten, into files of which some were deleted and can no longer be read.
    "unknown",  # The table no longer has the commit that removed it.
]


@dataclass(frozen=True)
class TableChanges:
    """What has happened to one table since the last run, once its files have been counted.

    Attributes:
        deleted_unseen: The files that were counted though they have been deleted.
        untraced: The rewritten files whose rows can no longer be traced.
        first_period: The earliest period that the table still has rows of, if any.
    """

    table: FollowedTable
    history: FileHistory
    deleted_unseen: Collection[str]
    untraced: Collection[str]
    first_period: str | None
    oldest_files: OldestFiles

    @property
    def drops_history(self) -> bool:
        """Whether the job has only now said that deletes are corrections, so that earlier ones were kept."""
        stored = self.table.stored
        return self.table.is_corrected and not (stored is not None and stored.is_corrected)

    def is_oldest(self, gone: Contribution) -> bool:
        """Whether rows that have left the table were older than those that it has, as after retention."""
        if self.first_period is not None and gone.period != UNDATED and gone.period < self.first_period:
            return True
        return self.oldest_files.includes(gone.file)

    def get_removal_reason(self, contribution: Contribution) -> RemovalReason:
        if self.table.is_corrected:
            return "deleted" if contribution.vanished and not self.drops_history else "replaced"
        reason = self.history.removals.get(contribution.file)
        if reason == "replaced" and contribution.file in self.untraced:
            return "untraced"
        return reason or ("deleted" if contribution.vanished else "unknown")

    def list_outdated(self, ledger: Ledger) -> list[Contribution]:
        """The stored contributions whose files have gone since the last run, and expired ones that no longer count."""
        names = ledger.list_table_files(self.table.name, is_live=True) - self.table.files.keys()
        expired = ledger.list_table_files(self.table.name, is_live=False)
        names |= expired if self.drops_history else expired & self.history.removals.keys()
        return [
            each
            for each in ledger.find_by_file(names)
            if each.table == self.table.name and (not each.vanished or self.get_removal_reason(each) != "deleted")
        ]


class LogTables:
    """The tables of a job's log, during a run.

    Attributes:
        ledger: The store's, in which each contribution of these tables names its table.
        files: Their live files.
        unseen_files: Deleted files that came or changed since the last run. They count as if a run had seen them.
    """

    def __init__(self, tables: Sequence[FollowedTable], ledger: Ledger, log_files: NamedFiles) -> None:
        self._tables = tables
        self.files = {name: file for table in tables for name, file in table.files.items()}
        for table in tables:
            ledger = _adopt_files(ledger, table, log_files.keys() - table.files.keys(), is_alone=len(tables) == 1)
        self.ledger = ledger
        self._histories = {table.name: self._trace(table) for table in tables}
        self._unseen = {
            table.name: table.find_unseen_files(self._histories[table.name], ledger.log_files) for table in tables
        }
        self.unseen_files: dict[str, LogFile] = {
            name: file for files in self._unseen.values() for name, file in files.items()
        }

    def _trace(self, table: FollowedTable) -> FileHistory:
        known = self.ledger.list_table_files(table.name, is_live=True)
        if table.stored is None and not known and not self.ledger.list_table_files(table.name, is_live=False):
            return FileHistory(str)  # It is new to the store.
        # Some files gave no rows, or have yet to be counted.
        known.update(filter(table.may_own, self.ledger.log_files))
        return table.trace(known)

    def list_changed_files(self, request: IngestRequest) -> set[str]:
        """The live files that have lost rows since they were counted, or whose columns now mean something else."""
        keep, records = keep_referenced_columns(request.settings), self.ledger.log_files
        names = {name for table in self._tables if table.list_changed_columns(keep) for name in table.files}
        counted = self.files.keys() & records.keys()
        return names | {name for name in counted if records[name].version != format_version(self.files[name])}

    def check_columns(self, request: IngestRequest, stored: StoreSpec) -> None:
        for table in self._tables:
            before = table.stored.columns if table.stored else ()
            refuse_lost_columns(before, list(table.record.columns), table.snapshot.title, request.settings, stored)

    def name_tables(self, new: NewCounts) -> NewCounts:
        """Give each new contribution the name of its table."""
        if not self._tables:
            return new
        names = {name: table.name for table in self._tables for name in (*table.files, *self._unseen[table.name])}
        return replace(new, contributions=[each._replace(table=names.get(each.file, "")) for each in new.contributions])

    def find_changes(self, new: NewCounts) -> dict[str, TableChanges]:
        return {table.name: self._find_table_changes(table, new) for table in self._tables}

    def _find_table_changes(self, table: FollowedTable, new: NewCounts) -> TableChanges:
        history = self._histories[table.name]
        counted = new.files.union(self.ledger.log_files, self.ledger.list_table_files(table.name, is_live=False))
        unread = history.deleted.keys() - counted - table.files.keys()
        untraced = set().union(*{history.deleted[name].sources for name in unread})
        periods = self.ledger.list_periods(table.files.keys() - new.files)
        periods |= {each.period for each in new.contributions if each.file in table.files}
        periods.discard(UNDATED)
        unseen = self._unseen[table.name].keys() & new.files
        oldest = OldestFiles(table, history, self.ledger, new.contributions)
        return TableChanges(table, history, unseen, untraced, min(periods, default=None), oldest)


def build_table_records(
    stored: Mapping[str, TableRecord], changes: Iterable[TableChanges], before: Ledger, window: PeriodWindow
) -> dict[str, TableRecord]:
    """The next manifest's `log_tables`. A table that has left the log stays in them while it has contributions."""
    in_ledger = set(before.contributions["table"].unique())
    records = {name: record for name, record in stored.items() if name in in_ledger}
    for each in changes:
        table = each.table
        if not _has_work_left(each, before, window):
            records[table.name] = table.record
        elif table.stored is not None:  # The next run reads the same commits again.
            records[table.name] = table.stored._replace(columns=table.record.columns)
    return records


def _has_work_left(changes: TableChanges, ledger: Ledger, window: PeriodWindow) -> bool:
    """Whether commits may bear on periods that this run must not change."""
    if window.name is None:
        return False
    if changes.deleted_unseen or not changes.history.is_complete:
        return True
    return not all(window.includes(each.period) for each in changes.list_outdated(ledger))


def _adopt_files(ledger: Ledger, table: FollowedTable, other_files: Collection[str], *, is_alone: bool) -> Ledger:
    """Bring a ledger in line with a table that was moved, or of which it does not say which files are its own."""
    if table.stored_name != table.name:
        return ledger.rename_table(table.stored_name, table.name, table.rename_file)
    unowned = ledger.list_table_files("", is_live=None)
    if table.stored is None:
        return ledger.assign_table(table.name, filter(table.may_own, unowned.difference(other_files, [UNKNOWN])))
    # After the loss of the ledger. Where the store equals its one table, it need not ask whose counts these were.
    if UNKNOWN in unowned and is_alone and not other_files and table.is_corrected and table.stored.is_corrected:
        return ledger.assign_table(table.name, [UNKNOWN])
    return ledger
