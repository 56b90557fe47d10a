"""Searching every segment of many keys, against only counting those segments."""

import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peers import query
from benchmarks.seeded_logs import KEYS, WIDE, Log, Shelf
from benchmarks.shape import Shape, Target, Way, ours
from tests.shared_folder import find_shared

CENSUS_FILE = "nannyml/employment_MA_reference.parquet"
CENSUS_ROWS = 68_785
# Each census code, and how many values it takes.
CODES = {"SCHL": 25, "MAR": 5, "RELP": 18, "DIS": 2, "ESP": 9, "CIT": 5, "MIG": 4, "MIL": 5}
CODES |= {"ANC": 4, "NATIVITY": 2, "DEAR": 2, "DEYE": 2, "DREM": 3, "SEX": 2, "RAC1P": 9}
FIVE_KEYS = (*KEYS, "actual_class", "predicted_class")


def _write_census(folder: Path, shelf: Shelf) -> None:
    """The public employment file where it is at hand, and otherwise a seeded log of its shape."""
    public_data = find_shared("data")
    if public_data and shelf.rows >= CENSUS_ROWS:
        shutil.copyfile(public_data / CENSUS_FILE, folder / "log.parquet")
        return
    random, rows = np.random.default_rng(0), min(shelf.rows, CENSUS_ROWS)
    codes = {name: np.minimum(random.zipf(2.5, rows), size) for name, size in CODES.items()}
    employed = random.random(rows) < 0.5
    is_wrong = random.random(rows) < 0.1 + 0.2 * (codes["DIS"] == 2) + 0.02 * np.minimum(codes["RELP"], 5)
    keys = pl.DataFrame(codes).cast(pl.String).cast(pl.Categorical)
    log = keys.with_columns(employed=employed.astype(np.int64), prediction=(employed ^ is_wrong).astype(np.int64))
    log.write_parquet(folder / "log.parquet")


def _tallied(keys: tuple[str, ...], label: str) -> Way:
    """The four cells of every grouping of up to three keys, in one DuckDB query."""
    groupings = ", ".join(f"({', '.join(chosen)})" for size in (1, 2, 3) for chosen in combinations(keys, size))
    cells = ", ".join(
        f"count(*) FILTER ({label} = {actual} AND prediction = {flagged})" for actual in (0, 1) for flagged in (0, 1)
    )

    def run(log: Path) -> None:
        query(log, f"SELECT {', '.join(keys)}, {cells} FROM log GROUP BY GROUPING SETS ({groupings})")

    return Way("duckdb", run)


def _found(keys: tuple[str, ...], label: str) -> Way:
    return replace(ours(command="find", by=keys, label=label), question="findings")


SHAPES = (
    Shape(
        "find",
        "find in 575 groupings of 15 keys and 68,785 rows, against only tallying them",
        Log("census", _write_census),
        (_found(tuple(CODES), "employed"), _tallied(tuple(CODES), "employed")),
        (Target("time", 3, ("duckdb",)),),
        is_main=False,
    ),
    Shape(
        "find-large",
        "find in 25 groupings of 5 keys that cross to 240,000 slices, against only tallying them",
        WIDE,
        (_found(FIVE_KEYS, "label"), _tallied(FIVE_KEYS, "label")),
        (Target("time", 1, ("duckdb",)), Target("memory", 1)),
        is_main=False,
    ),
)
