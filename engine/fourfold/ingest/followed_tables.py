"""The Delta and Iceberg tables of a job, each beside what the store recorded of it."""

import hashlib
import posixpath
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from fourfold.errors import FourfoldError
from fourfold.ingest.request import IngestRequest, NamedFiles, format_version
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.files import LogFile, parse_partitions
from fourfold.inputs.tables.base import LiveFile, TableField, TableSnapshot
from fourfold.inputs.tables.file_history import FileHistory, open_history, trace_files
from fourfold.inputs.tables.history import History, Position
from fourfold.store.ledger import FileRecord
from fourfold.store.manifest import TableRecord


class FollowedTable:
    """One table of a job's log or of its labels, as a run finds it.

    Attributes:
        name: Its name in the store, which is that of its folder.
        deletes: The job's key of that name, if it gives one.
        files: Those of its live files that the job's paths lead to.
        stored: What the store recorded of it, if anything.
        stored_name: The name that it had then. That is another if the table has been moved.
    """

    def __init__(self, history: History, paths: Sequence[str], request: IngestRequest) -> None:
        self._history = history
        self._paths = paths
        self._request = request
        self.snapshot = history.table
        self.deletes = request.deletes
        self.name = self.stored_name = request.name_folder(self.snapshot.location)
        self.files: dict[str, LogFile] = {}
        self.stored: TableRecord | None = None
        self._earlier_files: dict[int, Mapping[str, LiveFile]] = {}

    @property
    def is_corrected(self) -> bool:
        return self.deletes == "correction"

    @cached_property
    def record(self) -> TableRecord:
        """What the store is to record once it has taken every commit."""
        columns = {field.name: _hash_field(field) for field in self.snapshot.fields or ()}
        return TableRecord(self.snapshot.table_id, *self._history.position, self.is_corrected, columns)

    def list_changed_columns(self, keep: ColumnFilter) -> list[str]:
        """The columns that old files may now give other values for, as after a rename."""
        if self.stored is None:
            return []
        old, new = self.stored.columns, self.record.columns
        return [name for name in {**old, **new} if old.get(name) != new.get(name) and keep(name)]

    def may_own(self, name: str) -> bool:
        """Whether a file is live in the table, or lies where its files do."""
        return name in self.files or _is_in_folder(name, self.name) or posixpath.dirname(name) in self._data_folders

    @cached_property
    def _data_folders(self) -> set[str]:
        return set(map(posixpath.dirname, self.files))

    def rename_file(self, stored_name: str) -> str:
        """The present name of a file that the store knows from before the table was moved."""
        if self.stored_name == self.name or not _is_in_folder(stored_name, self.stored_name):
            return stored_name
        return _to_prefix(self.name) + stored_name.removeprefix(_to_prefix(self.stored_name))

    def trace(self, known: Collection[str]) -> FileHistory:
        """Find what has become of the files that the store knows as live."""
        name_file = self._request.name_file
        if self.is_corrected:  # However files went, their rows go.
            return FileHistory(name_file)
        since = None if self.stored is None else Position(self.stored.version, self.stored.order)
        folders = self._data_folders.union(map(posixpath.dirname, known))

        def is_wanted(name: str) -> bool:
            return self._parts is None or name.startswith(self._parts) or posixpath.dirname(name) in folders

        found = trace_files(
            self._history, since, known=known, live=self.files, name_file=name_file, is_wanted=is_wanted
        )
        found.deleted = {name: each for name, each in found.deleted.items() if is_wanted(name)}
        has_new_id = self.stored is not None and self.stored.table_id != self.snapshot.table_id
        # A table may get a new id within its own log. Then that log accounts for every file.
        if has_new_id and not (known and set(known) <= found.removals.keys() | self.files.keys()):
            return FileHistory(name_file, is_complete=False)
        return found

    def find_unseen_files(self, found: FileHistory, records: Mapping[str, FileRecord]) -> dict[str, LogFile]:
        """The deleted files that no run has counted as they last were, such as the output of a compaction."""
        context = parse_partitions(self.snapshot.location)
        unseen = {}
        for name, each in found.deleted.items():
            is_counted = name in records and records[name].window is None and not each.may_have_changed
            if not is_counted and name not in self.files and (live := self.find_deleted_file(found, name)):
                path = self._history.locate(live.path)
                unseen[name] = LogFile(path, live.size, live.version, live.partition, context, self.snapshot, live)
        return {name: file for name, file in unseen.items() if records.get(name) != FileRecord(format_version(file))}

    def find_deleted_file(self, found: FileHistory, name: str) -> LiveFile | None:
        """A deleted file as it last was, if the table still has that version."""
        if name not in found.deleted or (version := found.deleted[name].last_version) is None:
            return None
        if version not in self._earlier_files:
            files = {}
            with suppress(FourfoldError):
                for file in self._history.list_files_at(version):
                    if (own_name := self._request.name_file(self._history.locate(file.path))) in found.deleted:
                        files[own_name] = file
            self._earlier_files[version] = files
        return self._earlier_files[version].get(name)

    @cached_property
    def _parts(self) -> tuple[str, ...] | None:
        """The folders that the job names within the table, or None if it takes the whole."""
        folders = [self._request.name_folder(path) for path in self._paths if path != self.snapshot.location]
        inner = tuple(folder for folder in folders if folder != self.name and _is_in_folder(folder, self.name))
        return None if len(self.files) == len(self.snapshot.files) and not inner else inner


def follow_tables(
    snapshots: Sequence[TableSnapshot],
    files: NamedFiles,
    paths: Sequence[str],
    request: IngestRequest,
    stored: Mapping[str, TableRecord],
) -> list[FollowedTable]:
    """The tables among those that some paths lead to whose commits can be followed, each with its listed files."""
    tables: dict[str, FollowedTable] = {}
    by_snapshot = {}
    for snapshot in snapshots:
        if (history := open_history(snapshot)) is not None:
            table = FollowedTable(history, paths, request)
            by_snapshot[snapshot] = tables.setdefault(table.name, table)
    for name, file in files.items():
        if file.table is not None and file.table in by_snapshot:
            by_snapshot[file.table].files[name] = file

    moved = {record.table_id: name for name, record in stored.items() if name not in tables}
    for table in tables.values():
        if table.name not in stored:
            table.stored_name = moved.pop(table.snapshot.table_id, table.name)
        table.stored = stored.get(table.stored_name)
    return list(tables.values())


def _is_in_folder(name: str, folder: str) -> bool:
    """Whether a file lies below a folder, by their names in the store."""
    if prefix := _to_prefix(folder):
        return name.startswith(prefix)
    return not (name.startswith(("/", "../")) or ":/" in name)


def _to_prefix(folder: str) -> str:
    """Files in the job's own folder are named with no prefix."""
    return folder.removeprefix("./")


def _hash_field(field: TableField) -> str:
    """A short text that changes when a column's type does, or where in a file it is found."""
    source = field.stored_names if field.field_id is None else field.field_id
    text = repr((source, str(field.dtype), [_hash_field(child) for child in field.children]))
    return hashlib.sha256(text.encode()).hexdigest()[:8]
