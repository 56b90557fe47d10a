"""The ledger: which files a store has read, and what each of them contributed to each period.

The format calls a contribution a "share", in the names of the ledger's files and columns.
"""

import posixpath
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from fourfold.store.layout import LEDGER_FILES, LEDGER_REPLACED, LEDGER_SHARES
from fourfold.store.reader import Snapshot

# In place of a file's name and version, where a lost ledger has left only its counts.
UNKNOWN = "(unknown)"

# The ledger's tables. Their columns are in the order of the fields of `Contribution` and `FileRecord`.
_CONTRIBUTIONS_SCHEMA = {
    "period": pl.String,
    "share": pl.Int64,
    "file": pl.String,
    "version": pl.String,
    "rows": pl.Int64,
    "arrived": pl.Int64,
    "vanished": pl.Int64,
    "table": pl.String,
}
_FILES_SCHEMA = {"role": pl.String, "file": pl.String, "version": pl.String, "partly": pl.String, "copy": pl.String}


class Contribution(NamedTuple):
    """The rows that one version of one file gave to one period.

    Attributes:
        id: Tells the period's contributions apart. Those from one count of a file have the same id in every period.
        arrived: The generation in which this version of the file was first counted.
        vanished: The generation in which the file was found to be gone, or 0 while it is there.
        table: The name of the Delta or Iceberg table that the file is from, or else empty.
    """

    period: str
    id: int
    file: str
    version: str
    rows: int
    arrived: int
    vanished: int = 0
    table: str = ""

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.file)


def sum_rows(contributions: Iterable[Contribution]) -> int:
    return sum(contribution.rows for contribution in contributions)


class FileRecord(NamedTuple):
    """A file as it was when it was last read.

    Attributes:
        version: Changes whenever the file does. It is None for a label file that has vanished.
        window: The range of periods that was taken from the file, if it has others that are yet to be taken.
        copy: For a label file, the name of its copy in the store.
    """

    version: str | None
    window: str | None = None
    copy: str | None = None


def build_contributions_table(contributions: Iterable[Contribution] = ()) -> pl.DataFrame:
    return pl.DataFrame(list(contributions), _CONTRIBUTIONS_SCHEMA, orient="row")


