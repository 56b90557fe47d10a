"""What has become of some files of a table, by replaying its commits since a point in its history."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, tee
from typing import Literal, TypeAlias

from fourfold.inputs.tables.base import TableSnapshot
from fourfold.inputs.tables.delta import DELTA_TABLE
from fourfold.inputs.tables.delta_history import DeltaHistory
from fourfold.inputs.tables.history import Commit, History, Position, has_commits

# How a file left the table. A restore also replaces the files whose delete it undoes.
RemovalKind: TypeAlias = Literal["deleted", "replaced"]


def open_history(table: TableSnapshot) -> History | None:
    """Return None for a table whose log does not say why files went, such as a stream's."""
    if not has_commits(table):
        return None
    if table.kind == DELTA_TABLE:
        return DeltaHistory(table)
    from fourfold.inputs.tables.iceberg_history import IcebergHistory  # It needs pyiceberg.

    return IcebergHistory(table)


@dataclass(frozen=True)
class DeletedFile:
    """A file that a plain delete removed.

    Attributes:
        last_version: The last version of the table that had it, if that is known.
        sources: The known files whose rows it may have taken over, or just itself. Empty if all its rows are new.
        may_have_changed: Whether a commit before the delete may have deleted some of its rows.
        age: How many commits have followed the delete.
    """

    last_version: int | None
    sources: frozenset[str]
    may_have_changed: bool
    age: int


@dataclass
class FileHistory:
    """The outcome of a replay. It names files as its caller does.

    Attributes:
        removals: For each file that a commit removed, how it last went.
        deleted: Those of the deleted ones that are known files, or whose rows the commits account for.
        is_complete: Whether the table still had every commit that was needed.
    """

    name_file: Callable[[str], str]
    commits: Sequence[Commit] = ()
    removals: dict[str, RemovalKind] = field(default_factory=dict)
    deleted: dict[str, DeletedFile] = field(default_factory=dict)
    is_complete: bool = True

    @cached_property
    def appended(self) -> dict[str, int]:
        """The files that came with an append, and so hold only new rows, each with how many commits have followed."""
        appends = [(age, commit) for age, commit in enumerate(self.commits) if commit.kind == "append"]
        return {name: age for age, commit in appends for name in self.name_files(commit.read_added())}

    def is_appended_after(self, name: str, deleted_name: str) -> bool:
        """Whether one file was appended after another had been deleted."""
        deleted = self.deleted.get(deleted_name)
        return deleted is not None and self.appended.get(name, deleted.age) < deleted.age

    def name_files(self, paths: Iterable[str]) -> set[str]:
        return set(map(self.name_file, paths))


def trace_files(
    history: History,
    since: Position | None,
    *,
    known: Collection[str],
    live: Collection[str],
    name_file: Callable[[str], str],
    is_wanted: Callable[[str], bool],
) -> FileHistory:
    """Replay the commits that follow a position.

    Args:
        since: If it is None, the replay starts at the latest version whose files were just the known ones.
        known: The files that the table had at that point.
        live: Those that it has now.
        name_file: Gives the caller's name for a file's path.
        is_wanted: Whether a file is in the part of the table that `known` and `live` are taken from.
    """
    result = FileHistory(name_file)
    # Each copy of the iterator starts at the latest commit, and no commit is read twice.
    (commits,) = tee(history.read_commits(), 1)
    if since is None:
        recent, result.is_complete = _rewind(_copy(commits), live, known, result, is_wanted)
    else:
        recent, result.is_complete = _take_since(_copy(commits), history.position, since)
    result.commits = recent
    _replay(result, known, commits)
    return result


def _replay(result: FileHistory, known: Collection[str], all_commits: Iterator[Commit]) -> None:
    """Record what `result.commits` did, oldest first. A restore may have to look further back, in `all_commits`."""
    # For each live file, the known files whose rows it may hold.
    sources = {name: frozenset([name]) for name in known}
    has_rewritten = False
    for index, commit in reversed(list(enumerate(result.commits))):
        removed = result.name_files(commit.removed)
        inputs = {name: sources.pop(name) for name in removed & sources.keys()}
        if commit.kind == "delete":
            result.removals |= dict.fromkeys(removed, "deleted")
            for name in removed:
                if name in inputs or name in result.appended:
                    own = inputs.get(name, frozenset())
                    result.deleted[name] = DeletedFile(commit.before.version, own, has_rewritten, index)
        elif commit.kind == "unclear":
            result.deleted |= {name: DeletedFile(None, own, has_rewritten, index) for name, own in inputs.items()}
        elif commit.kind != "append":
            has_rewritten = True
            if commit.kind == "restore":
                inputs |= _undo_deletes(commit, islice(_copy(all_commits), index + 1, None), result)
            result.removals |= dict.fromkeys(removed, "replaced")
            if inputs or result.is_complete:
                merged = frozenset(chain.from_iterable(set(inputs.values())))
                sources |= dict.fromkeys(result.name_files(commit.read_added()), merged)


def _copy(commits: Iterator[Commit]) -> Iterator[Commit]:
    return tee(commits, 2)[1]


def _take_since(commits: Iterator[Commit], now: Position, since: Position) -> tuple[list[Commit], bool]:
    """The commits after a position, latest first, and whether those are all."""
    if now == since:
        return [], True
    taken: list[Commit] = []
    for commit in commits:
        if commit.after.order < since.order or commit.after == since:
            break
        taken.append(commit)
        if commit.before.version == since.version and commit.before.order <= since.order:
            return taken, True
    return taken, False


def _rewind(
    commits: Iterator[Commit],
    files: Collection[str],
    target: Collection[str],
    result: FileHistory,
    is_wanted: Callable[[str], bool],
) -> tuple[list[Commit], bool]:
    """Undo commits until some files have become the target. Returns those commits, and whether they were enough."""
    differing = set(files) ^ set(target)
    taken: list[Commit] = []
    while differing and (commit := next(commits, None)) is not None:
        taken.append(commit)
        differing ^= set(filter(is_wanted, result.name_files(commit.removed | commit.read_added())))
    return taken, not differing


def _undo_deletes(restore: Commit, earlier: Iterator[Commit], result: FileHistory) -> dict[str, frozenset[str]]:
    """Mark as replaced what was deleted after the version that a restore goes back to. Returns it, with its sources.

    Those rows are back, perhaps in the files that held them before a compaction.
    """
    removed, added = result.name_files(restore.removed), result.name_files(restore.read_added())
    undone, is_found = _rewind(earlier, removed, added, result, lambda _: True)
    if not is_found:
        # The version lies somewhere in the past, but surely before the files that come back were removed.
        result.is_complete = False
        while undone and not undone[-1].removed & restore.read_added():
            undone.pop()
    inputs = {}
    for name in result.name_files(path for commit in undone if commit.kind == "delete" for path in commit.removed):
        result.removals[name] = "replaced"
        deleted = result.deleted.pop(name, None)
        inputs[name] = frozenset([name]) if deleted is None else deleted.sources
    return inputs
