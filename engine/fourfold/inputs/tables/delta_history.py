"""A Delta table's commits, from the JSON files of its log. The deltalake library does not give their actions."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.base import is_url, join_path
from fourfold.inputs.file_systems.contents import MissingFileError, read_bytes
from fourfold.inputs.file_systems.remote import PARALLEL_REQUESTS, map_requests
from fourfold.inputs.tables.base import LiveFile
from fourfold.inputs.tables.delta import DeltaFormat, list_files_at
from fourfold.inputs.tables.delta_vectors import decode_path
from fourfold.inputs.tables.history import Commit, CommitKind, History, Position

# The operations that are plain deletes where they only remove files. A writer need not name one. Any other, such as an
# overwrite or a merge, has said what the table should hold, even if that is no rows.
_DELETE_OPERATIONS = frozenset({"DELETE", "TRUNCATE", "FSCK", "MANUAL UPDATE", ""})


class DeltaHistory(History):
    @property
    def position(self) -> Position:
        return _to_position(self.table.version or 0)

    def read_commits(self) -> Iterator[Commit]:
        batch_size = PARALLEL_REQUESTS if is_url(self.table.location) else 1
        for last in range(self.position.order, -1, -batch_size):
            versions = range(last, max(last - batch_size, -1), -1)
            commits = map_requests(self._read_commit, versions) if batch_size > 1 else [self._read_commit(last)]
            for commit in commits:
                if commit is None:
                    return
                yield commit

    def list_files_at(self, version: int) -> Sequence[LiveFile]:
        return list_files_at(self.table, version)

    def _read_commit(self, version: int) -> Commit | None:
        """Return None for a commit that has been cleaned up."""
        path = join_path(self.table.location, DeltaFormat.metadata_folder, f"{version:020}.json")
        try:
            lines = read_bytes(path).splitlines()
            return _parse_commit([json.loads(line) for line in lines if line.strip()], version, self.locate)
        except MissingFileError:
            return None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise FourfoldError(
                f"Cannot read {path}, which says what a commit did to {self.table.title}: it is damaged. Restore it.",
                file=path,
            ) from None


def _to_position(version: int) -> Position:
    return Position(version, version)


def _parse_commit(actions: Sequence[Mapping[str, Any]], version: int, locate: Callable[[str], str]) -> Commit:
    adds, removes, infos = (
        [each[name] for each in actions if each.get(name)] for name in ("add", "remove", "commitInfo")
    )
    operation = str(infos[0].get("operation") or "").upper() if infos else ""
    if not removes:  # Files that are live already are added again to give them new statistics.
        adds = [add for add in adds if add.get("dataChange", True)]
    added, removed = (frozenset(locate(decode_path(each["path"])) for each in own) for own in (adds, removes))

    kind: CommitKind = "replace"
    if operation == "RESTORE":
        kind = "restore"
    elif not removed:
        kind = "append"
    elif not added and operation in _DELETE_OPERATIONS:
        kind = "delete"
    # A file that gets a new deletion vector is both removed and added.
    return Commit(kind, _to_position(version - 1), _to_position(version), removed - added, lambda: added - removed)
