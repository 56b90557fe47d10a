"""Noticing a file that was delivered twice: a new one with exactly the counts of another that is still there."""

from collections import defaultdict
from collections.abc import Sequence

from fourfold.front_end import format_option
from fourfold.ingest.contribution_tables import ContributionTables, Fingerprint
from fourfold.ingest.period_reconciler import MIN_ROWS_TO_MATCH
from fourfold.ingest.reconcile import Reconciliation
from fourfold.ingest.request import format_periods_option
from fourfold.notes import warn
from fourfold.phrases import pluralize
from fourfold.store.ledger import Contribution, sum_rows
from fourfold.store.manifest import Manifest

# Batches of one size can agree in fewer cells than this by chance. Then the files must have the same size too.
_MIN_CELLS_TO_MATCH = 12


def warn_of_duplicate_files(reconciliation: Reconciliation, tables: ContributionTables, manifest: Manifest) -> None:
    """Files are compared by all that they gave to the periods which the run has touched.

    Files of counts are compared period by period, since a table that is written anew repeats all but its newest.
    """
    is_by_period = manifest.spec is not None and manifest.spec.from_counts
    by_file = defaultdict(list)
    for _, contributions in sorted(reconciliation.after.items()):
        for contribution in contributions:
            if not contribution.vanished:
                by_file[contribution.file, contribution.period if is_by_period else ""].append(contribution)
    # Most files differ in their periods or their rows, and so need not be compared.
    by_shape = defaultdict(list)
    for own in by_file.values():
        by_shape[tuple((each.period, each.rows) for each in own)].append(own)
    candidates = [
        own
        for files in by_shape.values()
        if len(files) > 1 and any(own[0].arrived == manifest.generation for own in files)
        for own in files
        if tables.can_read(own)
    ]
    fingerprints = tables.compute_fingerprints([each for own in candidates for each in own])

    originals: dict[object, Sequence[Contribution]] = {}
    pairs = []
    for own in sorted(candidates, key=lambda own: (own[0].arrived, own[0].file)):
        identity = _identify_counts(own, [fingerprints[each] for each in own], is_by_period=is_by_period)
        original = own if identity is None else originals.setdefault(identity, own)
        if original is not own and own[0].arrived == manifest.generation:
            pairs.append((own, original))
    if pairs:
        _warn(pairs, manifest)


def _identify_counts(
    file: Sequence[Contribution], fingerprints: Sequence[Fingerprint], *, is_by_period: bool
) -> object:
    """What a copy of the file would have too, or None if it has too few rows for that to mean anything."""
    if sum(fingerprint.cells for fingerprint in fingerprints) >= _MIN_CELLS_TO_MATCH:
        return tuple(fingerprints)
    size = "" if is_by_period else file[0].version.partition(":")[0]
    return (size, *fingerprints) if sum_rows(file) >= MIN_ROWS_TO_MATCH else None


def _warn(pairs: Sequence[tuple[Sequence[Contribution], Sequence[Contribution]]], manifest: Manifest) -> None:
    """Each pair has the contributions of a copy, and those of its original."""
    copy, original = (own[0].file for own in pairs[0])
    more = f", and the same goes for {pluralize(len(pairs) - 1, 'other new file')}" if len(pairs) > 1 else ""
    recount = format_periods_option("recount", {each.period for own, _ in pairs for each in own}, manifest.periods)
    if manifest.spec is not None and manifest.spec.from_counts:
        warn(
            f"{copy!r} has exactly the counts that {original!r} has of {pairs[0][0][0].period}. If each file holds the "
            f"whole table, its rows count twice: keep only the newest, and run with {recount}."
        )
        return
    warn(
        f"{copy!r} has exactly the counts of {original!r}{more}. If it is a duplicate, its rows count twice: remove it "
        f"and run with {recount}, or give the job {format_option('unique')}."
    )
