"""Writing a revision to the store: the changed periods' tallies and counts, the ledger, and then the manifest."""

from dataclasses import astuple, replace

import polars as pl

from fourfold.binding.labels import Sides
from fourfold.binding.periods import first_provisional, name_of
from fourfold.formulas import columns as n
from fourfold.formulas.catalogue import measures_of
from fourfold.ingest.label_files import ArrivingLabels
from fourfold.ingest.reconcile import Revision
from fourfold.ingest.store_spec import definition_of
from fourfold.ingest.succession import rows_of
from fourfold.notes import collected_notes, progress
from fourfold.store.ledger import Ledger
from fourfold.store.manifest import Held, Manifest
from fourfold.store.plain_counts import counts_of, has_many_classes, rule_over
from fourfold.store.writer import Writer


def stored(revision: Revision, ledger: Ledger, labels: ArrivingLabels | None, writer: Writer | None) -> Manifest:
    """Commit, if anything has changed, and give the manifest. With no writer, only check the labels."""
    old, was = revision.snapshot.manifest, revision.ledger
    manifest, cells = _manifest(revision, ledger), dict[str, pl.DataFrame]()
    due = [period for period, kept in sorted(revision.after.items()) if kept and revision.alters(period)]
    for done, period in enumerate(due):
        progress("Storing periods", done / len(due))
        manifest, cells[period] = _with_period(manifest, revision, period, writer)
    rule = rule_over(manifest)
    if writer is None:
        return manifest
    stale = cells.keys() | (manifest.periods.keys() - writer.published()) | _read_otherwise(old, manifest)
    is_same = manifest == old and (ledger.logs, ledger.labels) == (was.logs, was.labels)
    if is_same and not stale and ledger.shares.equals(was.shares):
        return old
    manifest = replace(manifest, generation=revision.intake.generation)
    for period in sorted(stale):
        rows = cells[period].lazy() if period in cells else revision.snapshot.scan([old.tally_file(period, "cells")])
        writer.put_counts(period, counts_of(rows, manifest, rule))
    for name, table in ledger.tables().items():
        writer.put(manifest.ledger_file(name), table)
    for name, path in labels.drafts.items() if labels else ():
        writer.put(name, path)
    writer.commit(manifest)
    return manifest


def _manifest(revision: Revision, ledger: Ledger) -> Manifest:
    """The next manifest, as yet with the old generation and the old tallies."""
    intake, old, job = revision.intake, revision.snapshot.manifest, revision.intake.job
    young = first_provisional(job.settings, job.length)
    return Manifest(
        generation=old.generation,
        definition=definition_of(job),
        recipe=intake.recipe,
        columns=tuple(intake.columns),
        key_types=intake.key_types,
        parts=tuple(intake.parts),
        metrics=tuple(metric.name for metric in measures_of(job.settings).metrics),
        provisional_from=name_of(young) if young else None,
        periods={period: held for period, held in old.periods.items() if revision.after.get(period) != []},
        label_copies=tuple(sorted(seen.copy for seen in ledger.labels.values() if seen.copy)),
    )


def _with_period(
    manifest: Manifest, revision: Revision, period: str, writer: Writer | None
) -> tuple[Manifest, pl.DataFrame]:
    """Write a period's tallies. Gives the manifest that names them, and the cells."""
    assert manifest.recipe is not None
    shares = revision.after[period]
    tallies = {part: revision.tallies(period, part) for part in manifest.parts if writer or part == "cells"}
    cells, _ = tallies["cells"]
    names = () if has_many_classes(manifest.recipe) else (n.LABEL, n.PREDICTED)
    classes = [tuple(sorted(cells[name].drop_nulls().unique())) for name in names]
    held = Held(revision.intake.generation, rows_of(shares), len(shares), *classes)
    manifest = replace(manifest, periods={**manifest.periods, period: held})
    if writer is not None:
        for part, (sums, by_share) in tallies.items():
            writer.put(manifest.tally_file(period, part), sums)
            if len(shares) > 1:
                writer.put(manifest.tally_file(period, part, by_share=True), by_share)
    return manifest, cells


def _read_otherwise(old: Manifest, new: Manifest) -> set[str]:
    """The periods whose tallies, unchanged, now give other counts: they have aged, or a class has changed sides."""
    kept = old.periods.keys() & new.periods.keys()
    with collected_notes(pass_on=False):
        before, after = rule_over(old), rule_over(new)
    has_moved = (
        before and after and (_moved(before.labels, after.labels) or _moved(before.predictions, after.predictions))
    )
    if has_moved or old.definition != new.definition:
        return kept
    return {period for period in kept if old.is_provisional(period) != new.is_provisional(period)}


def _moved(before: Sides, after: Sides) -> bool:
    was, now = (
        {value: side for side, values in enumerate(astuple(each)) for value in values} for each in (before, after)
    )
    return any(now.get(value, side) != side for value, side in was.items())
