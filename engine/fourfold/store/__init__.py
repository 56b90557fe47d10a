"""Tallies on disk. docs/store-format.md describes the files."""

import os
from pathlib import Path

import polars as pl

from fourfold.errors import FourfoldError, first_line
from fourfold.store.manifest import VERDICTS, damaged, has_manifest
from fourfold.store.reader import READ_ERRORS

# `rows` is the slice's size, and `possible_drop` the largest worsening that its interval does not rule out.
VERDICT_TYPES: dict[str, pl.DataType] = {
    "gate": pl.String(),
    "period": pl.Date(),
    "segment": pl.String(),
    "metric": pl.String(),
    "value": pl.Float64(),
    "reference": pl.Float64(),
    "verdict": pl.String(),
    "reason": pl.String(),
    "rows": pl.Int64(),
    "possible_drop": pl.Float64(),
    "p_value": pl.Float64(),
}


def store_path(source: object) -> Path | None:
    """The store that a source names, if it does."""
    items = source if isinstance(source, list | tuple) else [source]
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    stores = [path for path in paths if has_manifest(path)]
    if stores and len(items) > 1:
        raise FourfoldError(
            f"{stores[0]} is a store, which cannot be read together with other logs or stores. Give it alone; in "
            "Python, ff.tally(store) adds to other tallies."
        )
    return stores[0] if stores else None


def is_store(source: object) -> bool:
    return store_path(source) is not None


def read_verdicts(path: object) -> pl.DataFrame:
    """The verdicts of the latest run, with no rows if it had no gates."""
    folder = store_path(path) or Path(str(path))
    try:
        return pl.read_parquet((folder / VERDICTS).read_bytes())
    except FileNotFoundError:
        return pl.DataFrame(schema=VERDICT_TYPES)
    except READ_ERRORS as error:
        raise damaged(folder, f"{VERDICTS}: {first_line(error)}") from error
