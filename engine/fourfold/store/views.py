"""The views that `query` offers of a store. The view `metrics` is computed, so it is in analysis/query.py."""

from collections.abc import Callable, Mapping

import polars as pl

from fourfold.store.ledger import read_ledger
from fourfold.store.plain_counts import build_plain_counts, infer_store_label_rule
from fourfold.store.reader import Snapshot
from fourfold.store.run_records import read_history, read_verdicts_by_period


def _read_counts_view(snapshot: Snapshot) -> pl.DataFrame:
    # From the tallies, since the folder `counts` changes one period at a time.
    cells = snapshot.read_counts(["cells"]).get_table("cells")
    return build_plain_counts(cells, snapshot.manifest, infer_store_label_rule(snapshot.manifest))


def _read_files_view(snapshot: Snapshot) -> pl.DataFrame:
    return read_ledger(snapshot).contributions.select("period", "file", "rows", expired=pl.col("vanished") > 0)


VIEWS: Mapping[str, Callable[[Snapshot], pl.DataFrame]] = {
    "counts": _read_counts_view,
    "gates": read_verdicts_by_period,
    "history": read_history,
    "files": _read_files_view,
}
