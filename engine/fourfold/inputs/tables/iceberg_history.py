"""An Iceberg table's commits, from its snapshot log, which says when each snapshot became the current one.

A commit may hold several snapshots. pyiceberg writes an overwrite or an upsert as one that removes rows and then an
append, which only the metadata files tell apart from two commits. A rollback writes no snapshot at all.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple

from pyiceberg.manifest import DataFileContent, ManifestEntryStatus
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.snapshots import Snapshot as IcebergSnapshot

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.contents import MissingFileError
from fourfold.inputs.file_systems.remote import redact_secrets
from fourfold.inputs.tables.base import LiveFile, TableSnapshot
from fourfold.inputs.tables.history import Commit, CommitKind, History, Position
from fourfold.inputs.tables.iceberg import decode_metadata
from fourfold.inputs.tables.iceberg_manifests import read_entries
from fourfold.inputs.tables.iceberg_snapshot import list_files_at, locate_file
from fourfold.phrases import summarize_error

_NO_SNAPSHOT = -1
# Keys of a summary that show a writer built on the Java library.
_JAVA_KEYS = ("spark.app.id", "flink.job-id", "trino_query_id")


class _Step(NamedTuple):
    """A move of the current snapshot.

    Attributes:
        snapshots: The new snapshots that it passes, oldest first. A rollback has none.
        is_whole: False if they may be the end of a commit whose other snapshots have expired.
    """

    before: Position
    after: Position
    snapshots: Sequence[IcebergSnapshot]
    is_whole: bool = True


class _MetadataFile(NamedTuple):
    current_id: int | None
    parent_ids: Mapping[int, int | None]
    earlier_files: Sequence[str]

    @property
    def snapshot_ids(self) -> Collection[int]:
        return self.parent_ids.keys()


class IcebergHistory(History):
    def __init__(self, table: TableSnapshot) -> None:
        super().__init__(table)
        self._io = table.library_table.io
        self._metadata = table.library_table.metadata
        self._snapshots = {snapshot.snapshot_id: snapshot for snapshot in self._metadata.snapshots}
        self._log = [Position(entry.snapshot_id, entry.timestamp_ms) for entry in self._metadata.snapshot_log]
        self._commit_times = {entry.timestamp_ms for entry in self._metadata.metadata_log}
        self._first_commit_time = min(self._commit_times, default=self._metadata.last_updated_ms)
        self._metadata_files: dict[str, _MetadataFile] = {}

    @property
    def position(self) -> Position:
        if self._log and self._log[-1].version == self.table.version:
            return self._log[-1]
        return Position(self.table.version, self._metadata.last_updated_ms)  # The snapshot log is optional.

    def read_commits(self) -> Iterator[Commit]:
        later, is_clear = None, True
        with self._explain_errors():
            for step in self._list_steps():
                is_one_commit = later is not None and self._is_one_commit(step, later)
                if later is not None and is_one_commit:
                    later = _Step(step.before, later.after, [*step.snapshots, *later.snapshots], step.is_whole)
                    continue
                if later is not None:
                    yield self._build_commit(later, is_clear=is_clear and is_one_commit is not None)
                later, is_clear = step, is_one_commit is not None
            if later is not None:
                yield self._build_commit(later, is_clear=is_clear)

    def list_files_at(self, version: int) -> Sequence[LiveFile]:
        return list_files_at(self.table, version)

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except FourfoldError:
            raise
        except Exception as error:  # The errors of pyiceberg have no common class.
            message = f"Cannot read the history of {self.table.title}: {redact_secrets(summarize_error(error))}."
            raise FourfoldError(message, file=self.table.location) from None

    # From the snapshot log to steps.

    def _list_steps(self) -> Iterator[_Step]:
        """From the latest back, as far as no snapshot has expired."""
        if self.position not in self._log:
            return
        first_indexes = {entry.version: index for index, entry in reversed(list(enumerate(self._log)))}
        for index, entry in reversed(list(enumerate(self._log))):
            snapshot = self._snapshots.get(entry.version)
            if snapshot is None:
                return
            before = self._log[index - 1] if index else Position(None, 0)
            is_known = before.version in self._snapshots
            is_repeat = first_indexes[entry.version] < index
            line = self._list_ancestors(snapshot, until=before.version)
            if is_known and line and line[0].parent_snapshot_id == before.version and not is_repeat:
                yield _Step(before, entry, line)
            elif is_known and (is_repeat or self._is_related(snapshot, self._snapshots[before.version])):
                yield _Step(before, entry, [])
            else:
                if entry.order == snapshot.timestamp_ms:  # It was new then, and no target of a rollback.
                    yield self._build_first_step(snapshot, entry)
                return

    def _build_first_step(self, snapshot: IcebergSnapshot, entry: Position) -> _Step:
        """The step to the oldest snapshot left. The metadata files around it may show that it began a commit."""
        log = self._metadata.metadata_log
        index = bisect_left(log, snapshot.timestamp_ms, key=lambda each: each.timestamp_ms)
        with suppress(MissingFileError):
            if index:
                before, parent_id = self._read_metadata(log[index - 1].metadata_file), snapshot.parent_snapshot_id
                if parent_id is None and index < len(log):  # pyiceberg forgets a parent that expires.
                    parent_id = self._read_metadata(log[index].metadata_file).parent_ids.get(snapshot.snapshot_id)
                if parent_id == before.current_id:
                    return _Step(Position(parent_id, 0), entry, [snapshot])
        return _Step(Position(snapshot.parent_snapshot_id, 0), entry, [snapshot], is_whole=False)

    def _list_ancestors(self, snapshot: IcebergSnapshot, until: int | None = None) -> list[IcebergSnapshot]:
        """A snapshot and those that it comes from, oldest first, without `until` and what is older."""
        line: list[IcebergSnapshot] = []
        current: IcebergSnapshot | None = snapshot
        while current is not None and current.snapshot_id != until:
            line.append(current)
            current = self._snapshots.get(current.parent_snapshot_id)
        return line[::-1]

    def _is_related(self, first: IcebergSnapshot, second: IcebergSnapshot) -> bool:
        return self._list_ancestors(first)[0] is self._list_ancestors(second)[0]

    # Which steps were committed together.

    def _is_one_commit(self, first: _Step, second: _Step) -> bool | None:
        """Whether the table was never seen between two steps, or None if that is no longer known of a plain delete."""
        if not (first.snapshots and second.snapshots):
            return False
        last, following = first.snapshots[-1], second.snapshots[0]
        if _is_from_java(last):
            return False
        # Between appends it seldom matters, and is not worth a search of metadata files that are no longer listed.
        if first.after.order < self._first_commit_time and all(map(_is_append, [last, *second.snapshots])):
            return False
        if first.after.order in self._commit_times and first.after.order != following.timestamp_ms:
            return False
        with suppress(MissingFileError):
            if (known_ids := self._find_first_metadata(last.snapshot_id, following.snapshot_id)) is not None:
                return following.snapshot_id in known_ids
        return None if _is_plain_delete(last) else False

    def _find_first_metadata(self, snapshot_id: int, next_id: int) -> Collection[int] | None:
        """The snapshots of the first metadata file that has a given one, or of any that has it without the next."""
        files = [entry.metadata_file for entry in self._metadata.metadata_log]
        known_ids: Collection[int] = self._snapshots.keys()
        # A file lists only the latest of those before it, so the oldest of them may have to give more.
        while files:
            oldest = self._read_metadata(files[0])
            if snapshot_id not in oldest.snapshot_ids:
                index = bisect_left(files, True, key=lambda path: snapshot_id in self._read_metadata(path).snapshot_ids)
                return self._read_metadata(files[index]).snapshot_ids if index < len(files) else known_ids
            if next_id not in oldest.snapshot_ids:
                return oldest.snapshot_ids
            known_ids, files = oldest.snapshot_ids, list(oldest.earlier_files)
        return None

    def _read_metadata(self, path: str) -> _MetadataFile:
        if path not in self._metadata_files:
            with self._io.new_input(path).open() as stream:
                document = decode_metadata(stream.read())
            current_id = document.get("current-snapshot-id")
            self._metadata_files[path] = _MetadataFile(
                None if current_id == _NO_SNAPSHOT else current_id,
                {each["snapshot-id"]: each.get("parent-snapshot-id") for each in document.get("snapshots") or ()},
                [entry["metadata-file"] for entry in document.get("metadata-log") or ()],
            )
        return self._metadata_files[path]

    # What a step did to the files.

    def _build_commit(self, step: _Step, *, is_clear: bool) -> Commit:
        if not step.snapshots:
            before, after = (self._list_paths(self._snapshots[each.version]) for each in (step.before, step.after))
            return Commit("restore", step.before, step.after, before - after, lambda: after - before)
        if is_clear and step.is_whole and all(map(_is_append, step.snapshots)):
            read_added = cache(partial(self._list_changed_paths, step.snapshots, ManifestEntryStatus.ADDED))
            return Commit("append", step.before, step.after, frozenset(), read_added)

        added = self._list_changed_paths(step.snapshots, ManifestEntryStatus.ADDED)
        removed = self._list_changed_paths(step.snapshots, ManifestEntryStatus.DELETED)
        kind: CommitKind = "replace" if is_clear else "unclear"
        if is_clear and not added and all(map(_is_plain_delete, step.snapshots)):
            kind = "delete"
        return Commit(kind, step.before, step.after, removed - added, lambda: added - removed)

    def _list_paths(self, snapshot: IcebergSnapshot) -> frozenset[str]:
        entries = read_entries(self._io, snapshot.manifest_list)
        return frozenset(self._locate(entry.path) for entry in entries if entry.content == DataFileContent.DATA)

    def _locate(self, recorded: str) -> str:
        return self.locate(locate_file(self.table, recorded))

    def _list_changed_paths(self, snapshots: Sequence[IcebergSnapshot], status: ManifestEntryStatus) -> frozenset[str]:
        with self._explain_errors():
            return frozenset(
                self._locate(entry.data_file.file_path)
                for snapshot in snapshots
                for entry in self._read_own_entries(snapshot, status)
                if entry.data_file.content == DataFileContent.DATA
            )

    def _read_own_entries(self, snapshot: IcebergSnapshot, status: ManifestEntryStatus) -> Iterator[Any]:
        """The entries of the files that a snapshot itself added, or deleted. They are in its own manifests."""
        for manifest in snapshot.manifests(self._io):
            count = manifest.added_files_count if status == ManifestEntryStatus.ADDED else manifest.deleted_files_count
            if manifest.added_snapshot_id == snapshot.snapshot_id and count != 0:
                for entry in manifest.fetch_manifest_entry(self._io, discard_deleted=False):
                    if entry.status == status:
                        yield entry


def _is_append(snapshot: IcebergSnapshot) -> bool:
    return snapshot.summary is not None and snapshot.summary.operation == Operation.APPEND


def _is_from_java(snapshot: IcebergSnapshot) -> bool:
    """The Java library puts only the last snapshot of a transaction in the snapshot log."""
    summary = {} if snapshot.summary is None else snapshot.summary.additional_properties
    return summary.get("iceberg-version", "").startswith("Apache Iceberg ") or any(key in summary for key in _JAVA_KEYS)


def _is_plain_delete(snapshot: IcebergSnapshot) -> bool:
    """Whether a snapshot only removes whole files. One that deletes rows by their positions has the same operation."""
    if snapshot.summary is None or snapshot.summary.operation != Operation.DELETE:
        return False
    return snapshot.summary.additional_properties.get("added-delete-files", "0") == "0"
