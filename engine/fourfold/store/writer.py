"""Changing a store so that a crash at any moment leaves it whole.

A run writes files under names that no manifest uses, and then replaces the manifest. Whatever comes after that needs
no disk space, and the next run can finish it: move the period's counts into place, and remove what is superseded.
"""

import contextlib
import io
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from fourfold.atomic import is_draft, sync_folder, whole_file
from fourfold.errors import FourfoldError, StoreBusyError, listing
from fourfold.store.manifest import (
    COUNTS,
    GATES,
    HISTORY,
    MANIFEST,
    TALLIES,
    VERDICTS,
    Manifest,
    has_manifest,
    read_manifest,
)
from fourfold.store.reader import Snapshot

_LOCK = ".lock"
_NO_PERIOD = "none"
_PERIOD = r"(\d{4}-\d\d-\d\d(?:T\d\d)?|undated)"
_COUNTS_DRAFT = re.compile(rf"{_PERIOD}\.(\d+)\.counts\.draft")
_PERIOD_FILE = re.compile(rf"{_PERIOD}\.parquet")


def current(folder: Path) -> Snapshot:
    """The store as it is, or an empty one where the folder is free for it."""
    if has_manifest(folder):
        return Snapshot(folder, read_manifest(folder))
    if folder.exists() and not folder.is_dir():
        raise FourfoldError(f"The store must be a folder, and {folder} is a file. Name another in the job.")
    found = sorted(os.listdir(folder)) if folder.exists() else []
    if (found := [name for name in found if name[0] != "." and name != "lost+found"]) and not has_manifest(folder):
        raise FourfoldError(
            f"{folder} is no store: it holds {listing(found, 3)} but no {MANIFEST}. Name a new or empty folder as "
            "the job's store."
        )
    return Snapshot(folder, Manifest())


@contextlib.contextmanager
def writing(folder: Path) -> Iterator["Writer"]:
    """Hold the store's lock, which the system releases when the process dies."""
    from filelock import FileLock, Timeout

    current(folder)  # A newer format is refused before the lock's file is made.
    lock = FileLock(folder / _LOCK)
    with _disk_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise StoreBusyError(f"Another run holds the store {folder}. Try again when it has finished.") from None
    try:
        writer = Writer(current(folder))
        with _disk_errors(folder):
            if not has_manifest(folder):
                with whole_file(folder / MANIFEST) as file:
                    file.write(Manifest().encoded())
            writer.settle()
        try:
            yield writer
        except BaseException:
            with contextlib.suppress(OSError, FourfoldError):  # Gives a full disk its space back.
                Writer(current(folder)).settle()
            raise
    finally:
        lock.release()


@contextlib.contextmanager
def _disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FourfoldError(
            f"Cannot write to the store {folder}: {error.strerror or error}. It keeps its last good state; mend "
            "that and run again."
        ) from error


def _encoded(table: pl.DataFrame) -> memoryview:
    table.write_parquet(buffer := io.BytesIO(), compression="zstd")
    return buffer.getbuffer()


@dataclass
class Writer:
    snapshot: Snapshot

    @property
    def folder(self) -> Path:
        return self.snapshot.folder

    def put(self, name: str, content: pl.DataFrame | Path) -> None:
        """Write a file of the next generation. Nothing reads it until `commit`."""
        with _disk_errors(self.folder), open(self.snapshot.path(name), "wb") as file:
            if isinstance(content, Path):
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
            else:
                file.write(_encoded(content))
            file.flush()
            os.fsync(file.fileno())

    def put_counts(self, period: str, counts: pl.DataFrame) -> None:
        self.put(f"{period}.{self.snapshot.manifest.generation + 1}.counts.draft", counts)

    def published(self) -> set[str]:
        """The periods that have their file in `counts`."""
        return {found[1] for name in os.listdir(self.folder / COUNTS) if (found := _PERIOD_FILE.fullmatch(name))}

    def commit(self, manifest: Manifest) -> None:
        with _disk_errors(self.folder):
            sync_folder(self.folder / TALLIES)
            with whole_file(self.folder / MANIFEST) as file:
                file.write(manifest.encoded())
            sync_folder(self.folder)
            self.snapshot = Snapshot(self.folder, manifest)
            self.settle()

    def settle(self) -> None:
        """Finish the last commit, and clear away any that failed."""
        manifest, folder = self.snapshot.manifest, self.folder
        for name in (COUNTS, TALLIES):
            (folder / name).mkdir(exist_ok=True)
        # First, so that rows which moved to another period are never in both.
        for period in self.published() - manifest.periods.keys():
            (folder / COUNTS / f"{period}.parquet").unlink()
            (folder / GATES / f"{period}.parquet").unlink(missing_ok=True)
        spare = sorted(set(os.listdir(folder / TALLIES)) - manifest.files())
        drafts = [found for name in spare if (found := _COUNTS_DRAFT.fullmatch(name))]
        if ready := [draft for draft in drafts if int(draft[2]) == manifest.generation]:
            for draft in ready:
                os.replace(folder / TALLIES / draft[0], folder / COUNTS / f"{draft[1]}.parquet")
            sync_folder(folder / COUNTS)
        for name in spare:
            if name.endswith((".parquet", ".draft")):
                (folder / TALLIES / name).unlink(missing_ok=True)
        for place in (folder, folder / GATES):
            for name in filter(is_draft, os.listdir(place) if place.is_dir() else ()):
                (place / name).unlink()

    def put_verdicts(self, period: str | None, verdicts: pl.DataFrame | None) -> None:
        """Keep the run's verdicts, in place of any earlier ones on the same period. None is a job with no gates."""
        with _disk_errors(self.folder):
            (self.folder / GATES / f"{_NO_PERIOD}.parquet").unlink(missing_ok=True)
            if verdicts is None:
                (self.folder / VERDICTS).unlink(missing_ok=True)
                return
            (self.folder / GATES).mkdir(exist_ok=True)
        for path in (self.folder / GATES / f"{period or _NO_PERIOD}.parquet", self.folder / VERDICTS):
            with whole_file(path) as file:
                file.write(_encoded(verdicts))

    def add_history(self, line: Mapping[str, Any]) -> None:
        """Written whole, since a full disk would cut an appended line short."""
        path = self.folder / HISTORY
        with whole_file(path) as file:
            file.write((path.read_bytes() if path.exists() else b"") + json.dumps(line).encode() + b"\n")
