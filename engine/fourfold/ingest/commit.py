"""Writing a run's result into its draft: the changed periods' tallies, the ledger, and the manifest's fields."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fourfold.binding.labels import ClassMapping
from fourfold.binding.periods import PERIOD, format_period
from fourfold.binding.task import Binary
from fourfold.formulas.columns import LABEL, PREDICTED, ROWS, SQUARED_WEIGHT, WEIGHT
from fourfold.ingest.contribution_tables import HAS_LABEL, ContributionTables, group_by_period, ungroup
from fourfold.ingest.repeated_ids import RepeatedIds
from fourfold.notes import suppress_messages
from fourfold.progress import report_progress
from fourfold.store.cluster_tables import is_cluster_table
from fourfold.store.draft import Draft
from fourfold.store.layout import GATES_TABLE, IDS, name_replaced_table, name_shares_table
from fourfold.store.ledger import Contribution, Ledger, encode_ledger
from fourfold.store.manifest import Manifest, PeriodEntry
from fourfold.store.packs import is_in_periods
from fourfold.store.plain_counts import infer_store_label_rule


@dataclass(frozen=True)
class NextGeneration:
    """What the store is to hold after a run.

    Attributes:
        manifest: The next manifest, but for the files and the entries of changed periods.
        changed_periods: The contributions of each period whose tallies must be written.
        changed_replaced: Likewise for the replaced contributions. A period that has none any more has an empty list.
        tables: Where those contributions' rows are read from.
        repeats: With `unique`, what counts each id of those rows once.
        new_label_copies: Local files to put in the store, by their names there.
    """

    manifest: Manifest
    ledger: Ledger
    changed_periods: Mapping[str, Sequence[Contribution]]
    changed_replaced: Mapping[str, Sequence[Contribution]]
    tables: ContributionTables
    repeats: RepeatedIds | None
    new_label_copies: Mapping[str, Path]


def write_draft(pending: NextGeneration, current_ledger: Ledger | None, draft: Draft) -> None:
    """Write what differs from the draft as it is. `current_ledger` is None if the stored one is of no use."""
    current = draft.manifest
    draft.manifest = pending.manifest
    dropped = current.periods.keys() - pending.manifest.periods.keys()
    replaced_tables = set(map(name_replaced_table, current.contribution_kinds))
    cluster_tables = set(filter(is_cluster_table, current.packs))
    tallies = current.packs.keys() - {GATES_TABLE, *replaced_tables, *cluster_tables}
    draft.drop_periods({*dropped, *pending.changed_periods}, tallies)
    draft.drop_periods(dropped, cluster_tables)
    draft.drop_periods(pending.changed_replaced.keys(), replaced_tables)
    draft.drop_verdicts(dropped)

    if pending.repeats is None:
        _write_changed_periods(pending, draft)
    else:
        _write_periods_with_ids(pending, pending.repeats, draft)
    _write_replaced(pending, draft)
    infer_store_label_rule(draft.manifest)  # This raises if the labels of all periods together are unclear.
    draft.republish_counts({*dropped, *pending.changed_periods, *_find_reinterpreted_periods(current, draft.manifest)})

    stored_tables = {} if current_ledger is None else encode_ledger(current_ledger)
    for record, table in encode_ledger(pending.ledger).items():
        if record not in stored_tables or not table.equals(stored_tables[record]):
            draft.write_record(record, table)
    for name, path in pending.new_label_copies.items():
        draft.add_file(name, path)


def _write_changed_periods(pending: NextGeneration, draft: Draft) -> None:
    tables = pending.tables
    contributions = ungroup(pending.changed_periods)
    kinds = draft.manifest.table_kinds
    entries = dict(draft.manifest.periods)
    done = 0
    for kind in kinds:
        for batch in tables.split_into_packs(contributions, kind):
            report_progress("Storing periods", done / (len(contributions) * len(kinds)))
            done += len(batch)
            by_period = group_by_period(batch)
            rows = tables.read_rows(batch, kind)
            sums = tables.sum_and_sort(rows)
            draft.write_periods(kind, list(by_period), sums)
            shared = [period for period, own in by_period.items() if len(own) > 1]
            if shared:
                shares = tables.sum_and_sort(rows.filter(is_in_periods(shared)), by_contribution=True)
                draft.write_periods(name_shares_table(kind), shared, shares)
            if kind == "cells":
                entries |= _build_period_entries(draft.manifest, by_period, sums)
    draft.update(periods=entries)


def _write_periods_with_ids(pending: NextGeneration, repeats: RepeatedIds, draft: Draft) -> None:
    tables = pending.tables
    contributions = ungroup(pending.changed_periods)
    entries = dict(draft.manifest.periods)
    done = 0
    for batch in tables.split_into_packs(contributions, IDS):
        report_progress("Storing periods", done / len(contributions))
        done += len(batch)
        by_period = group_by_period(batch)
        rows = tables.read_rows(batch, IDS)
        counted = repeats.keep_one_of_each(rows, batch)
        draft.write_periods(name_shares_table(IDS), list(by_period), tables.sum_and_sort(rows, by_contribution=True))
        for kind in draft.manifest.table_kinds:
            sums = repeats.sum_into_table(counted, kind)
            draft.write_periods(kind, list(by_period), sums)
            if kind == "cells":
                entries |= _build_period_entries(draft.manifest, by_period, sums)
    draft.update(periods=entries)


def _write_replaced(pending: NextGeneration, draft: Draft) -> None:
    tables = pending.tables
    contributions = ungroup(pending.changed_replaced)
    for kind in draft.manifest.contribution_kinds:
        for batch in tables.split_into_packs(contributions, kind):
            rows = tables.sum_and_sort(tables.read_rows(batch, kind), by_contribution=True)
            draft.write_periods(name_replaced_table(kind), list(group_by_period(batch)), rows)


def _build_period_entries(
    manifest: Manifest, contributions: Mapping[str, Sequence[Contribution]], cells: pl.DataFrame
) -> dict[str, PeriodEntry]:
    assert manifest.spec is not None
    is_binary = isinstance(manifest.spec.task, Binary)
    summary = cells.group_by(PERIOD, maintain_order=True).agg(
        pl.len(),
        pl.col(ROWS).sum().alias("ff_all_rows"),
        pl.col(ROWS).filter(HAS_LABEL).sum(),
        pl.col(LABEL).filter(HAS_LABEL).unique(),
        pl.col(PREDICTED).drop_nulls().unique(),
    )
    # The cells are sorted. Their weights are left out, since the last digit of those can differ between runs.
    digested = cells.drop(WEIGHT, SQUARED_WEIGHT, strict=False)
    entries = {}
    offset = 0
    for start, size, rows, labelled_rows, labels, predictions in summary.iter_rows():
        period = format_period(start)
        entries[period] = PeriodEntry(
            generation=manifest.generation,
            rows=rows,
            contributions=len(contributions[period]),
            labels=tuple(sorted(labels)) if is_binary else (),
            predictions=tuple(sorted(predictions)) if is_binary else (),
            labelled_rows=labelled_rows,
            digest=hashlib.sha256(digested.slice(offset, size).write_csv().encode()).hexdigest()[:12],
        )
        offset += size
    return entries


def _find_reinterpreted_periods(old: Manifest, new: Manifest) -> set[str]:
    """The periods whose tallies may now give other counts though they are unchanged.

    That is so where a period has aged, and everywhere if the job was edited or a value has moved to another class.
    """
    kept = old.periods.keys() & new.periods.keys()
    if old.definition != new.definition or _has_label_rule_changed(old, new):
        return kept
    return {period for period in kept if old.is_provisional(period) != new.is_provisional(period)}


def _has_label_rule_changed(old: Manifest, new: Manifest) -> bool:
    with suppress_messages():
        old_rule = infer_store_label_rule(old)
        new_rule = infer_store_label_rule(new)
    if old_rule is None or new_rule is None:
        return False
    if _has_value_moved(old_rule.labels, new_rule.labels):
        return True
    return _has_value_moved(old_rule.predictions, new_rule.predictions)


def _has_value_moved(old: ClassMapping, new: ClassMapping) -> bool:
    """Whether some value is in both mappings, and in another class in each."""
    old_classes = _classify_values(old)
    new_classes = _classify_values(new)
    return any(old_classes[value] != new_classes[value] for value in old_classes.keys() & new_classes.keys())


def _classify_values(mapping: ClassMapping) -> dict[str, str]:
    return {
        **dict.fromkeys(mapping.positive, "positive"),
        **dict.fromkeys(mapping.negative, "negative"),
        **dict.fromkeys(mapping.left_out, "left out"),
    }
