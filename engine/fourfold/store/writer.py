"""Changing a store so that a crash at any moment leaves it whole.

A run writes files under names that no manifest uses, and then replaces the manifest, which commits it. What follows
needs no disk space, and the next run can finish it: move the periods' counts into place, and delete what is superseded.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from fourfold.atomic import is_temporary_file
from fourfold.errors import FourfoldError, StoreBusyError
from fourfold.phrases import format_values
from fourfold.store.encoding import encode_parquet
from fourfold.store.manifest import COUNTS_FOLDER, MANIFEST, TALLIES_FOLDER, Manifest, encode_manifest, read_manifest
from fourfold.store.reader import Snapshot, detect_damage
from fourfold.store.run_records import (
    GATES_FOLDER,
    HISTORY_FILE,
    NO_PERIOD_NAME,
    VERDICTS_FILE,
    HistoryEntry,
    encode_history_entry,
)
from fourfold.store.storage import Storage

_PERIOD = r"(?P<period>\d{4}-\d\d-\d\d(?:T\d\d)?|undated)"
_COUNTS_DRAFT = re.compile(rf"{_PERIOD}\.(?P<generation>\d+)\.counts\.draft")
_COUNTS_FILE = re.compile(rf"{_PERIOD}\.parquet")


def read_current_snapshot(storage: Storage) -> Snapshot:
    """The store as it is, or an empty one where there is none yet. A folder of other things is refused."""
    if not storage.exists(MANIFEST):
        with detect_damage(storage):
            names = [name for name in storage.list_names("") if not name.startswith(".") and name != "lost+found"]
        if not names:
            return Snapshot(storage, Manifest())
        if not storage.exists(MANIFEST):  # Another run may have made the store since the first look.
            raise FourfoldError(
                f"{storage.location} is no store: it holds {format_values(names, 3)} but no {MANIFEST}. Name a new or "
                "empty folder as the job's store.",
                option="store",
                file=storage.location,
            )
    return Snapshot(storage, read_manifest(storage))


@contextmanager
def lock_store(storage: Storage) -> Iterator["StoreWriter"]:
    """Take a store for writing: make it if need be, and recover from any run that was killed."""
    read_current_snapshot(storage)  # A newer format is refused before the lock's file is made.
    with storage.lock():
        writer = StoreWriter(read_current_snapshot(storage))
        if not storage.exists(MANIFEST):
            storage.put(MANIFEST, encode_manifest(Manifest()))
        writer.recover()
        try:
            yield writer
        except BaseException:
            with suppress(FourfoldError):  # This gives a full disk its space back.
                StoreWriter(read_current_snapshot(storage)).recover()
            raise


class StoreWriter:
    """Writes a store's next generation. Get one from `lock_store`. `snapshot` is the latest that was committed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._storage = snapshot.storage

    def stage(self, name: str, content: pl.DataFrame | Path) -> None:
        """Write a file of the next generation into the folder of tallies. Nothing reads it until `commit`."""
        encoded = content if isinstance(content, Path) else encode_parquet(content)
        if not self._storage.put_if_absent(f"{TALLIES_FOLDER}/{name}", encoded):
            # `recover` has deleted every file of this generation, so the lock has not kept another run out.
            location = self._storage.location
            message = f"Another run is writing to the store {location}. Try again when it has finished."
            raise StoreBusyError(message, file=location)

    def stage_counts(self, period: str, counts: pl.DataFrame) -> None:
        """Write a draft of a period's file in `counts`, which `commit` moves into place."""
        self.stage(f"{period}.{self.snapshot.manifest.generation + 1}.counts.draft", counts)

    def list_published_periods(self) -> set[str]:
        """The periods that have their file in `counts`."""
        matches = map(_COUNTS_FILE.fullmatch, self._list_names(COUNTS_FOLDER))
        return {match["period"] for match in matches if match}

    def commit(self, manifest: Manifest) -> None:
        """Make the staged files current."""
        self._storage.sync(TALLIES_FOLDER)
        self._storage.put(MANIFEST, encode_manifest(manifest))
        self._storage.sync("")
        self.snapshot = Snapshot(self._storage, manifest)
        self.recover()

    def recover(self) -> None:
        """Bring the files into line with the manifest: finish the last commit, and clear away any that failed."""
        self._storage.create_folder(COUNTS_FOLDER)
        self._storage.create_folder(TALLIES_FOLDER)
        # This comes first, so that rows which moved to another period are never in both.
        self._delete_dropped_periods()
        unused = sorted(set(self._list_names(TALLIES_FOLDER)) - self.snapshot.manifest.list_current_files())
        self._publish_drafts(unused)
        for name in unused:
            if name.endswith((".parquet", ".draft")):
                self._storage.delete(f"{TALLIES_FOLDER}/{name}")
        for folder in ("", GATES_FOLDER):
            for name in filter(is_temporary_file, self._list_names(folder)):
                self._storage.delete(posixpath.join(folder, name))

    def _delete_dropped_periods(self) -> None:
        for period in self.list_published_periods() - self.snapshot.manifest.periods.keys():
            self._storage.delete(f"{COUNTS_FOLDER}/{period}.parquet")
            self._storage.delete(f"{GATES_FOLDER}/{period}.parquet")

    def _publish_drafts(self, names: list[str]) -> None:
        """Move those of the files that are drafts of the committed generation into `counts`."""
        generation = self.snapshot.manifest.generation
        matches = map(_COUNTS_DRAFT.fullmatch, names)
        drafts = [match for match in matches if match and int(match["generation"]) == generation]
        for draft in drafts:
            self._storage.rename(f"{TALLIES_FOLDER}/{draft.string}", f"{COUNTS_FOLDER}/{draft['period']}.parquet")
        if drafts:
            self._storage.sync(COUNTS_FOLDER)

    def _list_names(self, folder: str) -> list[str]:
        with detect_damage(self._storage):
            return self._storage.list_names(folder)

    def write_verdicts(self, verdicts: pl.DataFrame, by_period: Mapping[str, pl.DataFrame]) -> None:
        """Keep a run's verdicts, and each judged period's in place of its earlier ones."""
        tables = {f"{GATES_FOLDER}/{period}.parquet": table for period, table in by_period.items()}
        tables.setdefault(f"{GATES_FOLDER}/{NO_PERIOD_NAME}.parquet", verdicts.clear())
        if by_period:
            self._storage.create_folder(GATES_FOLDER)
        for name, table in {**tables, VERDICTS_FILE: verdicts}.items():
            if table.is_empty():
                self._storage.delete(name)
            else:
                self._storage.put(name, encode_parquet(table))

    def append_history(self, entry: HistoryEntry) -> None:
        """Add a line to the history. The file is written whole, since a full disk would cut an appended line short."""
        with detect_damage(self._storage):
            earlier_lines = self._storage.get(HISTORY_FILE) or b""
        self._storage.put(HISTORY_FILE, earlier_lines + encode_history_entry(entry))
