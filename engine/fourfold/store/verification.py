"""Checking every file of a store. Unlike a reader, this goes on after the first that is damaged."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from fourfold.store.damage import MISSING, DamagedStoreError, detect_damage
from fourfold.store.files import FileReader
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
class Findings:
    """A store's files, by their names in it.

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


def check_store(storage: Storage) -> Findings:
    """A run that commits meanwhile can look like damage, so then the check starts again."""
    while True:
        generations = list_generations(storage)
        findings = _check_once(storage)
        if not findings.damaged or list_generations(storage) == generations:
            return findings


def _check_once(storage: Storage) -> Findings:
    findings = Findings(None, {MARKER}, {}, {})
    manifest = _check_manifests(storage, findings)
    if manifest is not None:
        snapshot = findings.snapshot = Snapshot(manifest, FileReader(storage))
        listing = list_store(storage)
        findings.sound |= {locate_in_tallies(name) for name in (*manifest.files, *manifest.retired)}
        problems = check_files(storage, manifest).problems
        findings.damaged |= {locate_in_tallies(name): problem for name, problem in problems.items()}
        if manifest.format == 1:
            _check_format_1_copies(snapshot, listing.published, findings)
        else:
            _check_published_files(snapshot, findings)
            _check_published_history(snapshot, findings)
        findings.damaged |= find_later_files(manifest, listing)
        findings.is_rolled_back = is_rolled_back(storage, manifest, listing)
    findings.unchecked = {name: why for name, why in findings.unchecked.items() if name not in findings.damaged}
    findings.sound -= findings.damaged.keys() | findings.unchecked.keys()
    return findings


def _check_manifests(storage: Storage, findings: Findings) -> Manifest | None:
    """Returns the latest that can be read."""
    latest = None
    try:
        latest = read_manifest(storage)
    except DamagedStoreError as error:
        findings.damaged[error.name] = error.problem
    for generation in list_generations(storage):
        findings.sound.add(name_manifest(generation))
        try:
            manifest = read_generation(storage, generation)
        except DamagedStoreError as error:
            findings.damaged[error.name] = error.problem
        else:
            latest = manifest
    return latest


def _check_published_files(snapshot: Snapshot, findings: Findings) -> None:
    published = snapshot.manifest.published
    checksums = {name: file.checksum for name, file in published.items() if file is not None}
    findings.sound |= checksums.keys()
    findings.damaged |= check_checksums(snapshot.storage, checksums)
    findings.unchecked |= dict.fromkeys(published.keys() - checksums.keys(), NOT_YET_WRITTEN)


def _check_published_history(snapshot: Snapshot, findings: Findings) -> None:
    if HISTORY not in snapshot.manifest.records:
        return
    try:
        lines = read_history_lines(snapshot)
    except DamagedStoreError:
        findings.unchecked[HISTORY_FILE] = "the history that it is a copy of is damaged"
        return
    copy = snapshot.storage.get(HISTORY_FILE) or b""
    if copy == lines:
        findings.sound.add(HISTORY_FILE)
    elif is_copy_of_history(copy, lines) and len(copy) < len(lines):
        findings.unchecked[HISTORY_FILE] = NOT_YET_WRITTEN
    else:
        findings.damaged[HISTORY_FILE] = NOT_THE_HISTORY


def _check_format_1_copies(snapshot: Snapshot, listed: Mapping[str, str], findings: Findings) -> None:
    storage = snapshot.storage
    findings.unchecked |= dict.fromkeys(findings.sound, NO_CHECKSUM)
    needed = list_files_to_publish(snapshot.manifest)
    for name, content in fetch_in_turn(storage, sorted({*needed, *listed, VERDICTS_FILE, HISTORY_FILE})):
        if content is None:
            if name in needed:
                findings.damaged[name] = MISSING
            continue
        findings.unchecked[name] = NO_CHECKSUM
        try:
            with detect_damage(storage.location, name):
                decode = decode_history if name == HISTORY_FILE else pl.read_parquet
                decode(content)
        except DamagedStoreError as error:
            findings.damaged[name] = error.problem
