"""What a rebuild does about damaged tallies, a lost ledger and damaged copies of label files.

A rebuild counts every file again, which replaces whatever those files gave. This module is about the rest.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import polars as pl

from fourfold.binding.periods import PERIOD, describe_periods, format_period
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import ROWS
from fourfold.ingest.contribution_tables import ContributionTables, group_by_period
from fourfold.ingest.request import UpdateOptions, format_periods_option
from fourfold.notes import warn
from fourfold.phrases import pluralize
from fourfold.store.draft import Draft
from fourfold.store.layout import (
    CONTRIBUTION,
    GATES_TABLE,
    LEDGER_FILES,
    LEDGER_REPLACED,
    LEDGER_SHARES,
    name_replaced_table,
    name_shares_table,
)
from fourfold.store.ledger import (
    UNKNOWN,
    Contribution,
    FileRecord,
    Ledger,
    build_contributions_table,
    read_ledger,
    sum_rows,
)
from fourfold.store.manifest import Manifest


def recover_ledger(draft: Draft) -> Ledger:
    """The ledger, with what is damaged made up from the rest of the store or left out."""
    manifest = draft.manifest
    lost = {record for record, name in manifest.records.items() if name in draft.damaged_files}
    draft.update(records={record: name for record, name in manifest.records.items() if record not in lost})
    ledger = read_ledger(draft.snapshot)
    if LEDGER_SHARES in lost:
        ledger = replace(ledger, contributions=build_contributions_table(_list_unknown_contributions(draft, ledger)))
    if LEDGER_FILES in lost:
        ledger = replace(ledger, label_files=_list_label_files(manifest))
    ledger = _drop_damaged_replaced(draft, ledger, is_lost=LEDGER_REPLACED in lost)
    return _merge_unreadable_contributions(draft, _drop_damaged_label_copies(draft, ledger))


def find_damaged_periods(draft: Draft, tables: Collection[str] | None = None) -> set[str]:
    """The periods that have rows in a damaged file, of some tables or of any but the verdicts."""
    packs = draft.manifest.packs
    names = packs.keys() - {GATES_TABLE} if tables is None else packs.keys() & set(tables)
    return {period for table in names for period, file in packs[table].items() if file in draft.damaged_files}


def _list_label_files(manifest: Manifest) -> dict[str, FileRecord]:
    """With no versions, those that are still there count as rewritten. Format 1 has no names: all count as vanished."""
    sources = manifest.label_sources
    return {
        sources.get(copy, copy): FileRecord(UNKNOWN if copy in sources else None, copy=copy)
        for copy in manifest.label_copies
    }


def _list_unknown_contributions(draft: Draft, ledger: Ledger) -> list[Contribution]:
    """The tallies say what each contribution counted, though not which file it came from."""
    manifest = draft.manifest
    table = name_shares_table(manifest.contribution_kinds[0])
    readable = sorted(manifest.packs.get(table, {}).keys() - find_damaged_periods(draft, [table]))
    contributions = []
    for cells in draft.snapshot.read_periods(table, readable):
        for start, own_id, rows in cells.group_by(PERIOD, CONTRIBUTION).agg(pl.col(ROWS).sum()).iter_rows():
            contributions.append(Contribution(format_period(start), own_id, UNKNOWN, UNKNOWN, rows, arrived=0))
    first_id = max([ledger.next_id, *(each.id + 1 for each in contributions)])
    for own_id, period in enumerate(sorted(manifest.periods.keys() - set(readable)), first_id):
        contributions.append(Contribution(period, own_id, UNKNOWN, UNKNOWN, manifest.periods[period].rows, arrived=0))
    return sorted(contributions)


def _drop_damaged_replaced(draft: Draft, ledger: Ledger, *, is_lost: bool) -> Ledger:
    tables = list(map(name_replaced_table, draft.manifest.contribution_kinds))
    periods = set(draft.manifest.packs.get(tables[0], ())) if is_lost else find_damaged_periods(draft, tables)
    if not periods:
        return ledger
    warn_of_lost_replaced(periods)
    draft.drop_periods(periods, tables)
    others = [each for each in ledger.list_replaced() if each.period not in periods]
    return replace(ledger, replaced=build_contributions_table(others))


def warn_of_lost_replaced(periods: Collection[str]) -> None:
    warn(f"The counts that were replaced in {describe_periods(sorted(periods))} can no longer be brought back.")


def _drop_damaged_label_copies(draft: Draft, ledger: Ledger) -> Ledger:
    damaged = {name: record for name, record in ledger.label_files.items() if record.copy in draft.damaged_files}
    if damaged:
        warn(
            f"The store's copy of {pluralize(len(damaged), 'label file')} is damaged. Labels that are in no file any "
            "more are lost to the predictions that are counted again."
        )
    return replace(ledger, label_files={name: each for name, each in ledger.label_files.items() if name not in damaged})


def _merge_unreadable_contributions(draft: Draft, ledger: Ledger) -> Ledger:
    """Where only a period's sums are left, and none of its files, they become its one contribution."""
    kinds = draft.manifest.table_kinds
    shares_tables = list(map(name_shares_table, kinds))
    periods = find_damaged_periods(draft, shares_tables) - find_damaged_periods(draft, kinds)
    merged = {
        period: [own[0]._replace(file=UNKNOWN, version=UNKNOWN, rows=sum_rows(own))]
        for period, own in group_by_period(ledger.find_by_period(periods)).items()
        if all(each.vanished or each.file == UNKNOWN for each in own)
    }
    draft.drop_periods(merged, shares_tables)
    entries = draft.manifest.periods
    draft.update(periods={**entries, **{period: replace(entries[period], contributions=1) for period in merged}})
    return replace(ledger, contributions=ledger.replace_periods(merged))


def drop_beyond_repair(
    periods: Mapping[str, Sequence[Contribution]], tables: ContributionTables, stored_periods: Collection[str]
) -> dict[str, Sequence[Contribution]]:
    """Of the periods to write, those that can be. One that the log has no rows of stays as it is, with a warning."""
    unreadable = sorted(period for period, own in periods.items() if not tables.can_read(own))
    with_new_rows = [period for period in unreadable if any(map(tables.is_new, periods[period]))]
    if with_new_rows:
        recount = format_periods_option("recount", with_new_rows, stored_periods, rebuild=True)
        raise FourfoldError(
            f"The counts of expired files are damaged in {describe_periods(with_new_rows)}, so the log cannot repair "
            f"them. Restore a backup, or keep just what the log holds with {recount}.",
            option="rebuild",
        )
    if unreadable:
        to_forget = format_periods_option("forget", unreadable, stored_periods, rebuild=True)
        warn(
            f"The store is still damaged in {describe_periods(unreadable)}, whose log has expired. Restore a backup, "
            f"or give those periods up with {to_forget}."
        )
    return {period: own for period, own in periods.items() if period not in unreadable}


def drop_orphaned_counts(draft: Draft, options: UpdateOptions) -> None:
    """A period that only a lost generation knew must have been counted again, or be given up by name."""
    lost = sorted(draft.orphaned_periods - draft.manifest.periods.keys())
    kept = [period for period in lost if not any(each.has_name(period) for each in options.forget)]
    if kept:
        to_forget = format_periods_option("forget", kept, draft.manifest.periods, rebuild=True)
        raise FourfoldError(
            f"The store has counts of {describe_periods(kept)} from a run whose manifest is lost, and the log no "
            f"longer has their rows. Restore that manifest, or give them up with {to_forget}.",
            option="rebuild",
        )
    draft.republish_counts(lost)
