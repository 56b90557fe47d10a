"""The markers by which Databricks commits files to a plain folder.

A write creates _started_ID, writes files with -tid-ID- in their names, and then creates _committed_ID, which lists the
files that it added and those that it replaced. The files of failed writes and tasks, and replaced ones, stay for days.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.base import Entry, split_path
from fourfold.inputs.file_systems.contents import read_all
from fourfold.notes import note

_STARTED = "_started_"
_COMMITTED = "_committed_"
_TRANSACTION_ID = re.compile(r"-tid-([a-z0-9]+)-")
_COMMIT_MARKER = re.compile(rf"{_COMMITTED}(vacuum)?\d+")


class _Commit(NamedTuple):
    added: frozenset[str]
    removed: frozenset[str]


def find_uncommitted(entries: Sequence[Entry]) -> set[str]:
    """Return the names of those of a folder's files that were never committed, or have been replaced."""
    markers = [entry for entry in entries if entry.name.startswith((_STARTED, _COMMITTED)) and not entry.is_folder]
    if not markers:
        return set()
    started = {entry.name.removeprefix(_STARTED) for entry in markers}
    commits = _read_commits(markers)
    removed = frozenset().union(*(commit.removed for commit in commits.values()))
    uncommitted = {
        entry.name
        for entry in entries
        if not entry.name.startswith(("_", "."))
        and (entry.name in removed or not _is_committed(entry.name, started, commits))
    }
    if uncommitted:
        # With no count or folder in it, it is said once for all the partitions of a log.
        note(f"Skipped files that were replaced or never committed, as Databricks' {_COMMITTED} markers say.")
    return uncommitted


def _is_committed(name: str, started: set[str], commits: dict[str, _Commit]) -> bool:
    """Old markers are removed once the files that they rule out are gone, so a file with no marker is committed."""
    match = _TRANSACTION_ID.search(name)
    if match is None:
        return True
    return name in commits[match[1]].added if match[1] in commits else match[1] not in started


def _read_commits(markers: Sequence[Entry]) -> dict[str, _Commit]:
    """Return the commits by their ids. A cancelled write can leave an empty marker, which commits nothing."""
    written = [entry for entry in markers if entry.size and _COMMIT_MARKER.fullmatch(entry.name)]
    contents = read_all([entry.path for entry in written])
    return {
        entry.name.removeprefix(_COMMITTED): _parse_commit(entry.path, content)
        for entry, content in zip(written, contents, strict=True)
    }


def _parse_commit(path: str, content: bytes) -> _Commit:
    try:
        match json.loads(content):
            case {"added": list(added), "removed": list(removed)}:
                return _Commit(frozenset(map(str, added)), frozenset(map(str, removed)))
    except ValueError:
        pass
    raise FourfoldError(
        f"Cannot read Databricks' commit marker {path}, so it is not known which files of {split_path(path)[0] or '.'} "
        "count. Run again if a write is under way, or else copy the data to a new folder with Databricks.",
        file=path,
    )
