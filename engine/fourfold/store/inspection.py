"""Whether a store adds up: its listing against its manifest, which is cheap, and every file against its checksum."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from fourfold.formulas.columns import ROWS
from fourfold.progress import report_progress
from fourfold.store.damage import MISSING, DamagedStoreError, compute_checksum, detect_damage
from fourfold.store.file_reader import describe_mismatch
from fourfold.store.format_1 import decode_format_1
from fourfold.store.generations import read_marker
from fourfold.store.layout import (
    COUNTS_FOLDER,
    GATES_FOLDER,
    LEDGER_SHARES,
    MANIFESTS_FOLDER,
    MARKER,
    NO_PERIOD_NAME,
    TALLIES_FOLDER,
    locate_in_tallies,
    parse_file_generation,
    parse_period_file,
)
from fourfold.store.manifest import Manifest, StoredFile
from fourfold.store.storage import Storage

FROM_LATER_RUN = "it is from a later run than the manifest"
ROLLED_BACK_ADVICE = (
    "An earlier release has gone on from format 1 since the store was upgraded, and its files are all there. Move the "
    f"folder {MANIFESTS_FOLDER} out of the store, and the next run upgrades it again."
)
# So many files are in memory at once.
_FILES_AT_ONCE = 16


@dataclass(frozen=True)
class Listing:
    """What is there: the names in the folder of tallies, and the versions of the files in `counts` and `gates`."""

    tallies: Sequence[str]
    published: Mapping[str, str]

    @property
    def latest_generation(self) -> int:
        return max((parse_file_generation(name) or 0 for name in self.tallies), default=0)


def list_store(storage: Storage) -> Listing:
    published = {
        f"{folder}/{name}": version
        for folder in (COUNTS_FOLDER, GATES_FOLDER)
        for name, version in storage.list_files(folder).items()
        if parse_period_file(name)
    }
    return Listing(sorted(storage.list_files(TALLIES_FOLDER)), published)


def find_mismatches(manifest: Manifest, listing: Listing) -> dict[str, str]:
    """The files that show the manifest not to be the one for this listing, each with its problem."""
    missing = sorted(manifest.files.keys() - set(listing.tallies))
    return {locate_in_tallies(name): MISSING for name in missing} | find_later_files(manifest, listing)


def is_rolled_back(storage: Storage, manifest: Manifest, listing: Listing) -> bool:
    """Whether the manifest lacks files because the marker is a manifest of format 1 again, and lacks none."""
    if manifest.format == 1 or manifest.files.keys() <= set(listing.tallies):
        return False
    with suppress(DamagedStoreError), detect_damage(storage.location, MARKER):
        marker = read_marker(storage)
        return marker["format"] == 1 and decode_format_1(marker).files.keys() <= set(listing.tallies)
    return False


def find_later_files(manifest: Manifest, listing: Listing) -> dict[str, str]:
    # A run that was killed leaves files of the next generation, and never of one after that.
    later = [name for name in listing.tallies if (parse_file_generation(name) or 0) > manifest.generation + 1]
    names = [*find_orphaned_counts(manifest, listing), *(locate_in_tallies(name) for name in later)]
    return dict.fromkeys(names, FROM_LATER_RUN)


def find_orphaned_counts(manifest: Manifest, listing: Listing) -> dict[str, str]:
    """The files in `counts` that the manifest does not account for, each with its period."""
    if manifest.format == 1 and f"ledger.{manifest.generation - 1}.shares.parquet" in listing.tallies:
        return {}  # A run was killed after its commit, before it had deleted what it dropped.
    periods = {name: parse_period_file(name) for name in sorted(listing.published) if name.startswith(COUNTS_FOLDER)}
    return {
        name: period
        for name, period in periods.items()
        if period and period != NO_PERIOD_NAME and period not in manifest.periods and name not in manifest.published
    }


def fetch_in_turn(storage: Storage, names: Sequence[str]) -> Iterator[tuple[str, bytes | None]]:
    for start in range(0, len(names), _FILES_AT_ONCE):
        report_progress("Checking the store", start / len(names))
        batch = names[start : start + _FILES_AT_ONCE]
        yield from zip(batch, storage.get_many(batch), strict=True)


def check_checksums(storage: Storage, checksums: Mapping[str, str | None]) -> dict[str, str]:
    """Read files by their names in the store. Returns the problem of each that has one."""
    contents = fetch_in_turn(storage, sorted(checksums))
    problems = {name: describe_mismatch(content, checksums[name]) for name, content in contents}
    return {name: problem for name, problem in problems.items() if problem}


class FileCheck(NamedTuple):
    """The result of reading all of a generation's files.

    Attributes:
        files: The manifest's `files`. For format 1 they now have checksums, and a damaged one has one that never fits.
        problems: What is wrong with each that is damaged, by its name in the folder of tallies.
    """

    files: Mapping[str, StoredFile]
    problems: Mapping[str, str]


def check_files(storage: Storage, manifest: Manifest) -> FileCheck:
    """Read the files of the folder of tallies that a generation needs, and those that it keeps for earlier ones."""
    if manifest.format == 1:
        return _check_format_1_files(storage, manifest)
    checksums = {locate_in_tallies(name): file.checksum for name, file in manifest.files.items()}
    checksums |= {locate_in_tallies(name): file.checksum for name, file in manifest.retired.items()}
    problems = check_checksums(storage, checksums)
    return FileCheck(manifest.files, {name.partition("/")[2]: problem for name, problem in problems.items()})


def _check_format_1_files(storage: Storage, manifest: Manifest) -> FileCheck:
    """With no checksums, all that can be checked is that each file can be read, and has the manifest's rows."""
    expected_rows = {
        name: (ROWS, manifest.periods[period].rows)
        for table in ("cells", "cells.shares")
        for period, name in manifest.packs.get(table, {}).items()
    }
    if LEDGER_SHARES in manifest.records:
        expected_rows[manifest.records[LEDGER_SHARES]] = ("rows", sum(each.rows for each in manifest.periods.values()))
    files = {name: file._replace(checksum="damaged") for name, file in manifest.files.items()}
    problems = {}
    for path, content in fetch_in_turn(storage, [locate_in_tallies(name) for name in sorted(files)]):
        name = path.partition("/")[2]
        try:
            with detect_damage(storage.location, path):
                if content is None:
                    raise ValueError(MISSING)
                table = pl.read_parquet(content)
                if name in expected_rows:
                    column, rows = expected_rows[name]
                    if table[column].sum() != rows:
                        raise ValueError(f"it counts {table[column].sum():,} rows, and the manifest {rows:,}")
            files[name] = files[name]._replace(checksum=compute_checksum(content), rows=table.height)
        except DamagedStoreError as error:
            problems[name] = error.problem
    return FileCheck(files, problems)
