"""The main job on logs that are kept in other ways, and from the command line."""

import compileall
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks.peers import PolarsCounts, peers, scan
from benchmarks.seeded_logs import (
    CSV,
    HEADLINE,
    JSON_LINES,
    KEYS,
    ONE_FILE,
    SMALL_FILES,
    THOUSAND_ROWS,
    ZSTD_DUCKDB,
    ZSTD_POLARS,
)
from benchmarks.shape import PEERS, Shape, Target, Way, ours

WAYS = (ours(by=KEYS), *peers())
TEXT_WAYS = (ours(by=KEYS), Way("polars", PolarsCounts()))
SCORED_TEXT_WAYS = (ours(by=KEYS, score="score"), Way("polars", PolarsCounts(flag=pl.col("score") >= 0.5)))
TWICE = (Target("speed", 2, PEERS),)


def _load(log: Path, scratch: Path) -> pl.DataFrame:
    return scan(log).select(*KEYS, "label", "prediction").collect()


def _evaluate(log: Path, *options: str) -> bytes:
    command = [str(Path(sys.executable).with_name("fourfold")), "evaluate", str(log), "--by", ",".join(KEYS), *options]
    return subprocess.run(command, check=True, capture_output=True).stdout


def _compiled(log: Path, scratch: Path) -> Path:
    """Installing a package compiles it, as it did Polars and Typer. An editable install may never have been."""
    import fourfold

    compileall.compile_dir(Path(fourfold.__file__).parent, quiet=1)
    return log


def _print_table(log: Path) -> None:
    _evaluate(log)


def _import_only(log: Path) -> None:
    subprocess.run([sys.executable, "-c", "import polars, typer"], check=True)


SHAPES = (
    Shape("zstd-duckdb", "600 slices, zstd files written by DuckDB", ZSTD_DUCKDB, WAYS, TWICE),
    Shape("zstd-polars", "600 slices, zstd files written by Polars", ZSTD_POLARS, WAYS, TWICE),
    Shape("one-file", "600 slices, one large file", ONE_FILE, WAYS, TWICE),
    Shape("small-files", "10,000 files of 1,000 rows", SMALL_FILES, WAYS, (Target("time", 2, ("polars",)),)),
    Shape("csv", "600 slices, 10 million rows of CSV", CSV, TEXT_WAYS, (Target("time", 1.3, ("polars",)),)),
    Shape(
        "csv-scores",
        "the same, by a threshold on the score",
        CSV,
        SCORED_TEXT_WAYS,
        (Target("time", None, ("polars",)),),
    ),
    Shape(
        "json", "600 slices, 10 million rows of JSON Lines", JSON_LINES, TEXT_WAYS, (Target("time", 1.5, ("polars",)),)
    ),
    Shape(
        "json-scores",
        "the same, by a threshold on the score",
        JSON_LINES,
        SCORED_TEXT_WAYS,
        (Target("time", None, ("polars",)),),
    ),
    Shape(
        "in-memory",
        "600 slices, a Polars frame already in memory",
        HEADLINE,
        tuple(replace(way, setup=_load) for way in WAYS),
        (Target("speed", 1, PEERS),),
    ),
    Shape(
        "command",
        "the whole command on 1,000 rows, against importing Polars and Typer",
        THOUSAND_ROWS,
        (
            Way("fourfold", _print_table, setup=_compiled, external=True),
            Way("fourfold-csv", lambda log: pl.read_csv(_evaluate(log, "--format", "csv")), external=True),
            Way("imports", _import_only, external=True),
            Way("polars", PolarsCounts(), once=True),
        ),
        (Target("time", 2, ("imports",)), Target("time", 2, ("imports",), way="fourfold-csv")),
    ),
)
