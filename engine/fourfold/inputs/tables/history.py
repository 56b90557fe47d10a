"""What the histories of all table formats have in common: commits, which add and remove data files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from fourfold.inputs.file_systems.base import is_url, join_path
from fourfold.inputs.tables.base import LiveFile, TableSnapshot

CommitKind: TypeAlias = Literal[
    "append",  # It removes no row.
    "delete",  # It removes whole files and does nothing else. That may be retention, or a correction.
    "replace",  # What it adds takes the place of what it removes, as in an update, an overwrite or a compaction.
    "restore",  # It puts the table back as it was at an earlier version.
    "unclear",  # A delete, or what followed it, where the table no longer says whether the two were one commit.
]


class Position(NamedTuple):
    """A point in a table's history.

    Attributes:
        version: That of the snapshot which was current.
        order: It grows with each commit. An Iceberg table's version does not, and comes again after a rollback.
    """

    version: int | None
    order: int


@dataclass(frozen=True)
class Commit:
    """One atomic change of a table. It names files by their paths, as `History.locate` gives them.

    A file that only gains deleted rows is neither removed nor added.

    Attributes:
        before: Where the table was until then.
        after: Where that left it.
        read_added: Returns the files that it added. For an append they are seldom needed, and may take long to read.
    """

    kind: CommitKind
    before: Position
    after: Position
    removed: frozenset[str]
    read_added: Callable[[], frozenset[str]]


class History(ABC):
    """The commits that led to a snapshot. Later ones are never seen."""

    def __init__(self, table: TableSnapshot) -> None:
        self.table = table

    def locate(self, path: str) -> str:
        """Return the path from which a file is read, given its `LiveFile.path`."""
        return path if is_url(path) else join_path(self.table.location, path)

    @property
    @abstractmethod
    def position(self) -> Position:
        """That of the snapshot."""

    @abstractmethod
    def read_commits(self) -> Iterator[Commit]:
        """Yield the commits from the latest back, with none left out, until the table no longer has the next."""

    @abstractmethod
    def list_files_at(self, version: int) -> Sequence[LiveFile]:
        """Return the files of an earlier version, or raise `FourfoldError`."""


def has_commits(table: TableSnapshot | None) -> bool:
    """Whether this is a table whose log says why files went. A stream's does not, and it has no schema either."""
    return table is not None and table.fields is not None
