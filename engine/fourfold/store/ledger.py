"""The ledger: which files a store has read, and what each of them gave to each period."""

import posixpath
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from fourfold.store.reader import Snapshot

# The column of a tally's rows that says which share they belong to.
SHARE = "ff_share"

_SHARES = {"period": pl.String, "share": pl.Int64, "file": pl.String, "version": pl.String} | dict.fromkeys(
    ("rows", "arrived", "vanished"), pl.Int64
)
_FILES = dict.fromkeys(("role", "file", "version", "partly", "copy"), pl.String)


class Share(NamedTuple):
    """What one version of a file gave to one period. `arrived` and `vanished` are generations; 0 is "not yet"."""

    period: str
    share: int
    file: str
    version: str
    rows: int
    arrived: int
    vanished: int = 0

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.file)


class Seen(NamedTuple):
    """A file as it was last read. `partly` is the range of periods that was taken from it, if others were not.

    A label file has a `copy` in the store, and no `version` once it has vanished.
    """

    version: str | None
    partly: str | None = None
    copy: str | None = None


@dataclass(frozen=True)
class Ledger:
    shares: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_SHARES))
    logs: Mapping[str, Seen] = field(default_factory=dict)
    labels: Mapping[str, Seen] = field(default_factory=dict)

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Ledger":
        if not snapshot.manifest.generation:
            return cls()
        shares, files = (snapshot.scan([snapshot.manifest.ledger_file(name)]).collect() for name in ("shares", "files"))
        seen: dict[str, dict[str, Seen]] = {"log": {}, "labels": {}}
        for role, name, *facts in files.select(*_FILES).iter_rows():
            seen[role][name] = Seen(*facts)
        return cls(shares.select(*_SHARES), seen["log"], seen["labels"])

    def tables(self) -> dict[str, pl.DataFrame]:
        roles = {"log": self.logs, "labels": self.labels}
        files = [(role, name, *seen) for role, held in roles.items() for name, seen in sorted(held.items())]
        return {"shares": self.shares, "files": pl.DataFrame(files, _FILES, orient="row")}

    @property
    def next_share(self) -> int:
        return int(self.shares.select(pl.col("share").max().fill_null(0)).item()) + 1

    def where(self, condition: pl.Expr) -> list[Share]:
        return [Share(*row) for row in self.shares.filter(condition).iter_rows()]

    def shares_with(self, periods: Collection[str], shares: Iterable[Share]) -> pl.DataFrame:
        """The table of shares, with these in place of the periods' own."""
        others = self.shares.filter(~among("period", periods))
        return pl.concat([others, pl.DataFrame(list(shares), _SHARES, orient="row")]).sort("period", "share")


def among(name: str, texts: Iterable[str]) -> pl.Expr:
    return pl.col(name).is_in(pl.Series(list(texts), dtype=pl.String).implode())
