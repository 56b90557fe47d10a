"""Checking every file of a store. Unlike a reader, this goes on after the first that is damaged."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from fourfold.store.damage import MISSING, DamagedStoreError, detect_damage
from fourfold.store.file_reader import FileReader
from fourfold.store.generations import list_generations, read_generation, read_manifest
from fourfold.store.inspection import (
    check_checksums,
    check_files,
    fetch_in_turn,
    find_later_files,
    is_rolled_back,
    list_store,
)
from fourfold.store.layout import (
    HISTORY,
    HISTORY_FILE,
    MARKER,
    VERDICTS_FILE,
    locate_in_tallies,
    name_manifest,
)
from fourfold.store.manifest import Manifest
from fourfold.store.publishing import list_files_to_publish
from fourfold.store.reader import Snapshot
from fourfold.store.run_records import NOT_THE_HISTORY, decode_history, is_copy_of_history, read_history_lines
from fourfold.store.storage import Storage

NO_CHECKSUM = "it can be read, but format 1 has no checksums"
NOT_YET_WRITTEN = "a run has yet to bring it up to date"


@dataclass
class StoreCheck:
    """The result of checking a store's files, which go by their names in it.

    Attributes:
        snapshot: The latest generation whose manifest can be read, if any can.
        sound: The files that match their checksums.
        damaged: What is wrong with each damaged file.
        unchecked: Why nothing can be said of each of the others.
        is_rolled_back: Whether the damage is only that an earlier release has gone on from format 1.
    """

    snapshot: Snapshot | None
    sound: set[str]
    damaged: dict[str, str]
    unchecked: dict[str, str]
    is_rolled_back: bool = False


def check_store(storage: Storage) -> StoreCheck:
    """A run that commits meanwhile can look like damage, so then the check starts again."""
    while True:
        generations = list_generations(storage)
        check = _check_once(storage)
        if not check.damaged or list_generations(storage) == generations:
            return check


def _check_once(storage: Storage) -> StoreCheck:
    check = StoreCheck(None, {MARKER}, {}, {})
    manifest = _check_manifests(storage, check)
    if manifest is not None:
        snapshot = check.snapshot = Snapshot(manifest, FileReader(storage))
        listing = list_store(storage)
        check.sound |= {locate_in_tallies(name) for name in (*manifest.files, *manifest.retired)}
        problems = check_files(storage, manifest).problems
        check.damaged |= {locate_in_tallies(name): problem for name, problem in problems.items()}
        if manifest.format == 1:
            _check_format_1_copies(snapshot, listing.published, check)
        else:
            _check_published_files(snapshot, check)
            _check_published_history(snapshot, check)
        check.damaged |= find_later_files(manifest, listing)
        check.is_rolled_back = is_rolled_back(storage, manifest, listing)
    check.unchecked = {name: why for name, why in check.unchecked.items() if name not in check.damaged}
    check.sound -= check.damaged.keys() | check.unchecked.keys()
    return check


def _check_manifests(storage: Storage, check: StoreCheck) -> Manifest | None:
    """Returns the latest that can be read."""
    latest = None
    try:
        latest = read_manifest(storage)
    except DamagedStoreError as error:
        check.damaged[error.name] = error.problem
    for generation in list_generations(storage):
        check.sound.add(name_manifest(generation))
        try:
            manifest = read_generation(storage, generation)
        except DamagedStoreError as error:
            check.damaged[error.name] = error.problem
        else:
            latest = manifest
    return latest


def _check_published_files(snapshot: Snapshot, check: StoreCheck) -> None:
    published = snapshot.manifest.published
    checksums = {name: file.checksum for name, file in published.items() if file is not None}
    check.sound |= checksums.keys()
    check.damaged |= check_checksums(snapshot.storage, checksums)
    check.unchecked |= dict.fromkeys(published.keys() - checksums.keys(), NOT_YET_WRITTEN)


def _check_published_history(snapshot: Snapshot, check: StoreCheck) -> None:
    if HISTORY not in snapshot.manifest.records:
        return
    try:
        lines = read_history_lines(snapshot)
    except DamagedStoreError:
        check.unchecked[HISTORY_FILE] = "the history that it is a copy of is damaged"
        return
    copy = snapshot.storage.get(HISTORY_FILE) or b""
    if copy == lines:
        check.sound.add(HISTORY_FILE)
    elif is_copy_of_history(copy, lines) and len(copy) < len(lines):
        check.unchecked[HISTORY_FILE] = NOT_YET_WRITTEN
    else:
        check.damaged[HISTORY_FILE] = NOT_THE_HISTORY


def _check_format_1_copies(snapshot: Snapshot, listed: Mapping[str, str], check: StoreCheck) -> None:
    storage = snapshot.storage
    check.unchecked |= dict.fromkeys(check.sound, NO_CHECKSUM)
    needed = list_files_to_publish(snapshot.manifest)
    for name, content in fetch_in_turn(storage, sorted({*needed, *listed, VERDICTS_FILE, HISTORY_FILE})):
        if content is None:
            if name in needed:
                check.damaged[name] = MISSING
            continue
        check.unchecked[name] = NO_CHECKSUM
        try:
            with detect_damage(storage.location, name):
                decode = decode_history if name == HISTORY_FILE else pl.read_parquet
                decode(content)
        except DamagedStoreError as error:
            check.damaged[name] = error.problem
