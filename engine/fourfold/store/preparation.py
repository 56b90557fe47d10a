"""Starting a run's draft: refuse a store that does not add up, upgrade one of format 1, and in a rebuild, repair it.

Tallies and the ledger can be repaired only from the log, which `ingest` does. Nothing is committed here.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.front_end import format_command
from fourfold.notes import warn
from fourfold.phrases import format_values
from fourfold.store.damage import DamagedStoreError, detect_damage
from fourfold.store.draft import Draft
from fourfold.store.file_reader import describe_mismatch
from fourfold.store.generations import list_generations, read_generation
from fourfold.store.inspection import (
    Listing,
    check_checksums,
    check_files,
    fetch_in_turn,
    find_mismatches,
    find_orphaned_counts,
)
from fourfold.store.layout import (
    GATES_FOLDER,
    GATES_TABLE,
    HISTORY,
    HISTORY_FILE,
    VERDICTS,
    VERDICTS_FILE,
    locate_in_tallies,
    name_period_file,
)
from fourfold.store.manifest import Manifest
from fourfold.store.reader import Snapshot
from fourfold.store.run_records import (
    decode_history,
    keep_readable_lines,
    list_judged_periods,
    read_history_lines,
    stack_verdicts,
)
from fourfold.store.run_state import encode_notified, encode_progress, read_notified, read_progress
from fourfold.store.storage import Storage


def find_sound_manifest(storage: Storage, error: DamagedStoreError) -> Manifest:
    """For a rebuild, the latest manifest that can be read, where `error` says why the current one cannot."""
    for generation in reversed(list_generations(storage)):
        with suppress(DamagedStoreError):
            manifest = read_generation(storage, generation)
            damage = f"The store's {error.name} is damaged ({error.problem})"
            warn(f"{damage}, so this run goes on from generation {generation}.")
            return manifest
    raise FourfoldError(
        f"The store {storage.location} has no manifest that can be read ({error.name}: {error.problem}). Restore it "
        "from a backup, or count the log into a new store.",
        file=storage.location,
    ) from error


def check_adds_up(snapshot: Snapshot, listing: Listing) -> None:
    mismatches = find_mismatches(snapshot.manifest, listing)
    if mismatches:
        location = snapshot.storage.location
        name, problem = next(iter(mismatches.items()))
        raise FourfoldError(
            f"The store {location} does not add up, as after a partial restore ({name}: {problem}). It was not "
            f"touched. {format_command('verify')} lists all that is wrong, and what would repair it.",
            file=location,
        )


def prepare_draft(draft: Draft, listing: Listing, *, repairs: bool) -> None:
    """With `repairs`, note the damage in the draft and go on. Otherwise the damage that is met raises."""
    base = draft.base.manifest
    if repairs or base.format == 1:
        files, problems = check_files(draft.base.storage, base)
        if problems and not repairs:
            name, problem = next(iter(problems.items()))
            raise DamagedStoreError(draft.base.storage.location, locate_in_tallies(name), problem)
        draft.update(files=files)
        draft.damaged_files = set(problems)
        draft.orphaned_periods = set(find_orphaned_counts(base, listing).values())
    if base.format == 1:
        _upgrade_records(draft, listing, repairs=repairs)
        return
    if repairs:
        _repair_records(draft)
        draft.update(kept=tuple(each for each in base.kept if _can_read_generation(draft.base.storage, each)))
    else:
        read_history_lines(draft.base)  # A run that could not add its line is not to start.
    _republish_changed_files(draft, listing, reads_all=repairs)


def _can_read_generation(storage: Storage, generation: int) -> bool:
    with suppress(DamagedStoreError):
        read_generation(storage, generation)
        return True
    return False


def _upgrade_records(draft: Draft, listing: Listing, *, repairs: bool) -> None:
    """Take in what format 1 has only under fixed names."""
    base = draft.base
    progress, notified = read_progress(base), read_notified(base)
    draft.update(
        progress=None if progress is None else encode_progress(progress),
        notified=None if notified is None else encode_notified(notified),
    )
    history = base.storage.get(HISTORY_FILE) or b""
    try:
        with detect_damage(base.storage.location, HISTORY_FILE):
            decode_history(history)
    except DamagedStoreError:
        if not repairs:
            raise
        history = _salvage_history(history)
    draft.write_record(HISTORY, history.rstrip() + b"\n" if history.strip() else b"")
    _adopt_published_verdicts(draft, list_judged_periods(base), repairs=repairs)
    draft.republish([*listing.published, VERDICTS_FILE])
    draft.republish_counts(base.manifest.periods)


def _repair_records(draft: Draft) -> None:
    """Take damaged verdicts and history from their published copies."""
    base = draft.base.manifest
    history_file = base.records.get(HISTORY)
    if history_file is not None and history_file in draft.damaged_files:
        copy = draft.base.storage.get(HISTORY_FILE) or b""
        is_exact = describe_mismatch(copy, base.files[history_file].checksum) is None
        draft.write_record(HISTORY, copy if is_exact else _salvage_history(copy))
    if base.records.get(VERDICTS) in draft.damaged_files:
        draft.write_latest_verdicts(pl.DataFrame())  # This run's take their place.
    damaged = [period for period, name in base.packs.get(GATES_TABLE, {}).items() if name in draft.damaged_files]
    _adopt_published_verdicts(draft, damaged, repairs=True)


def _salvage_history(copy: bytes) -> bytes:
    warn(f"The store's history is damaged. It goes on from those lines of {HISTORY_FILE} that can be read.")
    return keep_readable_lines(copy)


def _adopt_published_verdicts(draft: Draft, periods: Collection[str], *, repairs: bool) -> None:
    storage = draft.base.storage
    periods_by_name = {name_period_file(GATES_FOLDER, period): period for period in periods}
    by_period = {}
    lost = []
    for name, content in fetch_in_turn(storage, list(periods_by_name)):
        recorded = draft.base.manifest.published.get(name)
        try:
            with detect_damage(storage.location, name):
                if problem := describe_mismatch(content, recorded.checksum if recorded else None):
                    raise ValueError(problem)
                by_period[periods_by_name[name]] = stack_verdicts([pl.read_parquet(content or b"")])
        except DamagedStoreError:
            if not repairs:
                raise
            lost.append(periods_by_name[name])
    if lost:
        warn(f"The stored verdicts on {format_values(lost, 3)} are damaged, and were dropped.")
    draft.drop_verdicts(periods)
    draft.write_verdicts(by_period)


def _republish_changed_files(draft: Draft, listing: Listing, *, reads_all: bool) -> None:
    """Have those files published again that are not as they were left. Only those with a new version are read."""
    storage = draft.base.storage
    published = draft.manifest.published
    versions: Mapping[str, str] = listing.published
    to_check = {
        name: file
        for name, file in published.items()
        if file is not None and (reads_all or (name != VERDICTS_FILE and versions.get(name) != file.version))
    }
    problems = check_checksums(storage, {name: file.checksum for name, file in to_check.items()})
    # A copy of the store has other versions, and the same content.
    sound = {name: file._replace(version=versions.get(name, file.version)) for name, file in to_check.items()}
    draft.update(published={**published, **sound})
    draft.republish(problems)
    if problems:
        warn(f"The store's {format_values(problems, 3)} had been changed or removed. This run writes them again.")
