"""Reading the views in `STORE_VIEWS`. The view `metrics` is computed, so it is in analysis/query.py."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from fourfold.binding.periods import PERIOD, PROVISIONAL
from fourfold.counts.spec import RequiredStats
from fourfold.errors import FourfoldError
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.store.ledger import read_ledger
from fourfold.store.plain_counts import build_plain_counts, infer_store_label_rule, sum_plain_counts
from fourfold.store.reader import Snapshot
from fourfold.store.run_records import read_history, read_verdicts_by_period
from fourfold.store.several import find_shared_spec, read_regrouped


def _read_counts_view(snapshot: Snapshot) -> pl.DataFrame:
    # From the tallies, since the folder `counts` changes one period at a time.
    cells = snapshot.read_counts(["cells"]).get_table("cells")
    return build_plain_counts(cells, snapshot.manifest, infer_store_label_rule(snapshot.manifest))


def _sum_counts_views(snapshots: Sequence[Snapshot]) -> pl.DataFrame:
    spec = find_shared_spec(snapshots)
    if PERIOD not in spec.key_names:
        raise FourfoldError("The periods of these stores do not add up. Query each by itself.", option="store")
    tally = read_regrouped(snapshots, replace(DEFAULT_SETTINGS, by=spec.keys), RequiredStats())
    counts = sum_plain_counts(tally.get_table("cells"), spec.key_names, spec.task, tally.binary_label_rule)
    if not any(snapshot.manifest.provisional_from for snapshot in snapshots):
        return counts
    since = tally.provisional.first_values[PERIOD] if tally.provisional else None
    return counts.with_columns((pl.col(PERIOD) >= pl.lit(since)).fill_null(False).alias(PROVISIONAL))


def _read_files_view(snapshot: Snapshot) -> pl.DataFrame:
    return read_ledger(snapshot).contributions.select("period", "file", "rows", expired=pl.col("vanished") > 0)


_READERS: Mapping[str, Callable[[Snapshot], pl.DataFrame]] = {
    "counts": _read_counts_view,
    "gates": read_verdicts_by_period,
    "history": read_history,
    "files": _read_files_view,
}


def read_view(name: str, snapshots: Sequence[Snapshot]) -> pl.DataFrame:
    """Several stores' counts are added. Their other views are stacked, with a column that names the store."""
    if len(snapshots) == 1:
        return _READERS[name](snapshots[0])
    if name == "counts":
        return _sum_counts_views(snapshots)
    tables = [_READERS[name](each).with_columns(store=pl.lit(each.storage.location)) for each in snapshots]
    return pl.concat(tables, how="diagonal_relaxed")
