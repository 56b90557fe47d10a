"""Bringing a store up to date with its log, as the draft of its next generation.

`update_store` is the whole algorithm: compare the job with the store, find what has changed, count it, reconcile the
new counts with the stored ones, and write the result. Its unit is a contribution: what one file gave to one period.
A table in a database is like one file, whose recent periods are counted again by every run.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from fourfold.binding.periods import UNDATED, describe_periods
from fourfold.counts.spec import CountSpec
from fourfold.front_end import format_option
from fourfold.ingest.cluster_update import drop_damaged_cluster_sums
from fourfold.ingest.commit import NextGeneration, write_draft
from fourfold.ingest.database_update import DatabaseUpdate
from fourfold.ingest.file_update import FileUpdate
from fourfold.ingest.reconcile import PeriodChange
from fourfold.ingest.repair import drop_orphaned_counts
from fourfold.ingest.repeated_ids import RepeatedIds, check_engine_for_unique
from fourfold.ingest.request import (
    IngestRequest,
)
from fourfold.notes import note
from fourfold.phrases import pluralize
from fourfold.store.draft import Draft
from fourfold.store.ledger import Contribution, sum_rows
from fourfold.store.manifest import Manifest
from fourfold.store.reader import Snapshot


@dataclass(frozen=True)
class UpdateSummary:
    """What an update did, and the store as it is once the draft has been committed."""

    snapshot: Snapshot
    files_read: int
    files_unchanged: int
    label_files_read: int
    rows_read: int
    changes: Sequence[PeriodChange]


def update_store(request: IngestRequest, draft: Draft, check_spec: Callable[[CountSpec], None]) -> UpdateSummary:
    """Bring the draft of a store up to date. After an error, the draft is of no use.

    `check_spec` is called once it is known what is counted, and before any of the log is. It may raise to stop the run.
    """
    check_engine_for_unique(request.settings)
    drop_damaged_cluster_sums(draft)
    with ExitStack() as resources:
        # 1. Compare the job with the store, refusing a change that would mix two kinds of counts, and list its files.
        update_class = FileUpdate if request.database is None else DatabaseUpdate
        update = update_class(request, draft, check_spec, resources)

        # 2. Find what has changed, and count it.
        store_spec, new = update.count_changes()
        labels = update.labels

        # 3. Reconcile: decide which contributions each period keeps, now that rows have come and gone.
        tables = update.open_tables(new)
        plan = update.start_carry_over(store_spec, tables)
        repeats = RepeatedIds(tables, store_spec, request.settings) if request.settings.unique else None
        reconciliation = update.reconcile_periods(new, tables, repeats)

        # 4. Write the periods that changed, with the ledger and any sums by unit.
        carry_over = update.finish_carry_over(plan, reconciliation, tables)
        replaced = update.find_changed_replaced(reconciliation, new, tables, carry_over)
        ledger = update.build_ledger(reconciliation, replaced, new)
        manifest = update.build_manifest(store_spec, reconciliation, new, ledger, carry_over)
        pending = NextGeneration(
            manifest=replace(
                manifest,
                key_types=tables.key_types,
                unknown_keys=update.find_unknown_keys(reconciliation, ledger, tables),
            ),
            ledger=ledger,
            changed_periods=update.find_changed_periods(reconciliation, new, tables),
            changed_replaced=replaced,
            tables=tables,
            repeats=repeats,
            new_label_copies=labels.new_copies if labels else {},
        )
        write_draft(pending, None if draft.damaged_files else update.stored_ledger, draft)
        drop_orphaned_counts(draft, request.options)
        update.update_clusters(draft, ledger, pending.changed_periods)

    changes = update.select_changes(reconciliation.changes, draft.manifest)
    if repeats is not None:
        _note_repeats(pending.changed_periods, draft.manifest)
    if repeats is not None or "unique" in draft.base.manifest.definition:
        changes = _count_without_repeats(changes, draft.base.manifest, draft.manifest)
    undated_rows = sum_rows(each for each in new.contributions if each.period == UNDATED)
    if undated_rows:
        note(f"{pluralize(undated_rows, 'row')} had no date. The store keeps such rows under a null period.")
    return UpdateSummary(
        snapshot=draft.snapshot,
        files_read=0 if request.database else len(new.files),
        files_unchanged=update.files_unchanged,
        label_files_read=labels.files_read if labels else 0,
        rows_read=sum_rows(new.contributions),
        changes=changes,
    )


def _note_repeats(periods: Mapping[str, Sequence[Contribution]], manifest: Manifest) -> None:
    left_out = {period: sum_rows(own) - manifest.periods[period].rows for period, own in periods.items()}
    if with_repeats := sorted(period for period, rows in left_out.items() if rows):
        note(
            f"{format_option('unique', manifest.definition['unique'])} leaves out "
            f"{pluralize(sum(left_out.values()), 'repeated row')} in {describe_periods(with_repeats)}."
        )


def _count_without_repeats(changes: Sequence[PeriodChange], before: Manifest, after: Manifest) -> list[PeriodChange]:
    """The changes with the rows that count, in place of those that the files hold."""

    def count_rows(manifest: Manifest, period: str) -> int:
        return manifest.periods[period].rows if period in manifest.periods else 0

    return [
        each._replace(rows_before=count_rows(before, each.period), rows_after=count_rows(after, each.period))
        for each in changes
    ]
