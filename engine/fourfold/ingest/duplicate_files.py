"""Noticing a file that was delivered twice: a new one with exactly the counts of another that is still there.

A file of counts may also give a period again with other counts, as each dump of the last few days does.
"""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from fourfold.binding.periods import PERIOD, describe_periods
from fourfold.formulas.columns import ROWS
from fourfold.front_end import format_option
from fourfold.ingest.contribution_tables import ContributionTables, Fingerprint
from fourfold.ingest.period_reconciler import MIN_ROWS_TO_MATCH
from fourfold.ingest.reconcile import Reconciliation
from fourfold.ingest.request import format_periods_option
from fourfold.ir.to_polars import cols
from fourfold.notes import warn
from fourfold.options.from_counts import NO_TOTALS
from fourfold.options.settings import Settings
from fourfold.phrases import pluralize
from fourfold.store.layout import CONTRIBUTION
from fourfold.store.ledger import Contribution, sum_rows
from fourfold.store.manifest import Manifest

# Batches of one size can agree in fewer cells than this by chance. Then the files must have the same size too.
_MIN_CELLS_TO_MATCH = 12
# A file that has this much of an earlier one's rows, slice by slice, is no mere addition of late rows.
_RESTATED_SHARE = 0.8


def warn_of_duplicate_files(
    reconciliation: Reconciliation, tables: ContributionTables, manifest: Manifest, settings: Settings
) -> None:
    """Files are compared by all that they gave to the periods which the run has touched.

    Files of counts are compared period by period, since a table that is written anew repeats all but its newest.
    """
    is_by_period = settings.from_counts
    files = _group_by_file(reconciliation, is_by_period=is_by_period)
    candidates = list(filter(tables.can_read, _list_possible_duplicates(files, manifest.generation)))
    fingerprints = tables.compute_fingerprints([each for own in candidates for each in own])

    originals: dict[object, Sequence[Contribution]] = {}
    pairs = []
    for own in sorted(candidates, key=lambda own: (own[0].arrived, own[0].file)):
        identity = _identify_counts(own, [fingerprints[each] for each in own], is_by_period=is_by_period)
        original = own if identity is None else originals.setdefault(identity, own)
        if original is not own and own[0].arrived == manifest.generation:
            pairs.append((own, original))
    if pairs:
        _warn_of_copies(pairs, manifest, settings)
    elif settings.from_counts and settings.totals != NO_TOTALS:
        _warn_of_restated_periods(reconciliation, tables, manifest)


def _group_by_file(reconciliation: Reconciliation, *, is_by_period: bool) -> list[list[Contribution]]:
    """The contributions of each file that is still there, or of each such file to each period."""
    by_file = defaultdict(list)
    for period, contributions in sorted(reconciliation.after.items()):
        for contribution in contributions:
            if not contribution.vanished:
                by_file[contribution.file, period if is_by_period else ""].append(contribution)
    return list(by_file.values())


def _list_possible_duplicates(files: Sequence[list[Contribution]], generation: int) -> list[list[Contribution]]:
    """The files with as many rows in each period as another, where one of them is new. Few are, so few are compared."""
    by_shape = defaultdict(list)
    for file in files:
        by_shape[tuple((each.period, each.rows) for each in file)].append(file)
    candidates = []
    for alike in by_shape.values():
        if len(alike) > 1 and any(file[0].arrived == generation for file in alike):
            candidates += alike
    return candidates


def _warn_of_restated_periods(reconciliation: Reconciliation, tables: ContributionTables, manifest: Manifest) -> None:
    """Files that arrive together and end in the same period are taken for parts of one delivery."""
    last_periods = {each.file: period for period, own in sorted(reconciliation.after.items()) for each in own}
    restated = {}
    for period, contributions in sorted(reconciliation.after.items()):
        deliveries = defaultdict(list)
        for each in contributions:
            is_new = each.arrived == manifest.generation
            deliveries[each.arrived, last_periods[each.file] if is_new else ""].append(each)
        if len(deliveries) > 1 and max(deliveries)[0] == manifest.generation and tables.can_read(contributions):
            ordered = [deliveries[key] for key in sorted(deliveries)]
            if _restates(ordered, tables):
                restated[period] = ordered[-1][0].file
    if restated:
        warn(
            f"{next(iter(restated.values()))!r} has the slices that an earlier file has of "
            f"{describe_periods(list(restated))}, with about as many rows or more, and was added to it. If it gives "
            "those periods again, their rows count twice: keep each period in one file only, and run with "
            f"{format_periods_option('recount', set(restated), manifest.periods)}. If its rows are other ones, give "
            f"the job {format_option('totals', NO_TOTALS)}."
        )


def _restates(deliveries: Sequence[Sequence[Contribution]], tables: ContributionTables) -> bool:
    """Whether the last delivery to a period has, in its own slices, nearly all the rows that any earlier one has."""
    positions = {each.id: position for position, own in enumerate(deliveries) for each in own}
    rows = tables.read_rows([each for own in deliveries for each in own], "cells")
    keys = cols({PERIOD, *tables.key_types})
    sizes = rows.group_by(*keys, pl.col(CONTRIBUTION).replace_strict(positions)).agg(pl.col(ROWS).sum())
    is_last = pl.col(CONTRIBUTION) == len(deliveries) - 1
    slices = sizes.group_by(keys).agg(
        ff_new=pl.col(ROWS).filter(is_last).sum(), ff_old=pl.col(ROWS).filter(~is_last).max()
    )
    shared = slices.filter(pl.col("ff_new") > 0, pl.col("ff_old") > 0)
    repeated, earlier = shared.select(pl.min_horizontal("ff_new", "ff_old").sum(), pl.col("ff_old").sum()).row(0)
    return bool(earlier >= MIN_ROWS_TO_MATCH and repeated >= _RESTATED_SHARE * earlier)


def _identify_counts(
    file: Sequence[Contribution], fingerprints: Sequence[Fingerprint], *, is_by_period: bool
) -> object:
    """What a copy of the file would have too, or None if it has too few rows for that to mean anything."""
    if sum(fingerprint.cells for fingerprint in fingerprints) >= _MIN_CELLS_TO_MATCH:
        return tuple(fingerprints)
    size = "" if is_by_period else file[0].version.partition(":")[0]
    return (size, *fingerprints) if sum_rows(file) >= MIN_ROWS_TO_MATCH else None


def _warn_of_copies(
    pairs: Sequence[tuple[Sequence[Contribution], Sequence[Contribution]]], manifest: Manifest, settings: Settings
) -> None:
    """Each pair has the contributions of a copy, and those of its original."""
    copy, original = (own[0].file for own in pairs[0])
    more = f", and the same goes for {pluralize(len(pairs) - 1, 'other new file')}" if len(pairs) > 1 else ""
    recount = format_periods_option("recount", {each.period for own, _ in pairs for each in own}, manifest.periods)
    if settings.from_counts:
        warn(
            f"{copy!r} has exactly the counts that {original!r} has of {pairs[0][0][0].period}. If each file holds the "
            f"whole table, its rows count twice: keep only the newest, and run with {recount}."
        )
        return
    warn(
        f"{copy!r} has exactly the counts of {original!r}{more}. If it is a duplicate, its rows count twice: remove it "
        f"and run with {recount}, or give the job {format_option('unique')}."
    )
