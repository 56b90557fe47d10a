"""What `fourfold query --store` offers, but for `metrics`: tables of one generation of a store."""

import contextlib
import os
from collections.abc import Callable, Mapping

import polars as pl

from fourfold.store import VERDICT_TYPES
from fourfold.store.ledger import Ledger
from fourfold.store.manifest import GATES, HISTORY
from fourfold.store.plain_counts import counts_of, rule_over
from fourfold.store.reader import Snapshot

_HISTORY = (
    {"started": pl.String, "version": pl.String, "seconds": pl.Float64, "status": pl.String}
    | dict.fromkeys(
        ("files_read", "files_unchanged", "label_files_read", "rows_read", "periods_changed", "checks_failed"), pl.Int64
    )
    | {"error": pl.String}
)


def _counts(snapshot: Snapshot) -> pl.DataFrame:
    """From the tallies, since the folder `counts` changes a period at a time."""
    return counts_of(snapshot.tally(["cells"]).table("cells").lazy(), snapshot.manifest, rule_over(snapshot.manifest))


def _gates(snapshot: Snapshot) -> pl.DataFrame:
    folder = snapshot.folder / GATES
    names = sorted(name for name in os.listdir(folder) if name.endswith(".parquet")) if folder.is_dir() else []
    tables = []
    for name in names:
        with contextlib.suppress(FileNotFoundError):  # A run has just dropped the period.
            tables.append(pl.read_parquet((folder / name).read_bytes()))
    return pl.concat(tables, how="diagonal_relaxed") if tables else pl.DataFrame(schema=VERDICT_TYPES)


def _history(snapshot: Snapshot) -> pl.DataFrame:
    path = snapshot.folder / HISTORY
    runs = pl.read_ndjson(path.read_bytes(), schema=_HISTORY) if path.exists() else pl.DataFrame(schema=_HISTORY)
    return runs.with_columns(
        pl.col("started").str.to_datetime("%Y-%m-%dT%H:%M:%S%:z", time_unit="us").dt.replace_time_zone(None)
    )


def _files(snapshot: Snapshot) -> pl.DataFrame:
    return Ledger.of(snapshot).shares.select("period", "file", "rows", expired=pl.col("vanished") > 0)


VIEWS: Mapping[str, Callable[[Snapshot], pl.DataFrame]] = {
    "counts": _counts,
    "gates": _gates,
    "history": _history,
    "files": _files,
}
