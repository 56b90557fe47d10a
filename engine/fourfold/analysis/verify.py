"""Verifying a store: what state each of its files is in, and what would repair those that are damaged."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from fourfold.binding.periods import describe_periods
from fourfold.front_end import format_option
from fourfold.ingest.request import format_periods_option
from fourfold.store.cluster_tables import is_cluster_table
from fourfold.store.damage import DamagedStoreError
from fourfold.store.inspection import FROM_LATER_RUN, ROLLED_BACK_ADVICE
from fourfold.store.layout import (
    COUNTS_FOLDER,
    GATES_TABLE,
    IDS,
    MANIFESTS_FOLDER,
    MARKER,
    TALLIES_FOLDER,
    locate_in_tallies,
    name_replaced_table,
    name_shares_table,
    parse_manifest_name,
)
from fourfold.store.ledger import read_ledger
from fourfold.store.reader import Snapshot
from fourfold.store.storage import Storage
from fourfold.store.verification import StoreCheck, check_store

_SCHEMA = {"file": pl.String, "status": pl.String, "problem": pl.String, "repair": pl.String}
_RESTORE = "Restore it or the whole store from a backup"


def verify_store(storage: Storage) -> pl.DataFrame:
    """A row for each file, with the damaged ones first."""
    check = check_store(storage)
    adviser = _RepairAdviser(check)
    damaged = sorted(check.damaged.items())
    rows: list[tuple[str | None, ...]] = [(name, "damaged", problem, adviser.advise(name)) for name, problem in damaged]
    rows += [(name, "unchecked", reason, None) for name, reason in sorted(check.unchecked.items())]
    rows += [(name, "ok", None, None) for name in sorted(check.sound)]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


class _RepairAdviser:
    """Says what `ingest.repair` and `store.preparation` would do about a damaged file."""

    def __init__(self, check: StoreCheck) -> None:
        self._snapshot = check.snapshot
        self._damaged = check.damaged
        self._is_rolled_back = check.is_rolled_back
        self._rebuild = f"run the job with {format_option('rebuild', True)}"
        # For each period, whether each of its files had expired by the last run.
        self._expiries: dict[str, set[bool]] | None = None
        if self._snapshot is not None and self._damaged:
            with suppress(DamagedStoreError):
                contributions = read_ledger(self._snapshot).find_by_period(self._snapshot.manifest.periods)
                self._expiries = defaultdict(set)
                for contribution in contributions:
                    self._expiries[contribution.period].add(bool(contribution.vanished))

    def advise(self, name: str) -> str:
        snapshot = self._snapshot
        if snapshot is None:
            return f"{_RESTORE}. With no manifest left, the log can only be counted into a new store."
        if self._is_rolled_back:
            return ROLLED_BACK_ADVICE
        folder, _, file = name.partition("/")
        is_later = self._damaged[name] == FROM_LATER_RUN
        if is_later or (folder == MANIFESTS_FOLDER and (parse_manifest_name(file) or 0) > snapshot.manifest.generation):
            return (
                f"Restore the latest manifest, or a whole backup. Or {self._rebuild}, which goes on from generation "
                f"{snapshot.manifest.generation} and counts again what the log still holds."
            )
        if folder == TALLIES_FOLDER and file in snapshot.manifest.files:
            return self._advise_on_needed_file(snapshot, file)
        if folder in (TALLIES_FOLDER, MANIFESTS_FOLDER):
            return f"Only an earlier generation needs it. {_RESTORE}, or {self._rebuild} to give that up."
        if name == MARKER:
            return f"{_RESTORE}, or {self._rebuild}. Nothing is lost."
        if snapshot.manifest.format == 1 and folder != COUNTS_FOLDER:
            return f"{_RESTORE}, or {self._rebuild}, which keeps what can be read of it."
        return f"It is only a copy. To write it again, {self._rebuild}."

    def _advise_on_needed_file(self, snapshot: Snapshot, file: str) -> str:
        manifest = snapshot.manifest
        if file in manifest.label_copies:
            return f"{_RESTORE}, or {self._rebuild}, which loses its labels if their file has expired."
        if file.startswith("ledger."):
            return f"{_RESTORE}, or {self._rebuild}, which tells the log's files by their counts."
        for kind in manifest.contribution_kinds:
            if file in manifest.packs.get(name_replaced_table(kind), {}).values():
                return f"It has only counts that were replaced. {_RESTORE}, or {self._rebuild} to give them up."
        if any(file in manifest.packs[table].values() for table in filter(is_cluster_table, manifest.packs)):
            return f"It has only sums by cluster. {_RESTORE}, or {self._rebuild}, which takes them from the log."
        for table in manifest.packs.keys() - {GATES_TABLE}:
            if periods := manifest.group_by_pack(table).get(file):
                return self._advise_on_tally(snapshot, table, periods)
        return f"It has no counts. {_RESTORE}, or {self._rebuild}, which takes its published copy."

    def _advise_on_tally(self, snapshot: Snapshot, table: str, periods: Sequence[str]) -> str:
        lost = [period for period in periods if self._is_beyond_repair(snapshot, table, period)]
        if not lost:
            return f"{_RESTORE}, or {self._rebuild} while the log still holds {describe_periods(periods)}."
        to_recount = format_periods_option("recount", lost, snapshot.manifest.periods, rebuild=True)
        return (
            f"{_RESTORE}: the log of {describe_periods(lost)} has expired, wholly or in part. Without a backup, keep "
            f"just what the log holds with {to_recount}."
        )

    def _is_beyond_repair(self, snapshot: Snapshot, table: str, period: str) -> bool:
        """Whether no other table has what expired files gave to a period."""
        if self._expiries is None or True not in self._expiries[period]:
            return False
        packs = snapshot.manifest.packs
        kind = table.partition(".")[0]

        def is_sound(other: str) -> bool:
            return period in packs.get(other, {}) and locate_in_tallies(packs[other][period]) not in self._damaged

        if is_sound(name_shares_table(IDS)):
            return False
        return not (is_sound(name_shares_table(kind)) or (is_sound(kind) and self._expiries[period] == {True}))