@dataclass(frozen=True)
class Ledger:
    """Contributions stay in tables, since they grow with the store's whole history and a run needs few of them.

    Attributes:
        replaced: The contributions that others have replaced with different counts, and that can be brought back.
            Their `vanished` is the generation that replaced them.
    """

    contributions: pl.DataFrame = field(default_factory=build_contributions_table)
    log_files: Mapping[str, FileRecord] = field(default_factory=dict)
    label_files: Mapping[str, FileRecord] = field(default_factory=dict)
    replaced: pl.DataFrame = field(default_factory=build_contributions_table)

    @property
    def next_id(self) -> int:
        """The lowest id above that of every contribution."""
        ids = pl.concat([self.contributions, self.replaced])
        return int(ids.select(pl.col("share").max().fill_null(0)).item()) + 1

    def list_replaced(self) -> list[Contribution]:
        return [Contribution(*row) for row in self.replaced.iter_rows()]

    def find_by_period(self, periods: Iterable[str]) -> list[Contribution]:
        return self._find(_is_one_of("period", periods))

    def find_by_file(self, files: Iterable[str]) -> list[Contribution]:
        return self._find(_is_one_of("file", files))

    def find_by_id(self, ids: Iterable[int]) -> list[Contribution]:
        return self._find(pl.col("share").is_in(list(ids)))

    def find_live_by_file(self, files: Iterable[str]) -> list[Contribution]:
        """These files' contributions, without those of earlier files of the same names that have vanished."""
        return self._find(_is_live() & _is_one_of("file", files))

    def list_live_files(self) -> set[str]:
        """The files that have contributed, and were still there at the last run."""
        return set(self.contributions.filter(_is_live())["file"])

    def list_table_files(self, table: str, *, is_live: bool | None) -> set[str]:
        """A table's files that have contributed: those that were there at the last run, the others, or for None all."""
        own = self.contributions.filter(table=table)
        return set((own if is_live is None else own.filter(_is_live() == is_live))["file"])

    def list_periods(self, files: Iterable[str]) -> set[str]:
        """The periods to which these files, which are still there, have contributed."""
        return set(self.contributions.filter(_is_live(), _is_one_of("file", files))["period"])

    def assign_table(self, table: str, files: Iterable[str]) -> "Ledger":
        """Record that these files are a table's."""
        is_own = _is_one_of("file", files) & (pl.col("table") == "")
        return self._with_columns(table=pl.when(is_own).then(pl.lit(table)).otherwise("table"))

    def rename_table(self, old: str, new: str, rename_file: Callable[[str], str]) -> "Ledger":
        """Follow a table to its new folder."""
        files = {*self.list_table_files(old, is_live=None), *self.replaced.filter(table=old)["file"]}
        names = {name: rename_file(name) for name in files}
        renamed = self._with_columns(file=pl.col("file").replace(names), table=pl.col("table").replace(old, new))
        return replace(renamed, log_files={names.get(name, name): each for name, each in self.log_files.items()})

    def _with_columns(self, **columns: pl.Expr) -> "Ledger":
        contributions, replaced = (table.with_columns(**columns) for table in (self.contributions, self.replaced))
        return replace(self, contributions=contributions, replaced=replaced)

    def _find(self, condition: pl.Expr) -> list[Contribution]:
        return [Contribution(*row) for row in self.contributions.filter(condition).iter_rows()]

    def replace_periods(self, periods: Mapping[str, Collection[Contribution]]) -> pl.DataFrame:
        """The table of contributions, with those given for some periods in place of their own."""
        others = self.contributions.filter(~_is_one_of("period", periods))
        rows = [contribution for contributions in periods.values() for contribution in contributions]
        return pl.concat([others, build_contributions_table(rows)]).sort("period", "share")


def _is_live() -> pl.Expr:
    return pl.col("vanished") == 0


def _is_one_of(column: str, values: Iterable[str]) -> pl.Expr:
    return pl.col(column).is_in(pl.Series(list(values), dtype=pl.String).implode())


def read_ledger(snapshot: Snapshot) -> Ledger:
    files = _read_table(snapshot, LEDGER_FILES, _FILES_SCHEMA)
    return Ledger(
        contributions=_read_table(snapshot, LEDGER_SHARES, _CONTRIBUTIONS_SCHEMA),
        log_files=_select_file_records(files, "log"),
        label_files=_select_file_records(files, "labels"),
        replaced=_read_table(snapshot, LEDGER_REPLACED, _CONTRIBUTIONS_SCHEMA),
    )


def _read_table(snapshot: Snapshot, record: str, schema: Mapping[str, type[pl.DataType]]) -> pl.DataFrame:
    """A record that the generation lacks is empty."""
    table = snapshot.read_record(record, lambda content: _add_table_column(pl.read_parquet(content)).select(*schema))
    return pl.DataFrame(schema=schema) if table is None else table


def _select_file_records(files: pl.DataFrame, role: str) -> dict[str, FileRecord]:
    return {name: FileRecord(*fields) for name, *fields in files.filter(role=role).drop("role").iter_rows()}


def _add_table_column(rows: pl.DataFrame) -> pl.DataFrame:
    """Earlier releases did not write it."""
    return rows if "table" in rows.columns else rows.with_columns(table=pl.lit(""))


def encode_ledger(ledger: Ledger) -> dict[str, pl.DataFrame]:
    """The ledger's tables, by their records."""
    files = [("log", name, *record) for name, record in sorted(ledger.log_files.items())]
    files += [("labels", name, *record) for name, record in sorted(ledger.label_files.items())]
    return {
        LEDGER_SHARES: ledger.contributions,
        LEDGER_FILES: pl.DataFrame(files, _FILES_SCHEMA, orient="row"),
        LEDGER_REPLACED: ledger.replaced,
    }
