"""A store's next generation, while a run puts it together. No reader sees any of it until it is committed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from fourfold.binding.periods import PERIOD
from fourfold.notes import warn
from fourfold.store.damage import DamagedStoreError, compute_checksum
from fourfold.store.encoding import encode_parquet, encode_tally
from fourfold.store.layout import (
    COUNTS_FOLDER,
    GATES_FOLDER,
    GATES_TABLE,
    HISTORY,
    VERDICTS,
    VERDICTS_FILE,
    locate_in_tallies,
    name_new_file,
    name_period_file,
)
from fourfold.store.manifest import FORMAT, StoredFile
from fourfold.store.packs import SMALL_MONTH_ROWS, group_by_month, name_month, plan_merges
from fourfold.store.reader import Snapshot

# New files wait in memory up to this size. So most runs write nothing before they commit, and then all at once.
_UNWRITTEN_BYTES = 64 << 20


class Draft:
    """Collects the changes to one generation. Get one from a `StoreWriter`.

    Attributes:
        base: The generation that it starts from.
        manifest: The next manifest so far.
        damaged_files: In a rebuild, those of the base's files that cannot be read.
        orphaned_periods: In a rebuild, the periods that have a file in `counts` though the base knows nothing of them.
        written_files: The new files that are in the store already.
    """

    def __init__(self, base: Snapshot, generation: int, *, is_dry_run: bool = False) -> None:
        self.base = base
        self.manifest = replace(base.manifest, format=FORMAT, generation=generation)
        self.damaged_files: set[str] = set()
        self.orphaned_periods: set[str] = set()
        self.written_files: list[str] = []
        self._is_dry_run = is_dry_run
        self._unwritten = base.reader.unwritten
        self._unwritten.clear()

    @property
    def generation(self) -> int:
        return self.manifest.generation

    @property
    def snapshot(self) -> Snapshot:
        """The store as it would be if this were committed now."""
        return Snapshot(self.manifest, self.base.reader)

    def update(self, **attributes: Any) -> None:
        """Set attributes of the manifest."""
        self.manifest = replace(self.manifest, **attributes)

    # Tables.

    def write_periods(self, table: str, periods: Sequence[str], rows: pl.DataFrame) -> None:
        """Give a table these rows for some periods of one month. The rows are sorted by period."""
        month = name_month(periods[0])
        others = sorted(set(group_by_month(self.manifest.packs.get(table, ())).get(month, ())) - set(periods))
        packs = self.manifest.group_by_pack(table, others)
        month_rows = rows.height + sum(self.manifest.files[name].rows for name in packs)
        if others and month_rows <= SMALL_MONTH_ROWS and not self.damaged_files & packs.keys():
            rows = _stack([*self.snapshot.read_periods(table, others), rows])
            periods = [*others, *periods]
        self._write_pack(table, periods, rows)

    def drop_periods(self, periods: Collection[str], tables: Iterable[str]) -> None:
        packs = dict(self.manifest.packs)
        for table in packs.keys() & set(tables):
            packs[table] = {period: name for period, name in packs[table].items() if period not in periods}
        self.update(packs={table: files for table, files in packs.items() if files})

    def merge_packs(self) -> None:
        for merge in plan_merges(self.manifest, takes_all=self.base.manifest.format == 1):
            if self.damaged_files & self.manifest.group_by_pack(merge.table, merge.periods).keys():
                continue
            try:
                frames = self.snapshot.read_periods(merge.table, merge.periods)
            except DamagedStoreError as error:  # The run's own counts do not depend on it.
                warn(str(error))
            else:
                self._write_pack(merge.table, merge.periods, _stack(frames))

    def _write_pack(self, table: str, periods: Sequence[str], rows: pl.DataFrame) -> None:
        name = name_new_file(name_month(periods[0]), self.generation, table)
        content = encode_parquet(rows) if table == GATES_TABLE else encode_tally(rows)
        packs = self.manifest.packs
        self.update(packs={**packs, table: {**packs.get(table, {}), **dict.fromkeys(periods, name)}})
        self.add_file(name, content, rows=rows.height, periods=len(periods))

    # Records.

    def write_record(self, record: str, content: pl.DataFrame | bytes) -> None:
        """Replace a record. An empty one needs no file."""
        records = {other: name for other, name in self.manifest.records.items() if other != record}
        self.update(records=records)
        if len(content):
            prefix, *parts = record.split(".")
            name = name_new_file(prefix, self.generation, *parts, suffix="jsonl" if record == HISTORY else "parquet")
            self.update(records={**records, record: name})
            self.add_file(name, content if isinstance(content, bytes) else encode_parquet(content))

    def write_latest_verdicts(self, verdicts: pl.DataFrame) -> None:
        if verdicts.height or VERDICTS in self.manifest.records:
            self.write_record(VERDICTS, verdicts)
            self.republish([VERDICTS_FILE])

    def write_verdicts(self, by_period: Mapping[str, pl.DataFrame]) -> None:
        """Keep each period's verdicts in place of its earlier ones. A period may have none."""
        self.drop_verdicts(by_period)
        judged = [period for period, verdicts in by_period.items() if verdicts.height]
        for periods in group_by_month(judged).values():
            self.write_periods(GATES_TABLE, periods, _stack([by_period[period] for period in periods]))
        self.republish(name_period_file(GATES_FOLDER, period) for period in judged)

    def drop_verdicts(self, periods: Collection[str]) -> None:
        judged = self.manifest.packs.get(GATES_TABLE, {}).keys() & set(periods)
        self.drop_periods(judged, [GATES_TABLE])
        self.republish(name_period_file(GATES_FOLDER, period) for period in judged)

    # Published files.

    def republish(self, names: Iterable[str]) -> None:
        """Have published files written again after the commit, or deleted if nothing is left for them."""
        self.update(published={**self.manifest.published, **dict.fromkeys(names)})

    def republish_counts(self, periods: Iterable[str]) -> None:
        self.republish(name_period_file(COUNTS_FOLDER, period) for period in periods)

    # Files.

    def add_file(self, name: str, content: bytes | Path, *, rows: int = 0, periods: int = 0) -> None:
        """Add a file that the manifest names to the folder of tallies. A local file is copied at once."""
        self.update(files={**self.manifest.files, name: StoredFile(compute_checksum(content), rows, periods)})
        if isinstance(content, Path):
            self._write_files({name: content})
            return
        self._unwritten[name] = content
        if sum(map(len, self._unwritten.values())) > _UNWRITTEN_BYTES:
            self.flush()

    def flush(self) -> None:
        """Write the new files that wait in memory, but for those that are superseded already."""
        if self._is_dry_run:
            return
        needed = self.manifest.list_needed_files()
        contents = {name: content for name, content in self._unwritten.items() if name in needed}
        self._write_files(contents)
        for name, content in contents.items():
            self.base.reader.remember(name, content)
        self._unwritten.clear()

    def _write_files(self, contents: Mapping[str, bytes | Path]) -> None:
        if not self._is_dry_run:
            self.written_files += contents
            self.base.storage.put_many({locate_in_tallies(name): content for name, content in contents.items()})


def _stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The rows of other periods, each sorted in itself, as one sorted table."""
    return pl.concat(frames, how="diagonal_relaxed").sort(PERIOD, maintain_order=True)
