"""An opened log: its shards, its column names, and the one type that each column has across its files."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from fourfold.errors import FourfoldError, UnreadableFileError, listing, nearest
from fourfold.inputs.files import LogFile
from fourfold.inputs.parquet import check_data
from fourfold.inputs.source import Shard, Stored
from fourfold.notes import note
from fourfold.options.settings import Settings

# Kinds that can stand in one column, and the kind that they then have. The first row that holds them all applies.
_RECONCILED: tuple[tuple[set[str], Stored], ...] = (
    ({"text", "binary"}, "text"),
    ({"boolean", "integer"}, "integer"),
    ({"boolean", "integer", "decimal", "float32", "float64"}, "float64"),
    ({"date", "timestamp", "instant"}, "timestamp"),
    ({"text", "binary", "boolean", "integer", "date"}, "text"),
)


class MissingColumnError(FourfoldError):
    def __init__(self, name: str, option: str, names: Iterable[str]) -> None:
        is_sql = re.search(r"[<>=(+*/]", name)
        hint = f' To compute a column, give it a name, as in {option} "name={name}".' if is_sql else ""
        super().__init__(f"The log has no column {name!r} for {option}. {nearest(name, names, 'columns')}{hint}")
        self.name = name


@dataclass(eq=False)
class Log:
    """Close it, or use it in a `with` block, to remove the copies that were staged for the engines."""

    settings: Settings
    shards: list[Shard] = field(default_factory=list)
    # Columns that the log has but that were not read, since no option mentions them.
    unread: list[str] = field(default_factory=list)
    # Every value of each partition, in files that `where` ruled out too, so that no filter changes a key's type.
    partitions: dict[str, list[str | None]] = field(default_factory=dict)
    skipped: list[LogFile] = field(default_factory=list)
    # What else to undo on closing, such as views in a Spark session.
    cleanup: ExitStack = field(default_factory=ExitStack)
    _scratch: str | None = None
    _staged: int = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.cleanup.close()
        if self._scratch is not None:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch = None

    def scratch_path(self, suffix: str = ".parquet") -> str:
        """A new path that lasts as long as the log is open."""
        self._scratch = self._scratch or tempfile.mkdtemp(prefix="fourfold-")
        self._staged += 1
        return os.path.join(self._scratch, f"{self._staged}{suffix}")

    @property
    def files(self) -> list[LogFile]:
        return [file for shard in self.shards for file in shard.files]

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*(name for shard in self.shards for name in shard.columns), *self.unread]))

    def has(self, name: str) -> bool:
        if any(shard.table is not None and not shard.columns for shard in self.shards):
            return "=" not in name  # A table that is out of sight has whatever is not name=SQL.
        return any(_loose(name) == _loose(known) for known in self.names)

    def find(self, name: str, shard: Shard) -> str | None:
        """What a shard calls a column: the exact name, else the one that matches but for case and outer spaces."""
        if name in shard.columns:
            return name
        for other in self.shards:
            if len(twins := [known for known in other.columns if _loose(known) == _loose(name)]) > 1:
                if name in self.names:
                    return None
                raise FourfoldError(f"{name!r} could be any of the columns {listing(twins)}. Write one exactly.")
        return next((known for known in shard.columns if _loose(known) == _loose(name)), None)

    def require(self, name: str, option: str) -> None:
        if not self.has(name):
            raise MissingColumnError(name, option, self.names)

    def holders(self, name: str) -> list[tuple[Shard, str]]:
        """The shards that have a column, each with its name for it."""
        return [(shard, own) for shard in self.shards if (own := self.find(name, shard)) is not None]

    def kind(self, name: str) -> Stored:
        """The kind of a column across the log. Text as written goes along with any typed files beside it."""
        found = {shard.columns[own].kind: (shard, shard.columns[own].dtype) for shard, own in self.holders(name)}
        if "other" in found:
            shard, dtype = found["other"]
            raise FourfoldError(
                f"Column {name!r} of {shard.origin} is a {dtype}. It must hold plain values: text, numbers, "
                "booleans, dates or timestamps."
            )
        kinds = [kind for kind in found if kind not in ("null", "written")]
        if len(kinds) <= 1:
            return kinds[0] if kinds else "written" if "written" in found else "null"
        if (kind := reconciled(kinds)) is None:
            pair = next(((a, b) for a in kinds for b in kinds if reconciled([a, b]) is None), kinds[:2])
            first, second = (f"{found[kind][1]} in {found[kind][0].origin}" for kind in pair)
            raise FourfoldError(
                f"Column {name!r} is {first} but {second}, and no type holds both. "
                "Rewrite one of them, or evaluate them apart."
            )
        return kind

    def skip(self, file: LogFile, error: UnreadableFileError) -> None:
        if not self.settings.skip_unreadable:
            raise error
        self.skipped.append(file)
        note(f"Skipped {error.path}: {error.reason}.")

    def drop_damaged(self) -> bool:
        """After an engine has failed: find the files to blame. Says whether there were any, now skipped."""
        before = len(self.skipped)
        for shard in self.shards:
            for file in shard.files:
                try:
                    check_data(file)
                except UnreadableFileError as error:
                    self.skip(file, error)
        shards = [
            replace(shard, files=tuple(file for file in shard.files if file not in self.skipped))
            for shard in self.shards
        ]
        self.shards = [shard for shard, old in zip(shards, self.shards, strict=True) if shard.files or not old.files]
        if not self.shards:
            raise FourfoldError("None of the log's files could be read.")
        return len(self.skipped) > before


def reconciled(kinds: Iterable[str]) -> Stored | None:
    wanted = set(kinds)
    return next((kind for held, kind in _RECONCILED if wanted <= held), None)


def _loose(name: str) -> str:
    return name.strip().casefold()
