"""Writing a run's result to the store: the changed periods' tallies and counts, the ledger, and last the manifest."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from fourfold.binding.labels import NEVER_NEGATIVE, ClassMapping
from fourfold.binding.task import Binary
from fourfold.formulas.columns import LABEL, PREDICTED, ROWS, SQUARED_WEIGHT, WEIGHT
from fourfold.ingest.contribution_tables import ContributionTables
from fourfold.notes import suppress_messages
from fourfold.progress import report_progress
from fourfold.store.ledger import Contribution, Ledger, encode_ledger, sum_rows
from fourfold.store.manifest import Manifest, PeriodEntry, encode_manifest
from fourfold.store.plain_counts import build_plain_counts, infer_store_label_rule
from fourfold.store.reader import Snapshot
from fourfold.store.storage import Storage
from fourfold.store.writer import StoreWriter, encode_parquet


@dataclass(frozen=True)
class NextGeneration:
    """What the store is to hold after a run.

    Attributes:
        manifest: The next manifest, but still with the current generation's number and entries of periods.
        changed_periods: The contributions of each period whose tallies must be written.
        tables: Where those contributions' rows are read from.
        new_label_copies: Local files to put in the store, by their names there.
    """

    manifest: Manifest
    ledger: Ledger
    changed_periods: Mapping[str, Sequence[Contribution]]
    tables: ContributionTables
    new_label_copies: Mapping[str, Path]


def preview_commit(pending: NextGeneration, storage: Storage) -> Snapshot:
    """Check the labels as `commit` would, and return the store as it would be. New tallies stay in memory."""
    unwritten: dict[str, bytes] = {}

    def stage(name: str, table: pl.DataFrame) -> None:
        unwritten[name] = encode_parquet(table)

    manifest, _ = _sum_changed_periods(pending, stage)
    infer_store_label_rule(manifest)
    return Snapshot(storage, manifest, unwritten)


def commit(pending: NextGeneration, current_ledger: Ledger, writer: StoreWriter) -> Snapshot:
    """Write the next generation, unless it equals the current one. Returns the one that is then current."""
    snapshot = writer.snapshot
    current = snapshot.manifest
    manifest, new_cells = _sum_changed_periods(pending, writer.stage)
    label_rule = infer_store_label_rule(manifest)

    unpublished = manifest.periods.keys() - writer.list_published_periods()
    to_publish = new_cells.keys() | unpublished | _find_reinterpreted_periods(current, manifest)
    is_same_manifest = encode_manifest(manifest) == encode_manifest(current)
    if not to_publish and is_same_manifest and pending.ledger.equals(current_ledger):
        return snapshot

    manifest = replace(manifest, generation=current.generation + 1)
    for period in sorted(to_publish):
        cells = new_cells.get(period)
        if cells is None:
            cells = snapshot.read_table(current.name_tally_file(period, "cells"))
        writer.stage_counts(period, build_plain_counts(cells, manifest, label_rule))
    for name, table in encode_ledger(pending.ledger).items():
        writer.stage(manifest.name_ledger_file(name), table)
    for name, path in pending.new_label_copies.items():
        writer.stage(name, path)
    writer.commit(manifest)
    return writer.snapshot


def _sum_changed_periods(
    pending: NextGeneration, stage: Callable[[str, pl.DataFrame], None]
) -> tuple[Manifest, dict[str, pl.DataFrame]]:
    """Sum each changed period, and stage its tallies. Returns a manifest that has them, and the cells."""
    manifest = pending.manifest
    cells_by_period = {}
    for done, (period, contributions) in enumerate(sorted(pending.changed_periods.items())):
        report_progress("Storing periods", done / len(pending.changed_periods))
        cells = pending.tables.sum_contributions(contributions, "cells")
        cells_by_period[period] = cells.sums
        entry = _build_period_entry(manifest, contributions, cells.sums)
        manifest = replace(manifest, periods={**manifest.periods, period: entry})
        for kind in manifest.table_kinds:
            table = cells if kind == "cells" else pending.tables.sum_contributions(contributions, kind)
            stage(manifest.name_tally_file(period, kind), table.sums)
            if table.by_contribution is not None:
                stage(manifest.name_contributions_file(period, kind), table.by_contribution)
    return manifest, cells_by_period


def _build_period_entry(manifest: Manifest, contributions: Sequence[Contribution], cells: pl.DataFrame) -> PeriodEntry:
    assert manifest.spec is not None
    labelled = cells.filter(pl.col(LABEL) != NEVER_NEGATIVE)
    entry = PeriodEntry(
        generation=manifest.generation + 1,
        rows=sum_rows(contributions),
        contributions=len(contributions),
        labelled_rows=int(labelled[ROWS].sum()),
        # The cells are sorted. Their weights are left out, since the last digit of those can differ between runs.
        digest=hashlib.sha256(cells.drop(WEIGHT, SQUARED_WEIGHT, strict=False).write_csv().encode()).hexdigest()[:12],
    )
    if not isinstance(manifest.spec.task, Binary):
        return entry
    labels = tuple(sorted(labelled[LABEL].unique()))
    predictions = tuple(sorted(cells[PREDICTED].drop_nulls().unique()))
    return replace(entry, labels=labels, predictions=predictions)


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
